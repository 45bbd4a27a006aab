/* rblens snapshot: every thread's stack, now or in a core file. */
#include "analysis/app_only.h"
#include "base/text.h"
#include "cli/remote/pid_options.h"
#include "remote/native_stack_reader.h"
#include "remote/process_open.h"
#include "remote/ruby_process_list.h"
#include "remote/snapshot.h"
#include "report/snapshot_report.h"
#include "report/snapshot_summary.h"

#include <limits.h>
#include <unistd.h>

enum { MAX_PROCESSES = 4096 };

typedef struct {
    rbl_sampling sampling;
    const char *core, *root;
    bool json, app_only, summary, full;
} snapshot_settings;

static const rbl_option OPTIONS[] = {
    {"core", 0, true, rbl_set_string, offsetof(snapshot_settings, core)},
    {"root", 0, true, rbl_set_string, offsetof(snapshot_settings, root)},
    {"json", 0, false, rbl_set_flag, offsetof(snapshot_settings, json)},
    {"app-only", 0, false, rbl_set_flag, offsetof(snapshot_settings, app_only)},
    {"subprocesses", 0, false, rbl_set_flag, offsetof(snapshot_settings, sampling.subprocesses)},
    {"summary", 0, false, rbl_set_flag, offsetof(snapshot_settings, summary)},
    {"full", 0, false, rbl_set_flag, offsetof(snapshot_settings, full)},
};

/* One profile for each process. */
typedef RBL_VEC(rbl_profile) snapshots;

static bool summarizes(const snapshot_settings *state) {
    return state->summary || (state->sampling.subprocesses && !state->full && !state->json);
}

static rbl_status print(const snapshot_settings *state, const snapshots *taken, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open("-", &out, error);
    if (status != RBL_OK) return status;
    for (size_t i = 0; i < taken->len; i++) rbl_say_warnings(&taken->items[i]);
    if (state->json) rbl_stacks_json(taken->items, taken->len, out);
    bool done = true;
    for (size_t i = 0; done && !state->json && i < taken->len; i++) {
        if (i) rbl_out_char(out, '\n');
        done = (summarizes(state) ? rbl_snapshot_summary : rbl_stacks_text)(&taken->items[i], rbl_wants_colour(), out);
    }
    return rbl_out_finish(out, done, error);
}

/* Paths under the process's directory are then shown relative to it. */
static void note_directory(const rbl_target *target, rbl_profile *profile) {
    char path[PATH_MAX];
    ssize_t len = target->core ? -1 : readlinkat(target->directory, "cwd", path, sizeof path);
    if (len <= 0) return;
    rbl_tables *tables = &profile->tables;
    rbl_process *process = &profile->processes.items[0];
    rbl_string_id key = rbl_intern_string(tables, rbl_text_of("directory"));
    rbl_string_id value = rbl_intern_string(tables, (rbl_text){path, (size_t)len});
    process->attributes = rbl_intern_label(tables, process->attributes, key, value);
}

/* Frees `target`. */
static rbl_status take(const snapshot_settings *state, rbl_target *target, snapshots *taken, rbl_error *error) {
    rbl_profile profile = {0};
    rbl_status status = state->core || state->sampling.nonblocking ? RBL_OK : rbl_pause_check(target->pid, error);
    if (status == RBL_OK && state->sampling.native) status = rbl_native_reader_support(error);
    if (status == RBL_OK)
        status = rbl_snapshot_take(target, state->sampling.nonblocking, state->sampling.native, &profile, error);
    if (status == RBL_OK && summarizes(state)) note_directory(target, &profile);
    rbl_target_free(target);
    bool shortens = state->app_only && !summarizes(state);
    if (status == RBL_OK &&
        (profile.tables.failed || (shortens && !rbl_profile_app_only(&profile)) || !RBL_VEC_PUSH(taken, profile))) {
        status = rbl_fail_memory(error);
    }
    if (status != RBL_OK) rbl_profile_free(&profile);
    return status;
}

/* A Ruby that cannot be read is reported, and the rest are still shown. The walk is breadth first. */
static void take_descendants(const snapshot_settings *state, snapshots *taken) {
    rbl_ids pids = {0};
    (void)RBL_VEC_PUSH(&pids, state->sampling.pids.items[0]);
    for (size_t i = 0; i < pids.len && i < MAX_PROCESSES; i++) {
        pid_t pid = (pid_t)pids.items[i];
        int directory = pid == getpid() ? -1 : rbl_proc_open(pid);
        if (directory < 0) continue;
        rbl_proc_children(directory, pid, &pids);
        if (i > 0 && rbl_seems_ruby(directory)) {
            rbl_error error;
            rbl_target *target = NULL;
            bool read = !rbl_target_await(pid, &target, &error) && take(state, target, taken, &error) == RBL_OK;
            if (!read && rbl_proc_is_alive(directory)) rbl_say("%s", error.message);
        }
        close(directory);
    }
    if (pids.len > MAX_PROCESSES)
        rbl_say("only the first %d processes were looked at. Give a child's pid.", MAX_PROCESSES);
    RBL_VEC_FREE(&pids);
}

static int snapshot(const snapshot_settings *state) {
    rbl_error error;
    rbl_target *target = NULL;
    snapshots taken = {0};
    rbl_obstacle obstacle = state->core
                                ? rbl_target_open_core(state->core, state->root ? state->root : "", &target, &error)
                                : rbl_target_await((pid_t)state->sampling.pids.items[0], &target, &error);
    rbl_status status = obstacle ? RBL_IO : take(state, target, &taken, &error);
    if (state->sampling.subprocesses && (status == RBL_OK || obstacle == RBL_OBSTACLE_NOT_RUBY))
        take_descendants(state, &taken);
    bool mistaken =
        !taken.len && !state->core && (obstacle == RBL_OBSTACLE_ABSENT || obstacle == RBL_OBSTACLE_NOT_RUBY);
    if (taken.len) status = print(state, &taken, &error);
    for (size_t i = 0; i < taken.len; i++) rbl_profile_free(&taken.items[i]);
    RBL_VEC_FREE(&taken);
    return mistaken ? rbl_offer_rubies(status, &error) : rbl_exit_status(status, &error);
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
    if (status == RBL_OK && state.core && state.sampling.subprocesses) {
        status = rbl_fail(&error, RBL_USAGE, "a core holds one process. Leave --subprocesses out.");
    }
    if (status == RBL_OK && state.summary && (state.full || state.json)) {
        status = rbl_fail(&error, RBL_USAGE, "--full and --json print whole stacks. Leave --summary out.");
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
            "  --subprocesses  also the Rubies under it, each as a summary\n"
            "  --summary       show the busy and stuck threads by the app's frames, and the rest in one line\n"
            "  --full          show whole stacks with --subprocesses too\n"
            "  --json          print JSON\n"
            "  --app-only      show the app's frames, and one frame for each stretch in a gem\n"
            "  --native        show C frames too, and the threads that Ruby does not know\n"
            "  --native-all    the same, with the interpreter's own plumbing\n"
            "  --nonblocking   do not pause the running thread; the top of its stack may be lost\n"
            "  --root DIR      for a core from another machine or container: a copy of its file system\n",
    .run = run,
};
