/* What the reading commands share: loading and merging their operands, and the options that filter them. */
#ifndef RBL_CLI_INPUT_FILES_H
#define RBL_CLI_INPUT_FILES_H

#include "analysis/filter.h"
#include "cli/cli.h"

#define RBL_FILTER_HELP                                                                                                \
    "Filters:\n"                                                                                                       \
    "  --mode MODE          alloc, of a wall,alloc recording; or cpu, of any wall one\n"                               \
    "  --thread NAME|TID    keep this thread; repeats\n"                                                               \
    "  --state STATE        keep running, native, waiting, idle or gc; repeats\n"                                      \
    "  --label KEY=VALUE    keep samples with this label; repeats\n"                                                   \
    "  --from TIME          2s after the start, -10m before the end, HH:MM[:SS], or ISO 8601\n"                        \
    "  --to TIME\n"                                                                                                    \
    "  --focus REGEX        keep samples that have a frame whose name matches\n"                                       \
    "  --ignore REGEX       drop them\n"                                                                               \
    "  --slowest 5%|N       keep the slowest requests or jobs\n"                                                       \
    "  --app-only           show the app's frames, and one frame for each stretch in a gem\n"

#define RBL_SOURCE_MAP_HELP "  --source-map FROM=TO read source that was under FROM from TO; repeats\n"

/* Zeroed at first; its holder frees it with rbl_input_free. */
typedef struct {
    rbl_filter filter;
    rbl_profile profile;
    rbl_ids file_of;     /* for each process, the number of the file that it was read from */
    bool needs_timeline; /* every sample has to be in memory */
} rbl_input;

rbl_option_group rbl_input_options(rbl_input *input);

/* Reads `operands` (files, directories of .rbl files, or "-") into one finished, filtered profile, and prints its
 * warnings. It refuses an input that is also `output`, the path that the command will write ("-" for stdout). */
rbl_status rbl_input_load(rbl_input *input, const rbl_command *command, char **operands, const char *output,
                          rbl_error *error);

void rbl_input_free(rbl_input *input);

#endif
