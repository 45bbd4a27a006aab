/* Errors as return values: a status for the caller, and a message for a person. */
#ifndef RBL_BASE_ERROR_H
#define RBL_BASE_ERROR_H

#include "base/common.h"

typedef enum {
    RBL_OK,
    RBL_NO_MEMORY,
    RBL_IO,        /* the system refused to read or write */
    RBL_BAD_INPUT, /* a file is corrupt, foreign or past a limit */
    RBL_USAGE,     /* an option or argument is wrong */
    RBL_UNSUPPORTED,
} rbl_status;

enum { RBL_ERROR_MAX = 1024 };

/* Says what happened and what to do about it. */
typedef struct {
    char message[RBL_ERROR_MAX];
} rbl_error;

/* Fills `error`, which may be NULL, and returns `status`. */
rbl_status rbl_fail(rbl_error *error, rbl_status status, const char *format, ...) RBL_PRINTF(3);

rbl_status rbl_fail_memory(rbl_error *error);

/* Explains `code`, an errno value met while doing `verb` ("read", "write") to `path`, with a hint on what to do. */
rbl_status rbl_fail_io(rbl_error *error, const char *verb, const char *path, int code);

#endif
