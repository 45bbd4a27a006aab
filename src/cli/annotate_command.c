/* rblens annotate: the source of a method or a file, with what each line cost. */
#include "cli/input_files.h"
#include "report/annotated_source.h"

static const rbl_option OPTIONS[] = {{"source-map", 0, true, rbl_source_map_add, 0}};

/* Removes the last operand, and returns it in `subject`. */
static rbl_status take_subject(char **operands, const char **subject, rbl_error *error) {
    size_t count = 0;
    while (operands[count]) count++;
    if (count < 2 || !*operands[count - 1]) {
        return rbl_fail(error, RBL_USAGE,
                        "name a recording and a method or a source file, as in: rblens annotate job.rbl 'Cart#total'");
    }
    *subject = operands[count - 1];
    operands[count - 1] = NULL;
    return RBL_OK;
}

static rbl_status print(rbl_profile *profile, const char *subject, const rbl_source_map *map, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open("-", &out, error);
    if (status != RBL_OK) return status;
    profile->warnings.len = 0;
    status = rbl_annotate(profile, subject, map, rbl_wants_colour(), out, error);
    if (status != RBL_OK) rbl_out_abandon(out);
    if (status == RBL_OK) status = rbl_out_close(out, error);
    rbl_say_warnings(profile);
    return status;
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    rbl_input input = {0};
    rbl_source_map map = {0};
    const char *subject = NULL;
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &map}, rbl_input_options(&input)};
    rbl_status status = rbl_parse_options(&rbl_annotate_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = take_subject(argv, &subject, &error);
    if (status == RBL_OK) status = rbl_input_load(&input, &rbl_annotate_command, argv, "-", &error);
    if (status == RBL_OK) status = print(&input.profile, subject, &map, &error);
    status = rbl_profile_check(&input.profile, status, &error);
    RBL_VEC_FREE(&map);
    rbl_input_free(&input);
    return rbl_exit_status(status, &error);
}

const rbl_command rbl_annotate_command = {
    .name = "annotate",
    .summary = "show a method or a file, with what each line cost",
    .help = "Usage: rblens annotate FILE... METHOD [options]\n"
            "       rblens annotate FILE... SOURCE [options]\n"
            "\n"
            "Prints the source of a Ruby method and its blocks, or of a C function that --native recorded, with the\n"
            "cost of each line. METHOD is a name, such as 'Cart#total', or a part of just one. SOURCE is a file's\n"
            "path, or the end of just one, such as models/cart.rb.\n"
            "\n" RBL_SOURCE_MAP_HELP "\n" RBL_FILTER_HELP,
    .run = run,
};
