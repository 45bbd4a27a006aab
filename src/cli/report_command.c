/* rblens report: a recording in words, or as JSON. */
#include "base/text.h"
#include "cli/input_files.h"
#include "report/report.h"

typedef struct {
    rbl_report_options options;
    bool json;
} report_settings;

static const rbl_option OPTIONS[] = {
    {"json", 0, false, rbl_set_flag, offsetof(report_settings, json)},
    {"all-threads", 0, false, rbl_set_flag, offsetof(report_settings, options.all_threads)},
    {"limit", 0, true, rbl_set_limit, offsetof(report_settings, options.limit)},
};

static rbl_status print(const rbl_profile *profile, const report_settings *chosen, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open("-", &out, error);
    if (status != RBL_OK) return status;
    bool written = chosen->json ? rbl_report_json(profile, out) : rbl_report_text(profile, &chosen->options, out);
    return rbl_out_finish(out, written, error);
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    rbl_input input = {0};
    report_settings chosen = {.options.colour = rbl_wants_colour()};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &chosen}, rbl_input_options(&input)};
    rbl_status status = rbl_parse_options(&rbl_report_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = rbl_input_load(&input, &rbl_report_command, argv, "-", &error);
    if (status == RBL_OK) status = print(&input.profile, &chosen, &error);
    rbl_input_free(&input);
    return rbl_exit_status(status, &error);
}

const rbl_command rbl_report_command = {
    .name = "report",
    .summary = "summarise a recording, and list its hot methods",
    .help = "Usage: rblens report FILE... [options]\n"
            "\n"
            "Summarises recordings in plain words, then lists the hot methods. Several files, or the .rbl files\n"
            "of a directory, are merged. '-' is stdin.\n"
            "\n"
            "  --json               print every thread and function as JSON\n"
            "  --limit N            list up to N methods for a thread (default 20)\n"
            "  --all-threads        list every thread, the idle ones too\n"
            "\n" RBL_FILTER_HELP,
    .run = run,
};
