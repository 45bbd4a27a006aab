/* Reads a list of files into one profile, on several threads if there are many. */
#ifndef RBL_CLI_INPUT_READER_H
#define RBL_CLI_INPUT_READER_H

#include "cli/input_list.h"

/* The result does not depend on the number of `cores`. `file_of` gets, for each process, the number of its file. A file
 * in a directory that holds nothing readable gives only a warning, and leaves its message in `error`. */
rbl_status rbl_input_read(const rbl_input_list *list, size_t cores, rbl_profile *profile, rbl_ids *file_of,
                          rbl_error *error);

#endif
