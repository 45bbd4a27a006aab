/* rblens diff: whether the same work costs more than before, and why. */
#include "analysis/diff.h"
#include "analysis/diff_groups.h"
#include "analysis/groups.h"
#include "base/text.h"
#include "cli/input_files.h"
#include "cli/sudo_files.h"
#include "export/exporters.h"
#include "report/diff_report.h"
#include "report/diff_summary.h"

enum { DEFAULT_LIMIT = 20 };

typedef enum { TEXT, JSON, MARKDOWN, FLAMEGRAPH, HTML, FORMATS } diff_format;

static const struct {
    const char *name, *extension;
} FORMAT_NAMES[FORMATS] = {
    {"text", ".txt"}, {"json", ".json"}, {"markdown", ".md"}, {"flamegraph", ".svg"}, {"html", ".html"}};

typedef struct {
    diff_format format; /* FORMATS until it is chosen */
    const char *output;
    const char *by;
    size_t limit;
    double max_rise; /* --fail-above as a fraction; negative if it was not given */
} diff_settings;

static rbl_status set_format(void *target, const char *value, rbl_error *error) {
    diff_settings *chosen = target;
    for (chosen->format = 0; chosen->format < FORMATS; chosen->format++) {
        if (strcmp(FORMAT_NAMES[chosen->format].name, value ? value : "json") == 0) return RBL_OK;
    }
    return rbl_fail(error, RBL_USAGE, "unknown format '%.200s'. Choose one of: text, json, markdown, flamegraph, html.",
                    value);
}

/* A bare 0.05 could mean 5% or 0.05%. */
static rbl_status set_fail_above(void *target, const char *value, rbl_error *error) {
    rbl_text rest = rbl_text_of(value);
    double percent = 0;
    bool read = rbl_text_number(&rest, &percent) && percent >= 0;
    if (!read || !(rbl_text_is(rest, "%") || (rest.len == 0 && (percent == 0 || percent >= 1)))) {
        return rbl_fail(error, RBL_USAGE, "--fail-above '%.200s' is not a percentage. Give one such as 5%%.", value);
    }
    ((diff_settings *)target)->max_rise = percent / 100;
    return RBL_OK;
}

static const rbl_option OPTIONS[] = {
    {"json", 0, false, set_format, 0},
    {"format", 'f', true, set_format, 0},
    {"output", 'o', true, rbl_set_string, offsetof(diff_settings, output)},
    {"limit", 0, true, rbl_set_limit, offsetof(diff_settings, limit)},
    {"by", 0, true, rbl_set_group_key, offsetof(diff_settings, by)},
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
    if (chosen->by && chosen->format == FLAMEGRAPH)
        return rbl_fail(error, RBL_USAGE, "a flame graph has no rows for --by. Choose text, json, markdown or html.");
    if (chosen->format < FORMATS) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "cannot tell a format from the name %.600s. End it in .txt, .json, .md, .svg or .html.",
                    chosen->output);
}

static rbl_status load(rbl_input inputs[RBL_SIDES], char **operands, const char *output, rbl_error *error) {
    inputs[RBL_AFTER].filter = inputs[RBL_BEFORE].filter;
    inputs[RBL_AFTER].profile = inputs[RBL_BEFORE].profile; /* so far it has only the choice of a mode */
    rbl_status status = RBL_OK;
    for (rbl_side side = 0; status == RBL_OK && side < RBL_SIDES; side++) {
        status = rbl_input_load(&inputs[side], &rbl_diff_command, (char *[]){operands[side], NULL}, output, error);
        if (status == RBL_OK && inputs[side].profile.samples.len == 0) {
            status = rbl_fail(error, RBL_BAD_INPUT, "%s has no samples to compare. Record for longer, or filter less.",
                              operands[side]);
        }
    }
    inputs[RBL_AFTER].filter = (rbl_filter){0};
    if (status != RBL_OK || inputs[RBL_BEFORE].profile.mode == inputs[RBL_AFTER].profile.mode) return status;
    if (inputs[RBL_BEFORE].profile.mode == RBL_MODE_SAMPLES || inputs[RBL_AFTER].profile.mode == RBL_MODE_SAMPLES)
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "cannot compare a file that holds only counts with one that has a unit. Give two of one kind.");
    return rbl_fail(error, RBL_UNSUPPORTED, "cannot compare %s mode with %s mode. Record both with the same --mode.",
                    rbl_mode_name(inputs[RBL_BEFORE].profile.mode), rbl_mode_name(inputs[RBL_AFTER].profile.mode));
}

static rbl_status find_groups(rbl_diff *diff, rbl_error *error) {
    if (!rbl_diff_find_groups(diff)) return rbl_fail_memory(error);
    bool compared = diff->sides[RBL_BEFORE].cost > 0 || diff->sides[RBL_AFTER].cost > 0;
    return diff->groups.len > 0 || !compared ? RBL_OK
                                             : rbl_groups_fail_key(diff->sides[RBL_AFTER].profile, diff->by, error);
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
    bool colour = strcmp(chosen->output, "-") == 0 && rbl_wants_colour();
    bool written = chosen->format == TEXT       ? rbl_diff_text(diff, chosen->limit, colour, out)
                   : chosen->format == JSON     ? rbl_diff_json(diff, out)
                   : chosen->format == MARKDOWN ? rbl_diff_markdown(diff, chosen->limit, out)
                   : chosen->format == HTML     ? rbl_diff_html(diff, out)
                                                : rbl_diff_flamegraph(diff, out);
    return rbl_out_finish(out, written, error);
}

/* The report may have gone to a file, so a CI log gets the verdict too. */
static bool exceeds_limit(const rbl_diff *diff, double max_rise) {
    bool exceeds = max_rise >= 0 && rbl_diff_exceeds(diff, max_rise);
    if (!exceeds && (max_rise < 0 || diff->verdict != RBL_VERDICT_UNSURE)) return false;
    rbl_buf summary = {0};
    (void)rbl_diff_summary(diff, &summary);
    rbl_text rest = rbl_buf_text(&summary);
    rbl_text verdict = rbl_text_line(&rest);
    rbl_text more = exceeds ? rbl_text_of("That is past --fail-above.") : rbl_text_line(&rest);
    rbl_say("%s%.*s %.*s", exceeds ? "" : "warning: ", (int)verdict.len, verdict.bytes, (int)more.len, more.bytes);
    rbl_buf_free(&summary);
    return exceeds;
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
    for (rbl_side side = 0; status == RBL_OK && side < RBL_SIDES; side++)
        diff.sides[side] = (rbl_diff_side){.name = argv[side], .file_of = inputs[side].file_of.items};
    diff.by = chosen.by;
    if (status == RBL_OK && !rbl_diff_build(&diff, &inputs[RBL_BEFORE].profile, &inputs[RBL_AFTER].profile))
        status = rbl_fail_memory(&error);
    if (status == RBL_OK && chosen.by) status = find_groups(&diff, &error);
    if (status == RBL_OK) status = rbl_sudo_write(chosen.output, print, &(print_job){&diff, &chosen}, &error);
    bool alarm = status == RBL_OK && exceeds_limit(&diff, chosen.max_rise);
    rbl_diff_free(&diff);
    for (rbl_side side = 0; side < RBL_SIDES; side++) rbl_input_free(&inputs[side]);
    return alarm ? RBL_EXIT_ALARM : rbl_exit_status(status, &error);
}

const rbl_command rbl_diff_command = {
    .name = "diff",
    .summary = "compare the cost of two recordings, allowing for noise",
    .help = "Usage: rblens diff BEFORE AFTER [options]\n"
            "\n"
            "Says whether the work got slower or faster, and lists the methods and counts that explain it. Each\n"
            "side is a file, or a directory with a .rbl file for each run. Filters apply to both.\n"
            "\n"
            "  --fail-above N%      exit with 3 if the cost or a count rose by more than N%, beyond noise\n"
            "  --by KEY             also a row for each gem, file or thread, or each value of a label\n"
            "  --json               print the verdict, the changes and every function as JSON\n"
            "  -f, --format F       text, json, markdown, flamegraph or html; without it, OUT's extension chooses\n"
            "  -o, --output OUT     a .txt, .json, .md, .svg or .html file; default stdout\n"
            "  --limit N            list up to N rows in each table (default 20)\n"
            "\n" RBL_FILTER_HELP,
    .run = run,
};
