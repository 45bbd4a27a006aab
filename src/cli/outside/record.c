/* rblens record with the attach engine, which runs in this process. */
#include "cli/record.h"

#include "cli/outside/targets.h"
#include "report/words.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

typedef struct {
    bool recorded, others, failed;
} outcome;

/* Writes the recording as it comes, and detaches when it has ended. */
static outcome pump(rbl_attach *attach, rbl_destination *destination) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    rbl_attach_news news = {0};
    rbl_error error;
    bool failed = false;
    while (!news.ended) {
        (void)poll(&(struct pollfd){.fd = rbl_attach_fd(attach), .events = POLLIN}, 1, -1);
        rbl_attach_take(attach, &news);
        rbl_say_notes(&news.notes);
        if (!failed && news.chunks.len && rbl_destination_append(destination, rbl_buf_text(&news.chunks), &error)) {
            rbl_say("%s The recording ends here.", error.message);
            failed = true;
            rbl_attach_stop(attach);
        }
        news.chunks.len = 0;
    }
    rbl_detach(attach);
    rbl_buf_free(&news.chunks);
    rbl_buf_free(&news.notes);
    return (outcome){destination->begun, news.others, failed};
}

static bool conclude(rbl_destination *destination, outcome result) {
    rbl_error error;
    if (result.failed || rbl_exit_status(rbl_destination_conclude(destination, &error), &error)) return false;
    if (result.others && !destination->quiet) rbl_say(RBL_OTHERS_LEFT);
    return true;
}

int rbl_record_pids(rbl_record_settings *settings) {
    const rbl_ids *pids = &settings->sampling.pids;
    rbl_destination *destination = &settings->destination;
    rbl_error error;
    if (!pids->len) {
        rbl_fail(
            &error, RBL_USAGE,
            "record needs a command to run, or a process: rblens record -- ruby app.rb, or rblens record --pid PID");
        return rbl_offer_rubies(RBL_USAGE, &error);
    }
    rbl_attach_options options = rbl_attach_options_for(&settings->sampling);
    /* Without a duration an exit is the expected end. */
    options.tell_exits = options.duration || !destination->quiet;
    rbl_attach *attach = NULL;
    int refusal = rbl_exit_status(rbl_destination_choose(destination, (pid_t)pids->items[0], NULL, &error), &error);
    if (!refusal) refusal = rbl_attach_to(pids, &options, &attach);
    if (refusal) return refusal;
    if (!destination->quiet && isatty(STDERR_FILENO)) {
        rbl_say("recording%s%s. Press Ctrl-C to stop.", options.duration ? " for " : "",
                options.duration ? rbl_word_time(options.duration).text : "");
    }
    outcome result = pump(attach, destination);
    if (result.recorded || result.failed) return conclude(destination, result) ? 0 : RBL_EXIT_FAILURE;
    rbl_fail(&error, RBL_IO, "nothing was recorded: no Ruby ran in or under process %lu. Check the pid.",
             (unsigned long)pids->items[0]);
    return rbl_offer_rubies(RBL_IO, &error);
}

/* Once a program has run, its status is ours, even if its recording was harmed. */
static int follow(rbl_record_settings *settings, rbl_child *child, const rbl_session *session) {
    rbl_attach_options options = rbl_attach_options_for(&settings->sampling);
    options.command = (const char *)settings->command_text.items;
    rbl_error error;
    rbl_attach *attach = rbl_attach_new(&options);
    pid_t first = session ? rbl_session_owner(session) : 0;
    rbl_status status = attach ? rbl_attach_add_child(attach, child->pid, first, &error) : rbl_fail_memory(&error);
    if (status == RBL_OK) status = rbl_attach_start(attach, &error);
    if (session) rbl_session_tell(session, "attached");
    outcome result = {.failed = rbl_exit_status(status, &error) != 0};
    if (status == RBL_OK) result = pump(attach, &settings->destination);
    if (status != RBL_OK) rbl_detach(attach);

    int exit_status = rbl_child_wait(child);
    if (result.recorded) return conclude(&settings->destination, result), exit_status;
    if (!result.failed) {
        rbl_say("nothing was recorded: %s started no Ruby program, or none that lasted and could be read. Check the "
                "command.",
                child->name);
    }
    return exit_status ? exit_status : RBL_EXIT_FAILURE;
}

int rbl_record_outside(rbl_record_settings *settings) {
    rbl_destination *destination = &settings->destination;
    rbl_error error;
    rbl_child child;
    unsetenv("RBLENS_EXT");
    rbl_status status = rbl_child_fork(&child, settings->command, rbl_destination_is_stdout(destination), &error);
    if (status != RBL_OK) return rbl_exit_status(status, &error);
    status = rbl_destination_choose(destination, child.pid, NULL, &error);
    if (status != RBL_OK) return rbl_child_wait(&child), rbl_exit_status(status, &error);
    if (rbl_child_release(&child, "", &error) != RBL_OK) return rbl_say("%s", error.message), rbl_child_wait(&child);
    return follow(settings, &child, NULL);
}

int rbl_record_instead(rbl_record_settings *settings, rbl_child *child, const rbl_session *session) {
    int exit_status = follow(settings, child, session);
    if (settings->destination.begun && !settings->destination.quiet) {
        rbl_say("this Ruby has no rblens extension, so it was read from outside. On Ruby 2.7 or later, 'gem install "
                "rblens' brings the in-process engine.");
    }
    return exit_status;
}
