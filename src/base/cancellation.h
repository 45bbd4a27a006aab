/* Lets one thread cancel another's export. Long loops poll rbl_cancelled and end early, and the thread's output streams
 * fail, so no partial output is kept. Not signal-safe. */
#ifndef RBL_BASE_CANCELLATION_H
#define RBL_BASE_CANCELLATION_H

#include "base/common.h"

#include <limits.h>
#include <stdatomic.h>

/* Zeroed at first. Any thread may set `requested`. */
typedef struct {
    atomic_bool requested;
    atomic_bool has_temp_file; /* `temp_path` does not change once this is set */
    char temp_path[PATH_MAX];  /* the unfinished output file */
} rbl_cancel;

/* Makes the calling thread's work cancellable. `cancel` must outlive that work. */
void rbl_cancel_bind(rbl_cancel *cancel);

/* These are about the calling thread. */
bool rbl_cancellable(void);
bool rbl_cancelled(void);
void rbl_cancel_set_temp_file(const char *path);

/* The cancelling thread calls this, since the process may exit before the cancelled thread has removed the file. */
void rbl_cancel_remove_temp_file(const rbl_cancel *cancel);

#endif
