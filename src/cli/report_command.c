/* rblens report: a recording in words, or as JSON. */
#include "base/text.h"
#include "cli/input_files.h"
#include "report/breakdown_report.h"

#include <sys/stat.h>

typedef struct {
    rbl_report_options options;
    rbl_breakdown breakdown;
    bool json;
} report_settings;

static rbl_status set_method(void *field, const char *value, rbl_error *error) {
    if (*value) return rbl_set_string(field, value, error);
    return rbl_fail(error, RBL_USAGE, "the method's name is empty. Give one such as 'Cart#total'.");
}

static const rbl_option OPTIONS[] = {
    {"json", 0, false, rbl_set_flag, offsetof(report_settings, json)},
    {"all-threads", 0, false, rbl_set_flag, offsetof(report_settings, options.all_threads)},
    {"limit", 0, true, rbl_set_limit, offsetof(report_settings, options.limit)},
    {"by", 0, true, rbl_set_group_key, offsetof(report_settings, breakdown.by)},
    {"callers", 0, true, set_method, offsetof(report_settings, breakdown.methods[RBL_CALLERS])},
    {"callees", 0, true, set_method, offsetof(report_settings, breakdown.methods[RBL_CALLEES])},
};

static bool write_report(const rbl_profile *profile, const report_settings *chosen, rbl_out *out) {
    if (chosen->json) return rbl_breakdown_json(&chosen->breakdown, profile, out);
    if (!rbl_breakdown_is_wanted(&chosen->breakdown)) return rbl_report_text(profile, &chosen->options, out);
    rbl_breakdown_text(&chosen->breakdown, profile, &chosen->options, out);
    return true;
}

static rbl_status print(const rbl_profile *profile, const report_settings *chosen, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open("-", &out, error);
    if (status != RBL_OK) return status;
    return rbl_out_finish(out, write_report(profile, chosen, out), error);
}

/* The allocations of a wall,alloc recording are a second profile, so its files are read again. A pipe cannot be. */
static rbl_status add_allocations(rbl_breakdown *breakdown, const rbl_profile *profile, char **operands,
                                  rbl_error *error) {
    struct stat info;
    if (breakdown->order.len == 0 || rbl_mode_counts_objects(profile->mode) || profile->filtered ||
        !rbl_profile_has_attribute(profile, "also", "alloc"))
        return RBL_OK;
    for (char **path = operands; *path; path++) {
        if (strcmp(*path, "-") == 0 || stat(*path, &info) != 0 || !(S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
            return RBL_OK;
    }
    rbl_input input = {.profile = {.has_chosen_mode = true, .chosen_mode = RBL_MODE_ALLOC}};
    rbl_status status = rbl_input_load(&input, &rbl_report_command, operands, "-", error);
    if (status == RBL_OK && !rbl_require_tree_add_allocations(&breakdown->tree, &input.profile))
        status = rbl_fail_memory(error);
    rbl_input_free(&input);
    return status == RBL_NO_MEMORY ? status : RBL_OK;
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    rbl_input input = {0};
    report_settings chosen = {.options.colour = rbl_wants_colour()};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &chosen}, rbl_input_options(&input)};
    rbl_status status = rbl_parse_options(&rbl_report_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = rbl_input_load(&input, &rbl_report_command, argv, "-", &error);
    if (status == RBL_OK && !chosen.json) input.profile = rbl_profile_by_bytes(&input.profile);
    if (status == RBL_OK) status = rbl_breakdown_find(&chosen.breakdown, &input.profile, &error);
    if (status == RBL_OK) status = add_allocations(&chosen.breakdown, &input.profile, argv, &error);
    if (status == RBL_OK) status = print(&input.profile, &chosen, &error);
    status = rbl_profile_check(&input.profile, status, &error);
    rbl_breakdown_free(&chosen.breakdown);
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
            "  --limit N            list up to N methods for a thread, or N rows (default 10)\n"
            "  --all-threads        list every thread, the idle ones too\n"
            "  --by KEY             a row for each gem, file or thread, or each value of a label such as route\n"
            "                       or example; 'require' gives the tree of loaded files\n"
            "  --callers METHOD     the lines that call a method, such as 'Cart#total'\n"
            "  --callees METHOD     what a method and its blocks call, from each line\n"
            "\n" RBL_FILTER_HELP,
    .run = run,
};
