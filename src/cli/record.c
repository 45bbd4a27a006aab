/* rblens record: runs a command under the in-process engine. */
#include "base/clock.h"
#include "base/file.h"
#include "capture/inproc/recording.h"
#include "cli/cli.h"
#include "cli/launch.h"
#include "export/output.h"
#include "profile/reader.h"
#include "report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_COMMAND_TEXT = 4096 };

typedef struct {
    const char *output;
    bool quiet;
    char named[PATH_MAX];     /* the default output */
    char recording[PATH_MAX]; /* absolute: the output itself, or the file that it is made from */
} settings;

static rbl_status pass_on(const char *variable, const char *value, rbl_error *error) {
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a command has a word, so its text is never empty
    return setenv(variable, value, 1) == 0 ? RBL_OK : rbl_fail_memory(error);
}

static rbl_status set_engine(void *it, const char *value, rbl_error *error) {
    (void)it;
    if (strcmp(value, "auto") == 0 || strcmp(value, "inproc") == 0) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--engine cannot be '%s'. Use auto or inproc.", value);
}

static rbl_status set_mode(void *it, const char *value, rbl_error *error) {
    (void)it;
    if (strcmp(value, "wall") == 0 || strcmp(value, "cpu") == 0) return pass_on("RBLENS_MODE", value, error);
    return rbl_fail(error, RBL_USAGE, "--mode cannot be '%s'. Use wall or cpu.", value);
}

static rbl_status set_scheduler(void *it, const char *value, rbl_error *error) {
    (void)it;
    bool known = strcmp(value, "auto") == 0 || strcmp(value, "signal") == 0 || strcmp(value, "thread") == 0;
    if (known) return pass_on("RBLENS_SCHEDULER", value, error);
    return rbl_fail(error, RBL_USAGE, "--scheduler cannot be '%s'. Use auto, signal or thread.", value);
}

static rbl_status set_interval(void *it, const char *value, rbl_error *error) {
    (void)it;
    int64_t interval = 0;
    if (rbl_duration_parse(value, &interval) && interval >= RBL_MIN_INTERVAL && interval <= RBL_MAX_INTERVAL) {
        return pass_on("RBLENS_INTERVAL", value, error);
    }
    return rbl_fail(error, RBL_USAGE, "--interval cannot be '%s'. Give 50us to 1h, with a unit: 500us, 10ms, 1s.",
                    value);
}

static rbl_status set_duration(void *it, const char *value, rbl_error *error) {
    (void)it;
    int64_t duration = 0;
    if (rbl_duration_parse(value, &duration) && duration >= RBL_MIN_INTERVAL) {
        return pass_on("RBLENS_DURATION", value, error);
    }
    return rbl_fail(error, RBL_USAGE, "--duration cannot be '%s'. Give a time with its unit: 500ms, 30s, 5m.", value);
}

static rbl_status set_subprocesses(void *it, const char *value, rbl_error *error) {
    (void)it, (void)value;
    return pass_on("RBLENS_SUBPROCESSES", "1", error);
}

static rbl_status set_output(void *it, const char *value, rbl_error *error) {
    (void)error;
    ((settings *)it)->output = value;
    return RBL_OK;
}

static rbl_status set_quiet(void *it, const char *value, rbl_error *error) {
    (void)value, (void)error;
    ((settings *)it)->quiet = true;
    return RBL_OK;
}

static const rbl_option OPTIONS[] = {
    {"engine", 0, true, set_engine},     {"mode", 0, true, set_mode},
    {"interval", 0, true, set_interval}, {"scheduler", 0, true, set_scheduler},
    {"duration", 0, true, set_duration}, {"subprocesses", 0, false, set_subprocesses},
    {"output", 'o', true, set_output},   {"quiet", 'q', false, set_quiet},
};

/* Only the command line decides: these may be left from an outer `record`, or meant for rblens/auto. */
static const char *const CLEARED[] = {"RBLENS_MODE",     "RBLENS_INTERVAL",     "RBLENS_SCHEDULER",
                                      "RBLENS_DURATION", "RBLENS_SUBPROCESSES", "RBLENS_OWNER"};

static rbl_status pass_command(char **command, rbl_error *error) {
    rbl_buf text = {0};
    for (char **word = command; *word; word++) {
        rbl_buf_puts(&text, *word);
        rbl_buf_puts(&text, " ");
    }
    if (text.len > 0) text.items[rbl_min((int64_t)text.len - 1, MAX_COMMAND_TEXT)] = '\0';
    rbl_status status = text.failed ? rbl_fail_memory(error) : pass_on("RBLENS_COMMAND", (char *)text.items, error);
    rbl_buf_free(&text);
    return status;
}

static bool is_stdout(const settings *it) {
    return it->output && strcmp(it->output, "-") == 0;
}

/* An export is made from a recording beside it, which outlives a killed rblens. */
static rbl_status choose_paths(settings *it, const rbl_launch *launch, rbl_error *error) {
    if (!it->output) {
        char stamp[32] = "";
        time_t now = time(NULL);
        (void)strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime(&now));
        (void)snprintf(it->named, sizeof it->named, "rblens-%ld-%s.rbl", (long)launch->pid, stamp);
        it->output = it->named;
    }
    char directory[PATH_MAX] = "";
    char suffix[32] = "";
    if (!rbl_output_is_recording(it->output)) (void)snprintf(suffix, sizeof suffix, ".%ld.rbl", (long)launch->pid);
    if (it->output[0] != '/' && !getcwd(directory, sizeof directory))
        return rbl_fail_io(error, "write", it->output, errno);
    const char *base = is_stdout(it) ? launch->session : directory;
    if (snprintf(it->recording, PATH_MAX, "%s%s%s%s", base, *base ? "/" : "", it->output, suffix) >= PATH_MAX) {
        return rbl_fail_io(error, "write", it->output, ENAMETOOLONG);
    }
    rbl_status status = is_stdout(it) ? RBL_OK : rbl_output_check(it->output, error);
    return status == RBL_OK && *suffix ? rbl_output_check(it->recording, error) : status;
}

static rbl_status copy_to_stdout(const char *path, rbl_error *error) {
    rbl_buf bytes = {0};
    int fd = open(path, O_RDONLY);
    int failure = fd < 0 ? errno : rbl_file_read(fd, &bytes, SIZE_MAX);
    if (fd >= 0) close(fd);
    rbl_status status =
        failure ? rbl_fail_io(error, "read", path, failure) : rbl_output_copy(rbl_buf_text(&bytes), "-", error);
    rbl_buf_free(&bytes);
    return status;
}

static void summarize(const settings *it, const rbl_profile *profile) {
    for (size_t i = 0; i < profile->warnings.len; i++) {
        rbl_say("%s", rbl_string_at(&profile->tables, profile->warnings.items[i]).bytes);
    }
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    if (!out) return;
    (void)rbl_report_brief(profile, out);
    if (rbl_out_close(out, NULL) == RBL_OK) (void)rbl_file_write(STDERR_FILENO, text.items, text.len);
    rbl_buf_free(&text);
    const char *quote = strchr(it->output, ' ') ? "'" : "";
    if (rbl_output_is_recording(it->output))
        rbl_say("saved. Read it with: rblens report %s%s%s", quote, it->output, quote);
    if (!rbl_output_is_recording(it->output) && !is_stdout(it)) rbl_say("saved to %s", it->output);
}

static rbl_status conclude(const settings *it, rbl_error *error) {
    bool exporting = !rbl_output_is_recording(it->output) && !is_stdout(it);
    rbl_status status = is_stdout(it) ? copy_to_stdout(it->recording, error) : RBL_OK;
    if (status != RBL_OK || (it->quiet && !exporting)) return status;

    /* A device, such as /dev/null, cannot be read back. */
    struct stat file;
    if (stat(it->recording, &file) == 0 && !S_ISREG(file.st_mode)) return RBL_OK;

    rbl_profile profile = {0};
    status = rbl_read_file(&profile, it->recording, error);
    if (status == RBL_OK && !rbl_profile_finish(&profile)) status = rbl_fail_memory(error);
    if (status == RBL_OK && exporting) status = rbl_output_export(&profile, it->output, error);
    if (exporting && status == RBL_OK) unlink(it->recording);
    if (exporting && status != RBL_OK) rbl_say("the recording is kept in %s", it->recording);
    if (status == RBL_OK && !it->quiet) summarize(it, &profile);
    rbl_profile_free(&profile);
    return status;
}

static bool repeat_message(const rbl_launch *launch, const char *name, const char *prefix) {
    rbl_buf text = {0};
    bool heard = rbl_launch_heard(launch, name, &text);
    if (heard) rbl_say("%s%.*s", prefix, (int)text.len, rbl_buf_text(&text).bytes);
    rbl_buf_free(&text);
    return heard;
}

/* Once a program has run, its status is ours, even if its recording was harmed. */
static int record(const settings *it, rbl_launch *launch, const char *name) {
    int exit_status = rbl_launch_run(launch, it->recording);
    if (repeat_message(launch, "failure", "")) return exit_status;
    if (!rbl_launch_heard(launch, "owner", NULL)) {
        rbl_say("nothing was recorded: %s started no Ruby program, or cleared RUBYOPT first. Check the command.", name);
        return exit_status ? exit_status : RBL_EXIT_FAILURE;
    }
    rbl_error error;
    (void)rbl_exit_status(conclude(it, &error), &error);
    repeat_message(launch, "warning", "a process was not profiled: ");
    if (!it->quiet && rbl_launch_heard(launch, "others", NULL)) {
        rbl_say("there were Ruby subprocesses, which were left alone. Add --subprocesses to profile them too.");
    }
    return exit_status;
}

static int run(const char *program, char **argv) {
    settings it = {0};
    rbl_error error;
    for (size_t i = 0; i < RBL_COUNT(CLEARED); i++) unsetenv(CLEARED[i]);
    rbl_option_group options = {OPTIONS, RBL_COUNT(OPTIONS), &it};
    rbl_status status = rbl_parse_options(&rbl_record_command, argv, &options, 1, true, &error);
    if (status == RBL_OK && !argv[0]) {
        status = rbl_fail(&error, RBL_USAGE, "record needs a command to run: rblens record -- ruby app.rb");
    }
    if (status == RBL_OK && is_stdout(&it) && isatty(STDOUT_FILENO)) {
        status = rbl_fail(&error, RBL_USAGE, "a recording is not for a terminal. Redirect stdout, or give -o a file.");
    }
    if (status == RBL_OK) status = pass_command(argv, &error);
    if (status != RBL_OK) return rbl_exit_status(status, &error);

    rbl_launch launch;
    status = rbl_launch_prepare(&launch, program, argv, is_stdout(&it), &error);
    if (status == RBL_OK) status = choose_paths(&it, &launch, &error);
    int exit_status = status == RBL_OK ? record(&it, &launch, argv[0]) : rbl_exit_status(status, &error);
    rbl_launch_end(&launch);
    return exit_status;
}

const rbl_command rbl_record_command = {
    .name = "record",
    .summary = "run a command and profile its Ruby",
    .help = "Usage: rblens record [options] -- COMMAND...\n"
            "\n"
            "Runs COMMAND, profiles the first Ruby that it starts, and exits as COMMAND did.\n"
            "\n"
            "  -o, --output FILE   a recording (.rbl), or an export named by its extension, such as .svg;\n"
            "                      - for stdout, which moves COMMAND's to stderr. Default: rblens-PID-TIME.rbl\n"
            "      --mode MODE     wall (default): all time, asleep too; cpu: time on a CPU\n"
            "      --interval TIME between samples, from 50us. Default: 1ms\n"
            "      --duration TIME stop profiling after this long; the command goes on\n"
            "      --subprocesses  also profile the Rubies that it forks or starts\n"
            "      --scheduler S   auto (default), signal, or thread, which sends no signal\n"
            "      --engine E      auto (default) or inproc\n"
            "  -q, --quiet         print no summary\n",
    .run = run,
};
