/* rblens diff: what takes a greater or a smaller share than before. */
#include "analysis/diff.h"
#include "base/text.h"
#include "cli/input_files.h"
#include "cli/sudo_files.h"
#include "export/exporters.h"
#include "report/report.h"
#include "report/text_format.h"

enum { DEFAULT_LIMIT = 20 };

typedef enum { TEXT, JSON, MARKDOWN, FLAMEGRAPH, FORMATS } diff_format;

static const struct {
    const char *name, *extension;
} FORMAT_NAMES[FORMATS] = {{"text", ".txt"}, {"json", ".json"}, {"markdown", ".md"}, {"flamegraph", ".svg"}};

typedef struct {
    diff_format format; /* FORMATS until it is chosen */
    const char *output;
    size_t limit;
    double max_rise; /* --fail-above as a fraction; negative if it was not given */
} diff_settings;

static rbl_status set_format(void *target, const char *value, rbl_error *error) {
    diff_settings *chosen = target;
    for (chosen->format = 0; chosen->format < FORMATS; chosen->format++) {
        if (strcmp(FORMAT_NAMES[chosen->format].name, value ? value : "json") == 0) return RBL_OK;
    }
    return rbl_fail(error, RBL_USAGE, "unknown format '%.200s'. Choose one of: text, json, markdown, flamegraph.",
                    value);
}

/* A bare 0.05 could mean 5 points or a twentieth of one. */
static rbl_status set_fail_above(void *target, const char *value, rbl_error *error) {
    rbl_text rest = rbl_text_of(value);
    double points = 0;
    bool read = rbl_text_number(&rest, &points) && points >= 0 && points <= 100;
    if (!read || !(rbl_text_is(rest, "%") || (rest.len == 0 && (points == 0 || points >= 1)))) {
        return rbl_fail(error, RBL_USAGE, "--fail-above '%.200s' is not a percentage. Give one such as 5%%.", value);
    }
    ((diff_settings *)target)->max_rise = points / 100;
    return RBL_OK;
}

static const rbl_option OPTIONS[] = {
    {"json", 0, false, set_format, 0},
    {"format", 'f', true, set_format, 0},
    {"output", 'o', true, rbl_set_string, offsetof(diff_settings, output)},
    {"limit", 0, true, rbl_set_limit, offsetof(diff_settings, limit)},
    {"fail-above", 0, true, set_fail_above, 0},
};

static rbl_status check_arguments(diff_settings *chosen, char **operands, rbl_error *error) {
    if (!operands[0] || !operands[1] || operands[2]) {
        return rbl_fail(error, RBL_USAGE, "name two recordings, as in: rblens diff before.rbl after.rbl");
    }
    if (chosen->format == FORMATS && strcmp(chosen->output, "-") == 0) chosen->format = TEXT;
    for (diff_format item = 0; chosen->format == FORMATS && item < FORMATS; item++) {
        if (rbl_text_ends(rbl_text_of(chosen->output), FORMAT_NAMES[item].extension)) chosen->format = item;
    }
    if (chosen->format < FORMATS) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "cannot tell a format from the name %.600s. End it in .txt, .json, .md or .svg.",
                    chosen->output);
}

static void warn_of_idle_threads(const rbl_profile *profile, const char *name) {
    int64_t idle = 0;
    int64_t all = 0;
    for (size_t i = 0; profile->mode == RBL_MODE_WALL && i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        all += rbl_thread_time(thread);
        if (!thread->focus && rbl_thread_was_idle(thread)) idle += rbl_thread_time(thread);
    }
    if (profile->threads.len < 2 || idle <= all / 4) return;
    rbl_say("warning: %s of %s is threads that were idle throughout, which makes every other share smaller. Choose "
            "threads with --thread, or add --state running.",
            rbl_format_percent(idle, all).text, name);
}

static rbl_status load(rbl_input inputs[RBL_SIDES], char **operands, const char *output, rbl_error *error) {
    inputs[RBL_AFTER].filter = inputs[RBL_BEFORE].filter;
    rbl_status status = RBL_OK;
    for (rbl_side side = 0; status == RBL_OK && side < RBL_SIDES; side++) {
        status = rbl_input_load(&inputs[side], &rbl_diff_command, (char *[]){operands[side], NULL}, output, error);
        if (status == RBL_OK && inputs[side].profile.samples.len == 0) {
            status = rbl_fail(error, RBL_BAD_INPUT, "%s has no samples to compare. Record for longer, or filter less.",
                              operands[side]);
        }
        if (status == RBL_OK) warn_of_idle_threads(&inputs[side].profile, operands[side]);
    }
    inputs[RBL_AFTER].filter = (rbl_filter){0};
    if (status != RBL_OK || inputs[RBL_BEFORE].profile.mode == inputs[RBL_AFTER].profile.mode) return status;
    return rbl_fail(error, RBL_UNSUPPORTED, "cannot compare %s mode with %s mode. Record both with the same --mode.",
                    rbl_mode_name(inputs[RBL_BEFORE].profile.mode), rbl_mode_name(inputs[RBL_AFTER].profile.mode));
}

typedef struct {
    const rbl_diff *diff;
    const diff_settings *chosen;
} print_job;

static rbl_status print(const void *context, const char *path, rbl_error *error) {
    const rbl_diff *diff = ((const print_job *)context)->diff;
    const diff_settings *chosen = ((const print_job *)context)->chosen;
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open(path, &out, error);
    if (status != RBL_OK) return status;
    if (chosen->format == TEXT)
        rbl_diff_text(diff, chosen->limit, strcmp(chosen->output, "-") == 0 && rbl_wants_colour(), out);
    if (chosen->format == JSON) rbl_diff_json(diff, out);
    if (chosen->format == MARKDOWN) rbl_diff_markdown(diff, chosen->limit, out);
    return rbl_out_finish(out, chosen->format != FLAMEGRAPH || rbl_diff_flamegraph(diff, out), error);
}

static bool exceeds_limit(const rbl_diff *diff, double max_rise) {
    for (size_t i = 0; max_rise >= 0 && i < diff->changes.len; i++) {
        const rbl_change *change = &diff->changes.items[i];
        if (rbl_change_rise(change) <= max_rise) continue;
        rbl_say("the share of %.300s rose by %s points, which is past --fail-above.",
                rbl_name_of(&diff->merged.tables, change->function).bytes,
                rbl_format_points(rbl_change_rise(change)).text + 1);
        return true;
    }
    if (max_rise > 0 && rbl_diff_noise(diff) > 2 * max_rise) {
        rbl_say("warning: with so few samples, a rise of up to %s points passes as noise. Record for longer.",
                rbl_format_points(rbl_diff_noise(diff)).text + 1);
    }
    return false;
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    rbl_input inputs[RBL_SIDES] = {0};
    rbl_diff diff = {0};
    diff_settings chosen = {.format = FORMATS, .output = "-", .limit = DEFAULT_LIMIT, .max_rise = -1};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &chosen}, rbl_input_options(&inputs[RBL_BEFORE])};
    rbl_status status = rbl_parse_options(&rbl_diff_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = check_arguments(&chosen, argv, &error);
    if (status == RBL_OK) status = load(inputs, argv, chosen.output, &error);
    if (status == RBL_OK && !rbl_diff_build(&diff, &inputs[RBL_BEFORE].profile, &inputs[RBL_AFTER].profile))
        status = rbl_fail_memory(&error);
    if (status == RBL_OK) status = rbl_sudo_write(chosen.output, print, &(print_job){&diff, &chosen}, &error);
    bool alarm = status == RBL_OK && exceeds_limit(&diff, chosen.max_rise);
    rbl_diff_free(&diff);
    for (rbl_side side = 0; side < RBL_SIDES; side++) rbl_input_free(&inputs[side]);
    return alarm ? RBL_EXIT_ALARM : rbl_exit_status(status, &error);
}

const rbl_command rbl_diff_command = {
    .name = "diff",
    .summary = "compare two recordings, allowing for sampling noise",
    .help = "Usage: rblens diff BEFORE AFTER [options]\n"
            "\n"
            "Lists the methods whose share has changed by more than sampling noise. Each side is a file, or a\n"
            "directory of .rbl files. Filters apply to both.\n"
            "\n"
            "  --fail-above N%      exit with 3 if a share rose by more than N points, and beyond noise\n"
            "  --json               print every function as JSON\n"
            "  -f, --format F       text, json, markdown or flamegraph; without it, OUT's extension chooses\n"
            "  -o, --output OUT     a .txt, .json, .md or .svg file; default stdout\n"
            "  --limit N            list up to N methods in each direction (default 20)\n"
            "\n" RBL_FILTER_HELP,
    .run = run,
};
