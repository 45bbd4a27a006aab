/* rblens export: a recording in another tool's format. */
#include "analysis/redaction.h"
#include "base/text.h"
#include "cli/input_files.h"
#include "cli/sudo_files.h"
#include "export/export.h"

#include <unistd.h>

typedef struct {
    rbl_export_options options;
    const rbl_format *format;
    const char *output;
    rbl_source_map sources;
    const rbl_profile *profile;
} export_settings;

static rbl_status set_format(void *target, const char *value, rbl_error *error) {
    export_settings *chosen = target;
    chosen->format = rbl_format_named(value, error);
    return chosen->format ? RBL_OK : RBL_USAGE;
}

static rbl_status set_output(void *target, const char *value, rbl_error *error) {
    if (!*value) return rbl_fail(error, RBL_USAGE, "the output's path is empty. Name a file, or '-' for stdout.");
    ((export_settings *)target)->output = value;
    return RBL_OK;
}

static rbl_status set_source(void *target, const char *value, rbl_error *error) {
    export_settings *chosen = target;
    chosen->options.sources = &chosen->sources;
    return value ? rbl_source_map_add(&chosen->sources, value, error) : RBL_OK;
}

static const rbl_option OPTIONS[] = {
    {"source", 0, false, set_source, 0},
    {"source-map", 0, true, set_source, 0},
    {"format", 'f', true, set_format, 0},
    {"output", 'o', true, set_output, 0},
    {"all-threads", 0, false, rbl_set_flag, offsetof(export_settings, options.all_threads)},
};

static rbl_status choose_format(export_settings *chosen, rbl_error *error) {
    bool to_stdout = strcmp(chosen->output, "-") == 0;
    if (!chosen->format && to_stdout) {
        return rbl_fail(error, RBL_USAGE,
                        "no format is chosen. Add --format, or -o with a format's extension; 'rblens export --help' "
                        "lists them.");
    }
    if (!chosen->format) chosen->format = rbl_format_for_path(chosen->output, error);
    if (!chosen->format) return RBL_USAGE;
    if (chosen->options.sources && strcmp(chosen->format->name, "html") != 0) {
        return rbl_fail(error, RBL_USAGE, "only the html format holds source. Choose that, or leave the option out.");
    }
    bool binary = chosen->format->gzip || chosen->format->binary;
    if (binary && to_stdout && isatty(STDOUT_FILENO)) {
        return rbl_fail(error, RBL_USAGE, "%s is binary, and stdout is a terminal. Add -o profile%s, or redirect it.",
                        chosen->format->name, chosen->format->extension);
    }
    return RBL_OK;
}

static rbl_status write_export(const void *context, const char *path, rbl_error *error) {
    const export_settings *chosen = context;
    return rbl_export(chosen->profile, chosen->format, &chosen->options, path, error);
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    rbl_input input = {0};
    export_settings chosen = {.output = "-", .profile = &input.profile};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &chosen}, rbl_input_options(&input)};
    rbl_status status = rbl_parse_options(&rbl_export_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = choose_format(&chosen, &error);
    input.needs_timeline = status == RBL_OK && chosen.format->timeline;
    if (status == RBL_OK) status = rbl_input_load(&input, &rbl_export_command, argv, chosen.output, &error);
    if (status == RBL_OK && !rbl_profile_redact(&input.profile)) status = rbl_fail_memory(&error);
    if (status == RBL_OK) status = rbl_sudo_write(chosen.output, write_export, &chosen, &error);
    RBL_VEC_FREE(&chosen.sources);
    rbl_input_free(&input);
    return rbl_exit_status(status, &error);
}

const rbl_command rbl_export_command = {
    .name = "export",
    .summary = "convert a recording to another tool's format",
    .help = "Usage: rblens export FILE... --format F [-o OUT] [options]\n"
            "\n"
            "Converts recordings. Several files, or the .rbl files of a directory, are merged. '-' is stdin.\n"
            "\n"
            "  -f, --format F       without it, OUT's extension chooses:\n"
            "                         firefox    .json.gz            flamegraph .svg\n"
            "                         pprof      .pb.gz              callgrind  .callgrind\n"
            "                         speedscope .speedscope.json    cpuprofile .cpuprofile\n"
            "                         collapsed  .collapsed          graphviz   .dot\n"
            "                         html       .html               stackprof  .dump\n"
            "                         markdown   .md\n"
            "  -o, --output OUT     default stdout\n"
            "  --all-threads        unfold the threads that were idle throughout\n"
            "  --source             put the source files into the html\n" RBL_SOURCE_MAP_HELP "\n" RBL_FILTER_HELP,
    .run = run,
};
