/* rblens record with the in-process engine, which takes its settings from the environment and writes the recording
 * itself. */
#include "cli/record_command.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

/* The interval for polling whether the first Ruby has started, and must be attached to. */
#define SHORTEST_POLL RBL_MS
#define LONGEST_POLL (20 * RBL_MS)

/* Only the command line decides: a variable may be left from an outer `record`, or meant for rblens/auto. */
static bool pass(const char *variable, const char *value) {
    return (value ? setenv(variable, value, 1) : unsetenv(variable)) == 0;
}

static bool pass_time(const char *variable, int64_t time) {
    char text[32];
    (void)snprintf(text, sizeof text, "%" PRId64 ".%03dus", time / RBL_US, (int)(time % RBL_US));
    return pass(variable, time ? text : NULL);
}

static bool pass_settings(const rbl_record_settings *settings) {
    const rbl_sampling *sampling = &settings->sampling;
    char share[32];
    char mode[32];
    (void)snprintf(mode, sizeof mode, "%s%s", rbl_mode_name(sampling->mode), sampling->with_alloc ? ",alloc" : "");
    (void)snprintf(share, sizeof share, "%.9f", sampling->max_overhead);
    return pass("RBLENS_MAX_OVERHEAD", sampling->max_overhead > 0 ? share : NULL) && pass("RBLENS_MODE", mode) &&
           pass("RBLENS_SCHEDULER", settings->scheduler) && pass_time("RBLENS_INTERVAL", sampling->interval) &&
           pass_time("RBLENS_DURATION", sampling->duration) &&
           pass("RBLENS_SUBPROCESSES", sampling->subprocesses ? "1" : NULL) && pass("RBLENS_OWNER", NULL) &&
           pass("RBLENS_EVERY", settings->every) && pass("RBLENS_NATIVE", rbl_native_name(sampling->native)) &&
           pass("RBLENS_FALLBACK", settings->engine == RBL_ENGINE_AUTO ? "1" : NULL) &&
           pass("RBLENS_COMMAND", (const char *)settings->command_text.items);
}

static bool repeat_message(const rbl_session *session, const char *name, const char *prefix) {
    rbl_buf text = {0};
    bool received = rbl_session_received(session, name, &text);
    if (received) rbl_say("%s%.*s", prefix, (int)text.len, rbl_buf_text(&text).bytes);
    rbl_buf_free(&text);
    return received;
}

#if RBL_LINUX
static bool needs_attach(const rbl_session *session, const rbl_child *child) {
    for (int64_t started = rbl_now(); !rbl_session_received(session, "outside", NULL);) {
        if (rbl_session_received(session, "inside", NULL) || rbl_child_has_exited(child)) return false;
        struct timespec pause = rbl_timespec(rbl_clamp((rbl_now() - started) / 16, SHORTEST_POLL, LONGEST_POLL));
        nanosleep(&pause, NULL);
    }
    return true;
}
#endif

/* Once the command has run, we exit with its status, even if its recording is damaged. */
static int record(rbl_record_settings *settings, const rbl_session *session, rbl_child *child) {
    rbl_error error;
    if (rbl_child_release(child, settings->destination.recording, &error) != RBL_OK) {
        return rbl_say("%s", error.message), rbl_child_wait(child);
    }
#if RBL_LINUX
    if (settings->engine == RBL_ENGINE_AUTO && needs_attach(session, child))
        return rbl_record_instead(settings, child, session);
#endif
    int exit_status = rbl_child_wait(child);
    if (repeat_message(session, "failure", "")) return exit_status;
    if (!rbl_session_owner(session)) {
        rbl_say("nothing was recorded: %s started no Ruby program, or cleared RUBYOPT first. Check the command%s.",
                child->name, RBL_LINUX ? ", or add --engine attach" : "");
        return exit_status ? exit_status : RBL_EXIT_FAILURE;
    }
    (void)rbl_exit_status(rbl_record_output_conclude(&settings->destination, &error), &error);
    repeat_message(session, "warning", "a process was not profiled: ");
    if (!settings->destination.quiet && rbl_session_received(session, "others", NULL)) rbl_say_others_left(settings);
    return exit_status;
}

int rbl_record_inproc(rbl_record_settings *settings, const char *lib) {
    rbl_record_output *destination = &settings->destination;
    rbl_error error;
    rbl_session session = {0};
    rbl_child child = {0};
    rbl_status status = pass_settings(settings) ? rbl_session_begin(&session, lib, &error) : rbl_fail_memory(&error);
    if (status == RBL_OK)
        status = rbl_child_fork(&child, settings->command, rbl_record_output_is_stdout(destination), &error);
    if (status == RBL_OK) status = rbl_record_output_choose(destination, child.pid, session.directory, &error);
    if (status != RBL_OK && child.pid > 0) (void)rbl_child_wait(&child);
    int exit_status = status == RBL_OK ? record(settings, &session, &child) : rbl_exit_status(status, &error);
    rbl_session_end(&session);
    return exit_status;
}
