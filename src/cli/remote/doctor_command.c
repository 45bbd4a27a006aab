/* rblens doctor: checks what works on this machine, and says how to fix what does not. */
#include "base/escape.h"
#include "base/text.h"
#include "cli/remote/backend_choice.h"
#include "cli/remote/pid_options.h"
#include "cli/session_directory.h"
#include "elf/demangle.h"
#include "elf/libdw.h"
#include "remote/permissions.h"
#include "remote/process_open.h"
#include "remote/ptrace/thread_pause.h"
#include "remote/snapshot.h"

#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

typedef enum { FINE, LIMITED, BROKEN } verdict;

typedef struct {
    rbl_out *out;
    bool broken;
    bool sampled; /* the eBPF program loads */
} diagnosis;

static RBL_PRINTF(4) void put(diagnosis *state, verdict found, const char *subject, const char *format, ...) {
    static const char *const WORDS[] = {"ok", "limited", "problem"};
    char text[2 * RBL_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rbl_out_printf(state->out, "%-8s %-14s", WORDS[found], subject);
    rbl_out_printable(state->out, rbl_text_of(text), NULL);
    rbl_out_char(state->out, '\n');
    state->broken |= found == BROKEN;
}

static void check_permissions(diagnosis *state) {
    rbl_permissions permissions = rbl_permissions_of_self();
    if (permissions.can_trace_any) {
        put(state, FINE, "permissions", "CAP_SYS_PTRACE lets rblens read the processes of any user.");
    } else {
        put(state, LIMITED, "permissions", "Another user's process cannot be read. %s",
            rbl_permissions_hint(&permissions, (uid_t)-1));
    }
    if (rbl_permissions_pass_scope(&permissions)) {
        put(state, FINE, "ptrace scope", "It is %d, which is no obstacle.", permissions.scope);
    } else {
        put(state, LIMITED, "ptrace scope", "%s", rbl_permissions_hint(&permissions, permissions.user));
    }
    if (rbl_pause_is_forbidden())
        put(state, LIMITED, "sandbox", "It forbids ptrace. Allow that call, or add --nonblocking.");
    put(state, FINE, "container", "%s",
        permissions.contained
            ? "rblens runs in one, and sees only its processes. For others, run it on the host."
            : "There is no sign of one. For a process in a container, give the pid that it has here.");
}

static void check_extensions(diagnosis *state, const char *program) {
    char lib[PATH_MAX];
    char pattern[PATH_MAX + 32];
    const char *place = getenv("RBLENS_EXT");
    glob_t found = {0};
    if (rbl_find_lib(program, lib)) {
        (void)snprintf(pattern, sizeof pattern, "%s/rblens/*/rblens.so", place ? place : lib);
        (void)glob(pattern, 0, NULL, &found);
    }
    rbl_buf versions = {0};
    for (size_t i = 0; i < found.gl_pathc; i++) {
        *strrchr(found.gl_pathv[i], '/') = '\0';
        const char *name = strrchr(found.gl_pathv[i], '/') + 1;
        rbl_buf_puts(&versions, i ? ", " : "");
        rbl_buf_put(&versions, name, strcspn(name, "-"));
    }
    put(state, versions.len ? FINE : LIMITED, "in-process",
        "%s%.*s. Another Ruby needs the rblens gem, or is read from outside.",
        versions.len ? "This binary has the extension for Ruby " : "This binary has no extension beside it",
        (int)versions.len, rbl_buf_text(&versions).bytes);
    rbl_buf_free(&versions);
    globfree(&found);
}

static void check_demangler(diagnosis *state) {
    const char *languages = rbl_demangled_languages;
    bool all = languages && strstr(languages, "Rust");
    put(state, all ? FINE : LIMITED, "demangling", "%s names are made readable.%s", languages ? languages : "No",
        all ? ""
            : " For C++ and Rust, install libiberty-dev (Debian, Ubuntu) or binutils-devel (Fedora), and build rblens "
              "again.");
}

static void check_kernel(diagnosis *state) {
    rbl_error error;
    rbl_remote_options options = {.interval = RBL_ATTACH_INTERVAL};
    state->sampled = rbl_backend_choose(RBL_ENGINE_BPF, &options, NULL, NULL, &error) == RBL_OK;
    rbl_backend_free(options.backend);
    if (state->sampled) {
        put(state, FINE, "eBPF", "Its program loads, so 'record --pid' pauses no thread.");
    } else {
        put(state, LIMITED, "eBPF", "'record --pid' uses the attach engine, and has no syscall mode: %s",
            error.message);
    }
}

static void check_host(diagnosis *state, const char *program) {
    rbl_error error;
    check_permissions(state);
    check_kernel(state);
    if (rbl_libdw_load(&(rbl_libdw){0}, &error) == RBL_OK) {
        put(state, FINE, "libdw",
            "--native works, and a Ruby without a layout table can be read by its debug information.");
        check_demangler(state);
    } else {
        put(state, LIMITED, "libdw", "--native does not work, and a Ruby without a layout table may be unreadable: %s",
            error.message);
    }
    check_extensions(state, program);
}

static void check_ruby(diagnosis *state, rbl_target *target) {
    static const char *const SOURCES[] = {"its own table", "its debug information", "the table of another version"};
    put(state, FINE, "process", "%ld can be read: %s", (long)target->pid, rbl_buf_text(&target->title).bytes);
    bool nearest = target->layout_source == RBL_LAYOUT_NEAREST;
    put(state, nearest ? LIMITED : FINE, "Ruby version", "%s, from %s, is read by %s.%s", target->version,
        target->interpreter, SOURCES[target->layout_source],
        nearest ? " Update rblens, or install this Ruby's debug information." : "");
    if (target->namespaced)
        put(state, FINE, "its container", "It has pids of its own. rblens shows those that they have here.");

    rbl_error error;
    rbl_profile profile = {0};
    if (rbl_pause_check(target->pid, &error) != RBL_OK)
        put(state, state->sampled ? LIMITED : BROKEN, "pausing", "%s", error.message);
    if (rbl_snapshot_take(target, true, RBL_NATIVE_NONE, &profile, &error) == RBL_OK) {
        put(state, FINE, "threads", "It has %zu.", profile.threads.len);
    } else {
        put(state, BROKEN, "threads", "%s", error.message);
    }
    rbl_profile_free(&profile);
}

/* Returns whether the pid was a Ruby's, as far as we can tell. */
static bool check_process(diagnosis *state, pid_t pid) {
    rbl_error error;
    rbl_target *target = NULL;
    rbl_obstacle obstacle = rbl_target_await(pid, &target, &error);
    if (obstacle)
        put(state, BROKEN, obstacle == RBL_OBSTACLE_NO_LAYOUT ? "Ruby version" : "process", "%s", error.message);
    if (!obstacle) check_ruby(state, target);
    rbl_target_free(target);
    return obstacle != RBL_OBSTACLE_ABSENT && obstacle != RBL_OBSTACLE_NOT_RUBY;
}

static int examine(const char *program, pid_t pid) {
    rbl_error error;
    diagnosis state = {0};
    rbl_status status = rbl_out_open("-", &state.out, &error);
    if (status != RBL_OK) return rbl_exit_status(status, &error);
    check_host(&state, program);
    if (!pid || !check_process(&state, pid)) {
        rbl_out_char(state.out, '\n');
        rbl_put_rubies(state.out);
    }
    status = rbl_out_close(state.out, &error);
    return status == RBL_OK && state.broken ? RBL_EXIT_FAILURE : rbl_exit_status(status, &error);
}

static int run(const char *program, char **argv) {
    rbl_error error;
    rbl_sampling sampling = {0};
    rbl_option_group options = rbl_pid_option(&sampling);
    int exit_status = rbl_exit_status(rbl_parse_options(&rbl_doctor_command, argv, &options, 1, false, &error), &error);
    if (!exit_status && (argv[0] || sampling.pids.len)) {
        exit_status = rbl_require_pids(&rbl_doctor_command, &sampling, argv, false);
    }
    if (!exit_status) exit_status = examine(program, sampling.pids.len ? (pid_t)sampling.pids.items[0] : 0);
    RBL_VEC_FREE(&sampling.pids);
    return exit_status;
}

const rbl_command rbl_doctor_command = {
    .name = "doctor",
    .summary = "say what works here, and the cure for what does not",
    .help = "Usage: rblens doctor [--pid PID]\n"
            "\n"
            "Checks the permissions, the ptrace scope, the container and eBPF, and lists the Ruby processes. With "
            "--pid it\n"
            "checks that process and its Ruby too, without pausing it, and exits with 1 if it cannot be recorded.\n"
            "\n"
            "  --pid PID   check this process too\n",
    .run = run,
};
