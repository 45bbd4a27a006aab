#include "cli/input_files.h"

#include "base/text.h"
#include "cli/input_reader.h"
#include "cli/input_times.h"
#include "cli/read_progress.h"
#include "profile/folding.h"
#include "profile/mode_choice.h"

#include <assert.h>
#include <unistd.h>

static_assert(offsetof(rbl_input, filter) == 0, "the filters' options take the input for its filter");

static rbl_status set_mode(void *input, const char *value, rbl_error *error) {
    return rbl_profile_choose_mode(&((rbl_input *)input)->profile, value, error);
}

static const rbl_option OPTIONS[] = {
    {"thread", 0, true, rbl_filter_thread, 0},   {"state", 0, true, rbl_filter_state, 0},
    {"label", 0, true, rbl_filter_label, 0},     {"from", 0, true, rbl_filter_from, 0},
    {"to", 0, true, rbl_filter_to, 0},           {"focus", 0, true, rbl_filter_focus, 0},
    {"ignore", 0, true, rbl_filter_ignore, 0},   {"app-only", 0, false, rbl_set_flag, offsetof(rbl_filter, app_only)},
    {"slowest", 0, true, rbl_filter_slowest, 0}, {"mode", 0, true, set_mode, 0},
};

rbl_option_group rbl_input_options(rbl_input *input) {
    return (rbl_option_group){OPTIONS, RBL_COUNT(OPTIONS), input};
}

/* The variable lets tests fold a small recording, or with 0 not fold a large one. */
static size_t fold_above(void) {
    const char *chosen = getenv("RBLENS_FOLD_ABOVE");
    return chosen ? (size_t)rbl_text_count(rbl_text_of(chosen), INT32_MAX) : RBL_FOLD_ABOVE;
}

rbl_status rbl_input_load(rbl_input *input, const rbl_command *command, char **operands, const char *output,
                          rbl_error *error) {
    if (!*operands) {
        return rbl_fail(error, RBL_USAGE, "no recording is named. Give a .rbl file; see 'rblens %s --help'.",
                        command->name);
    }
    rbl_profile *profile = &input->profile;
    profile->fold_above = input->needs_timeline ? 0 : fold_above();
    rbl_read_progress progress;
    rbl_read_progress_begin(&progress, profile);
    rbl_input_list files = {0};
    rbl_status status = rbl_input_list_find(&files, operands, output, profile, error);
    if (status == RBL_OK && !rbl_input_times_narrow(&input->filter, &files, &profile->reading))
        status = rbl_fail_memory(error);
    if (status == RBL_OK && files.len == 0)
        status = rbl_fail(error, RBL_BAD_INPUT, "the recordings in %s were deleted meanwhile. Try again.", *operands);
    size_t cores = (size_t)rbl_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    if (status == RBL_OK) status = rbl_input_read(&files, cores, profile, &input->file_of, error);
    rbl_input_list_free(&files);
    if (status == RBL_OK && profile->processes.len == 0) status = RBL_BAD_INPUT; /* `error`: the last skipped file's */
    if (status == RBL_OK) status = rbl_profile_apply_mode(profile, error);
    if (status == RBL_OK && !rbl_profile_finish(profile)) status = rbl_fail_memory(error);
    if (status == RBL_OK) status = rbl_filter_apply(&input->filter, profile, error);
    rbl_read_progress_end(&progress, profile);
    if (status == RBL_OK) rbl_say_warnings(profile);
    return status;
}

void rbl_input_free(rbl_input *input) {
    rbl_filter_free(&input->filter);
    rbl_profile_free(&input->profile);
    RBL_VEC_FREE(&input->file_of);
}
