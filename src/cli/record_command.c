/* rblens record: its options, and the choice of engine. */
#include "cli/record_command.h"

#include "base/text.h"
#include "record/recorder.h"
#if RBL_LINUX
#include "remote/native_stack_reader.h"
#endif

#include <string.h>
#include <unistd.h>

enum { MAX_COMMAND_TEXT = 4096 };

static rbl_status set_engine(void *target, const char *value, rbl_error *error) {
    static const char *const NAMES[] = {"auto", "inproc", "attach", "bpf"};
    for (size_t i = 0; i < RBL_COUNT(NAMES); i++) {
        if (strcmp(value, NAMES[i]) == 0) return ((rbl_record_settings *)target)->engine = (rbl_engine_choice)i, RBL_OK;
    }
    return rbl_fail(error, RBL_USAGE, "--engine cannot be '%s'. Use auto, inproc, attach or bpf.", value);
}

static rbl_status set_scheduler(void *target, const char *value, rbl_error *error) {
    bool automatic = strcmp(value, "auto") == 0;
    ((rbl_record_settings *)target)->scheduler = automatic ? NULL : value;
    if (automatic || strcmp(value, "signal") == 0 || strcmp(value, "thread") == 0) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--scheduler cannot be '%s'. Use auto, signal or thread.", value);
}

static rbl_status set_every(void *target, const char *value, rbl_error *error) {
    ((rbl_record_settings *)target)->every = value;
    if (rbl_text_count(rbl_text_of(value), RBL_MAX_EVERY)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--every cannot be '%s'. Give a number of objects, from 1 to %d.", value,
                    RBL_MAX_EVERY);
}

static rbl_status set_calls(void *target, const char *value, rbl_error *error) {
    rbl_buf *calls = &((rbl_record_settings *)target)->calls;
    if (calls->len) calls->items[calls->len - 1] = ',';
    rbl_buf_put(calls, value, strlen(value) + 1);
    return calls->failed ? rbl_fail_memory(error) : RBL_OK;
}

static const rbl_option OPTIONS[] = {
    {"engine", 0, true, set_engine, 0},
    {"scheduler", 0, true, set_scheduler, 0},
    {"syscall", 0, true, set_calls, 0},
    {"output", 'o', true, rbl_set_string, offsetof(rbl_record_settings, destination.output)},
    {"quiet", 'q', false, rbl_set_flag, offsetof(rbl_record_settings, destination.quiet)},
    {"every", 0, true, set_every, 0},
    {"no-subprocesses", 0, false, rbl_set_flag, offsetof(rbl_record_settings, no_subprocesses)},
};

static rbl_status check_mode(rbl_record_settings *settings, rbl_error *error) {
    rbl_sampling *sampling = &settings->sampling;
    if (settings->calls.len && !sampling->mode_given) sampling->mode = RBL_MODE_SYSCALL;
    if (settings->calls.len && sampling->mode != RBL_MODE_SYSCALL) {
        return rbl_fail(error, RBL_USAGE, "--syscall is for --mode syscall, not %s. Leave one out.",
                        rbl_mode_name(sampling->mode));
    }
    if (sampling->interval && sampling->mode == RBL_MODE_SYSCALL) {
        return rbl_fail(error, RBL_USAGE, "syscall mode records every call, so it has no --interval. Leave that out.");
    }
    if (sampling->with_alloc && sampling->max_overhead > 0) {
        return rbl_fail(error, RBL_USAGE,
                        "--max-overhead cannot limit the cost of allocations. Leave it out, and raise --every.");
    }
    const char *mode = rbl_mode_name(sampling->mode);
    if (!rbl_mode_counts_objects(sampling->mode)) {
        if (!settings->every || sampling->with_alloc) return RBL_OK;
        return rbl_fail(error, RBL_USAGE,
                        "--every counts objects, and %s mode does not. Add --mode alloc or --mode retained.", mode);
    }
    if (sampling->interval || sampling->max_overhead > 0)
        return rbl_fail(error, RBL_USAGE, "%s mode has no interval. Use --every.", mode);
    if (sampling->native) return rbl_fail(error, RBL_USAGE, "%s mode has no C frames. Leave out --native.", mode);
    return RBL_OK;
}

/* An option that only one engine has chooses that engine. */
static rbl_status choose_engine(rbl_record_settings *settings, rbl_error *error) {
    const char *kernel = settings->sampling.mode == RBL_MODE_SYSCALL ? "syscall mode"
                         : settings->engine == RBL_ENGINE_BPF        ? "--engine bpf"
                                                                     : NULL;
    const char *pausing = settings->sampling.nonblocking          ? "--nonblocking"
                          : settings->engine == RBL_ENGINE_ATTACH ? "--engine attach"
                                                                  : NULL;
    const char *outside = settings->sampling.pids.len ? "--pid" : pausing ? pausing : kernel;
    const char *inside = settings->engine == RBL_ENGINE_INPROC ? "--engine inproc"
                         : settings->scheduler                 ? "--scheduler"
                                                               : NULL;
    if (rbl_mode_counts_objects(settings->sampling.mode) || settings->sampling.with_alloc)
        inside = settings->sampling.mode == RBL_MODE_RETAINED ? "retained mode" : "alloc mode";
    if (inside && outside) {
        return rbl_fail(error, RBL_USAGE, "%s works from inside a process, and %s from outside. Leave one out.", inside,
                        outside);
    }
    if (kernel && settings->sampling.max_overhead > 0) {
        return rbl_fail(error, RBL_USAGE, "%s cannot change its interval, as --max-overhead must. Leave one out.",
                        kernel);
    }
    if (kernel && pausing) {
        return rbl_fail(error, RBL_USAGE, "%s samples from the kernel, and %s does not. Leave one out.", kernel,
                        pausing);
    }
    if (outside && !RBL_LINUX) {
        return rbl_fail(error, RBL_UNSUPPORTED, "%s needs Linux. Use: rblens record -- ruby app.rb", outside);
    }
    if (kernel) settings->engine = RBL_ENGINE_BPF;
    if (pausing) settings->engine = RBL_ENGINE_ATTACH;
    if (inside || !RBL_LINUX) settings->engine = RBL_ENGINE_INPROC;
    return RBL_OK;
}

/* A command's subprocesses are followed by default, and those of a running process only on request. */
static rbl_status choose_subprocesses(rbl_record_settings *settings, rbl_error *error) {
    if (settings->no_subprocesses && settings->sampling.subprocesses)
        return rbl_fail(error, RBL_USAGE, "--subprocesses and --no-subprocesses are opposites. Leave one out.");
    if (settings->command[0]) settings->sampling.subprocesses = !settings->no_subprocesses;
    return RBL_OK;
}

static rbl_status check_settings(rbl_record_settings *settings, rbl_error *error) {
    rbl_status status = check_mode(settings, error);
    if (status == RBL_OK) status = choose_subprocesses(settings, error);
    if (status != RBL_OK) return status;
    if (settings->sampling.pids.len && settings->command[0]) {
        return rbl_fail(error, RBL_USAGE, "record takes --pid or a command ('%s'), not both. Join pids with commas.",
                        settings->command[0]);
    }
    status = choose_engine(settings, error);
    if (status != RBL_OK) return status;
    if (!settings->command[0] && !settings->sampling.pids.len && settings->engine == RBL_ENGINE_INPROC) {
        return rbl_fail(error, RBL_USAGE, "record needs a command to run: rblens record -- ruby app.rb");
    }
    if (rbl_record_output_is_stdout(&settings->destination) && isatty(STDOUT_FILENO)) {
        return rbl_fail(error, RBL_USAGE, "a recording is not for a terminal. Redirect stdout, or give -o a file.");
    }
    if (settings->sampling.native && settings->scheduler && strcmp(settings->scheduler, "thread") == 0) {
        return rbl_fail(error, RBL_USAGE, "--native needs signals, and --scheduler thread sends none. Leave one out.");
    }
    return RBL_OK;
}

static rbl_status check_native(rbl_error *error) {
#if RBL_LINUX
    /* On another CPU the recording says that it has no C frames. */
    return RBL_HOST_ARCH == RBL_ARCHES ? RBL_OK : rbl_native_reader_support(error);
#else
    return rbl_fail(error, RBL_UNSUPPORTED, "--native needs Linux, and a build without PORTABLE. Leave it out.");
#endif
}

static bool join_command(char **command, rbl_buf *text) {
    for (char **word = command; *word; word++) {
        rbl_buf_puts(text, *word);
        rbl_buf_puts(text, " ");
    }
    if (text->len > 0) text->items[rbl_min((int64_t)text->len - 1, MAX_COMMAND_TEXT)] = '\0';
    return !text->failed;
}

static int record(rbl_record_settings *settings, const char *program) {
    char lib[PATH_MAX];
    bool has_lib = rbl_find_lib(program, lib);
#if RBL_LINUX
    if (!settings->command[0]) return rbl_record_pids(settings);
    bool inside = settings->engine == RBL_ENGINE_INPROC || (settings->engine == RBL_ENGINE_AUTO && has_lib);
    if (!inside) return rbl_record_outside(settings, has_lib ? lib : NULL);
#endif
    if (has_lib) return rbl_record_inproc(settings, lib);
    rbl_say("cannot find rblens's Ruby files near this binary. Install the rblens gem, or run 'make install'.");
    return RBL_EXIT_FAILURE;
}

static int run(const char *program, char **argv) {
    rbl_record_settings settings = {.command = argv};
    rbl_error error;
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &settings}, rbl_sampling_options(&settings.sampling)};
    rbl_status status = rbl_parse_options(&rbl_record_command, argv, groups, RBL_COUNT(groups), true, &error);
    if (status == RBL_OK) status = check_settings(&settings, &error);
    if (status == RBL_OK && settings.sampling.native) status = check_native(&error);
    if (status == RBL_OK && !join_command(argv, &settings.command_text)) status = rbl_fail_memory(&error);
    int exit_status = status == RBL_OK ? record(&settings, program) : rbl_exit_status(status, &error);
    rbl_record_output_free(&settings.destination);
    rbl_buf_free(&settings.command_text);
    rbl_buf_free(&settings.calls);
    RBL_VEC_FREE(&settings.sampling.pids);
    return exit_status;
}

const rbl_command rbl_record_command = {
    .name = "record",
    .summary = "profile a command, or a Ruby that is running",
    .help = "Usage: rblens record [options] -- COMMAND...\n"
            "       rblens record [options] --pid PID[,PID]\n"
            "\n"
            "Runs COMMAND, profiles each Ruby that it starts or forks, and exits as COMMAND did. With --pid, it\n"
            "attaches to running processes until --duration, Ctrl-C or their exit.\n"
            "\n"
            "      --pid PID,...   attach to these processes\n"
            "  -o, --output FILE   a recording (.rbl), or an export named by its extension, such as .svg;\n"
            "                      - for stdout, which moves COMMAND's to stderr. Default: rblens-PID-TIME.rbl\n"
            "      --mode MODE     wall (default): all time, asleep too; cpu: time on a CPU;\n"
            "                      alloc: objects made; retained: those of them still alive at the end;\n"
            "                      syscall: every system call, by the line that makes it;\n"
            "                      wall,alloc or cpu,alloc: both at once\n"
            "      --syscall NAMES only these calls, such as read,write. It implies that mode\n"
            "      --interval TIME between samples, from 50us. Default: 1ms in-process, 10ms from outside\n"
            "      --every N       alloc, retained: sample about one in N objects. Default: 1; 100 beside time\n"
            "      --duration TIME stop profiling after this long; the program goes on\n"
            "      --max-overhead S lengthen the interval to keep rblens's own CPU time under S, such as 1%\n"
            "      --native        show C frames too\n"
            "      --native-all    the same, with the interpreter's own plumbing\n"
            "      --no-subprocesses  profile only the first Ruby that COMMAND starts\n"
            "      --subprocesses  with --pid: also profile the Rubies that it forks or starts\n"
            "      --engine E      auto (default), inproc, attach, or bpf, which samples from the kernel\n"
            "      --scheduler S   inproc: auto (default), thread, or signal, which can cut a C call short\n"
            "      --nonblocking   attach: never pause a thread, at the price of some stacks\n"
            "  -q, --quiet         print no summary\n",
    .run = run,
};
