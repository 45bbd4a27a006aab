/* rblens snapshot: every thread's stack, now or in a core file. */
#include "analysis/app_only.h"
#include "cli/remote/pid_options.h"
#include "remote/native_stack_reader.h"
#include "remote/process_open.h"
#include "remote/snapshot.h"
#include "report/snapshot_report.h"

typedef struct {
    rbl_sampling sampling;
    const char *core, *root;
    bool json, app_only;
} snapshot_settings;

static const rbl_option OPTIONS[] = {
    {"core", 0, true, rbl_set_string, offsetof(snapshot_settings, core)},
    {"root", 0, true, rbl_set_string, offsetof(snapshot_settings, root)},
    {"json", 0, false, rbl_set_flag, offsetof(snapshot_settings, json)},
    {"app-only", 0, false, rbl_set_flag, offsetof(snapshot_settings, app_only)},
};

static rbl_status print(const snapshot_settings *state, const rbl_profile *profile, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open("-", &out, error);
    if (status != RBL_OK) return status;
    rbl_say_warnings(profile);
    if (state->json) rbl_stacks_json(profile, out);
    return rbl_out_finish(out, state->json || rbl_stacks_text(profile, rbl_wants_colour(), out), error);
}

static int snapshot(const snapshot_settings *state) {
    rbl_error error;
    rbl_target *target = NULL;
    rbl_obstacle obstacle = state->core
                                ? rbl_target_open_core(state->core, state->root ? state->root : "", &target, &error)
                                : rbl_target_await((pid_t)state->sampling.pids.items[0], &target, &error);
    bool mistaken = !state->core && (obstacle == RBL_OBSTACLE_ABSENT || obstacle == RBL_OBSTACLE_NOT_RUBY);
    if (obstacle) return mistaken ? rbl_offer_rubies(RBL_IO, &error) : rbl_exit_status(RBL_IO, &error);

    rbl_profile profile = {0};
    rbl_status status = state->core || state->sampling.nonblocking ? RBL_OK : rbl_pause_check(target->pid, &error);
    if (status == RBL_OK && state->sampling.native) status = rbl_native_reader_support(&error);
    if (status == RBL_OK)
        status = rbl_snapshot_take(target, state->sampling.nonblocking, state->sampling.native, &profile, &error);
    rbl_target_free(target);
    if (status == RBL_OK && state->app_only && !rbl_profile_app_only(&profile)) status = rbl_fail_memory(&error);
    if (status == RBL_OK) status = print(state, &profile, &error);
    rbl_profile_free(&profile);
    return rbl_exit_status(status, &error);
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    snapshot_settings state = {0};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &state}, rbl_target_options(&state.sampling)};
    rbl_status status = rbl_parse_options(&rbl_snapshot_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK && state.core && (state.sampling.pids.len || argv[0])) {
        status = rbl_fail(&error, RBL_USAGE, "snapshot reads one process or one core. Give --pid or --core alone.");
    }
    if (status == RBL_OK && state.root && !state.core) {
        status = rbl_fail(&error, RBL_USAGE, "--root is for a core file. Leave it out, or add --core.");
    }
    int exit_status = rbl_exit_status(status, &error);
    if (!exit_status && !state.core)
        exit_status = rbl_require_pids(&rbl_snapshot_command, &state.sampling, argv, false);
    if (!exit_status) exit_status = snapshot(&state);
    RBL_VEC_FREE(&state.sampling.pids);
    return exit_status;
}

const rbl_command rbl_snapshot_command = {
    .name = "snapshot",
    .summary = "print every thread's stack, from a running Ruby or a core file",
    .help = "Usage: rblens snapshot --pid PID [options]\n"
            "       rblens snapshot --core FILE [options]\n"
            "\n"
            "Prints what each thread is doing, innermost frame first. Without --pid it lists the Ruby processes.\n"
            "\n"
            "  --pid PID       a running process\n"
            "  --core FILE     a core file\n"
            "  --json          print JSON\n"
            "  --app-only      show the app's frames, and one frame for each stretch in a gem\n"
            "  --native        show C frames too, and the threads that Ruby does not know\n"
            "  --native-all    the same, with the interpreter's own plumbing\n"
            "  --nonblocking   do not pause the running thread; the top of its stack may be lost\n"
            "  --root DIR      for a core from another machine or container: a copy of its file system\n",
    .run = run,
};
