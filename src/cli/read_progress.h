/* Shows on a terminal how much has been read, once reading has taken a second. */
#ifndef RBL_CLI_READ_PROGRESS_H
#define RBL_CLI_READ_PROGRESS_H

#include "profile/profile.h"

typedef struct {
    int64_t next; /* when to write the line again; INT64_MAX if stderr is no terminal */
    bool shown;
} rbl_read_progress;

/* `progress` must last until rbl_read_progress_end. */
void rbl_read_progress_begin(rbl_read_progress *progress, rbl_profile *profile);

/* Erases the line. */
void rbl_read_progress_end(rbl_read_progress *progress, rbl_profile *profile);

#endif
