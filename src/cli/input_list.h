/* The files that a reading command's operands name, each once. */
#ifndef RBL_CLI_INPUT_LIST_H
#define RBL_CLI_INPUT_LIST_H

#include "profile/profile.h"

typedef struct {
    char *path;
    int64_t size;     /* -1 unless it is a regular file with a name */
    int64_t modified; /* UTC seconds */
    bool in_directory;
} rbl_input_file;

/* Zeroed at first; its holder frees it with rbl_input_list_free. */
typedef RBL_VEC(rbl_input_file) rbl_input_list;

/* Warnings go to `profile`. It refuses an input that is also `output`. */
rbl_status rbl_input_list_find(rbl_input_list *list, char **operands, const char *output, rbl_profile *profile,
                               rbl_error *error);

/* Whether its name is that of a store's segment, which gives `start`. */
bool rbl_input_file_is_segment(const rbl_input_file *file, int64_t *start);

/* Whether it is a segment that its store has deleted since it was listed. */
bool rbl_input_file_was_pruned(const rbl_input_file *file);

void rbl_input_list_free(rbl_input_list *list);

#endif
