/* rblens record with the attach or the eBPF engine, which run in this process. */
#include "cli/record_command.h"

#include "cli/remote/backend_choice.h"
#include "cli/remote/handshake.h"
#include "cli/remote/pid_options.h"
#include "report/text_format.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

typedef struct {
    bool recorded, others, failed;
} outcome;

/* The sampler's options and what they point to. Free it only after rbl_detach. */
typedef struct {
    rbl_remote_options options;
    rbl_error why_not; /* why eBPF was not used, under --engine auto */
    rbl_preload preload;
} engine_setup;

static void free_engine(engine_setup *engine) {
    rbl_backend_free(engine->options.backend);
    rbl_library_free(engine->preload.library);
}

static rbl_status set_up_engine(const rbl_record_settings *settings, engine_setup *out, rbl_error *error) {
    rbl_remote_options *options = &out->options;
    *out = (engine_setup){.options = rbl_remote_options_for(&settings->sampling)};
    if (settings->command[0]) options->command = (const char *)settings->command_text.items;
    options->preload = &out->preload;
    if (options->native == RBL_NATIVE_ALL) rbl_preload_libc(options->preload);
    return rbl_backend_choose(settings->engine, options, (const char *)settings->calls.items, &out->why_not, error);
}

static bool needs_handshake(const engine_setup *engine) {
    return engine->options.backend && engine->options.backend->ops->names_late;
}

/* Writes the recording as it comes, and detaches when it has ended. */
static outcome write_recording(rbl_remote_sampler *remote, rbl_record_output *destination, rbl_handshake *handshake) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    rbl_remote_notices notices = {0};
    rbl_error error;
    bool failed = false;
    while (!notices.ended) {
        struct pollfd fds[] = {{rbl_remote_sampler_fd(remote), POLLIN, 0}, {rbl_handshake_fd(handshake), POLLIN, 0}};
        (void)poll(fds, RBL_COUNT(fds), -1);
        rbl_remote_sampler_take(remote, &notices);
        rbl_handshake_serve(handshake, remote, &notices);
        rbl_say_notes(&notices.notes);
        if (!failed && notices.chunks.len &&
            rbl_record_output_append(destination, rbl_buf_text(&notices.chunks), &error)) {
            rbl_say("%s The recording ends here.", error.message);
            failed = true;
            rbl_remote_sampler_stop(remote);
        }
        notices.chunks.len = 0;
    }
    rbl_detach(remote);
    rbl_buf_free(&notices.chunks);
    rbl_buf_free(&notices.notes);
    return (outcome){destination->begun, notices.others, failed};
}

static bool conclude(rbl_record_settings *settings, const engine_setup *engine, outcome result) {
    rbl_record_output *destination = &settings->destination;
    rbl_error error;
    if (result.failed || rbl_exit_status(rbl_record_output_conclude(destination, &error), &error)) return false;
    if (result.others && !destination->quiet) rbl_say_others_left(settings);
    if (*engine->why_not.message && !destination->quiet)
        rbl_say("the attach engine was used, as %s", engine->why_not.message);
    return true;
}

static int record_pids(rbl_record_settings *settings, engine_setup *engine) {
    const rbl_ids *pids = &settings->sampling.pids;
    rbl_record_output *destination = &settings->destination;
    rbl_remote_options *options = &engine->options;
    rbl_error error;
    /* Without a duration an exit is the expected end. */
    options->note_exits = options->duration || !destination->quiet;
    rbl_remote_sampler *remote = NULL;
    int refusal = rbl_exit_status(rbl_record_output_choose(destination, (pid_t)pids->items[0], NULL, &error), &error);
    if (!refusal) refusal = rbl_attach(pids, options, &remote);
    if (refusal) return refusal;
    if (!destination->quiet && isatty(STDERR_FILENO)) {
        rbl_say("recording%s%s. Press Ctrl-C to stop.", options->duration ? " for " : "",
                options->duration ? rbl_format_time(options->duration).text : "");
    }
    rbl_handshake none = rbl_handshake_open(NULL);
    outcome result = write_recording(remote, destination, &none);
    if (result.recorded || result.failed) return conclude(settings, engine, result) ? 0 : RBL_EXIT_FAILURE;
    rbl_fail(&error, RBL_IO, "nothing was recorded: no Ruby ran in or under process %lu. Check the pid.",
             (unsigned long)pids->items[0]);
    return rbl_offer_rubies(RBL_IO, &error);
}

int rbl_record_pids(rbl_record_settings *settings) {
    rbl_error error;
    if (!settings->sampling.pids.len) {
        rbl_fail(
            &error, RBL_USAGE,
            "record needs a command to run, or a process: rblens record -- ruby app.rb, or rblens record --pid PID");
        return rbl_offer_rubies(RBL_USAGE, &error);
    }
    engine_setup engine;
    int exit_status = rbl_exit_status(set_up_engine(settings, &engine, &error), &error);
    if (!exit_status) exit_status = record_pids(settings, &engine);
    free_engine(&engine);
    return exit_status;
}

/* Records the child and returns its exit status, even if the recording failed. `waiting` is the session of a Ruby that
 * waits until we have attached, or NULL. */
static int follow(rbl_record_settings *settings, const engine_setup *engine, rbl_child *child, rbl_handshake *handshake,
                  const rbl_session *waiting) {
    rbl_error error;
    rbl_remote_sampler *remote = rbl_remote_sampler_new(&engine->options);
    pid_t first = waiting ? rbl_session_owner(waiting) : 0;
    rbl_status status =
        remote ? rbl_remote_sampler_add_child(remote, child->pid, first, &error) : rbl_fail_memory(&error);
    if (status == RBL_OK) status = rbl_remote_sampler_start(remote, &error);
    if (waiting) rbl_session_send(waiting, "attached");
    outcome result = {.failed = rbl_exit_status(status, &error) != 0};
    if (status == RBL_OK) result = write_recording(remote, &settings->destination, handshake);
    if (status != RBL_OK) rbl_detach(remote);
    rbl_handshake_close(handshake);

    int exit_status = rbl_child_wait(child);
    if (result.recorded) return conclude(settings, engine, result), exit_status;
    if (!result.failed) {
        rbl_say("nothing was recorded: %s started no Ruby program, or none that lasted and could be read. Check the "
                "command.",
                child->name);
    }
    return exit_status ? exit_status : RBL_EXIT_FAILURE;
}

/* `session` is NULL unless Rubies are to wait for us. */
static int launch(rbl_record_settings *settings, const engine_setup *engine, const rbl_session *session) {
    rbl_record_output *destination = &settings->destination;
    rbl_error error;
    rbl_child child;
    unsetenv("RBLENS_EXT");
    rbl_status status = rbl_child_fork(&child, settings->command, rbl_record_output_is_stdout(destination), &error);
    if (status != RBL_OK) return rbl_exit_status(status, &error);
    status = rbl_record_output_choose(destination, child.pid, NULL, &error);
    if (status != RBL_OK) return rbl_child_wait(&child), rbl_exit_status(status, &error);
    if (session) rbl_session_send(session, "outside");
    rbl_handshake handshake = rbl_handshake_open(session);
    if (rbl_child_release(&child, "", &error) == RBL_OK) return follow(settings, engine, &child, &handshake, NULL);
    rbl_handshake_close(&handshake);
    return rbl_say("%s", error.message), rbl_child_wait(&child);
}

int rbl_record_outside(rbl_record_settings *settings, const char *lib) {
    rbl_error error;
    rbl_session session = {0};
    engine_setup engine;
    rbl_status status = set_up_engine(settings, &engine, &error);
    bool holding = status == RBL_OK && needs_handshake(&engine) && lib;
    if (holding) status = rbl_session_begin(&session, lib, &error);
    int exit_status =
        status == RBL_OK ? launch(settings, &engine, holding ? &session : NULL) : rbl_exit_status(status, &error);
    rbl_session_end(&session);
    free_engine(&engine);
    return exit_status;
}

int rbl_record_instead(rbl_record_settings *settings, rbl_child *child, const rbl_session *session) {
    engine_setup engine;
    (void)set_up_engine(settings, &engine, NULL);
    rbl_handshake handshake = rbl_handshake_open(needs_handshake(&engine) ? session : NULL);
    int exit_status = follow(settings, &engine, child, &handshake, session);
    free_engine(&engine);
    if (settings->destination.begun && !settings->destination.quiet) {
        rbl_say("this Ruby has no rblens extension, so it was read from outside. On Ruby 2.7 or later, the rblens gem "
                "brings the in-process engine.");
    }
    return exit_status;
}
