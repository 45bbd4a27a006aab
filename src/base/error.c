#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

rbl_status rbl_fail(rbl_error *error, rbl_status status, const char *format, ...) {
    if (!error) return status;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return status;
}

rbl_status rbl_fail_memory(rbl_error *error) {
    return rbl_fail(error, RBL_NO_MEMORY, "out of memory. Free some, or work on a shorter recording.");
}

static const char *hint_for(int code) {
    switch (code) {
    case ENOENT:
    case ENOTDIR: return "Check the path, and that its directory exists.";
    case EACCES:
    case EPERM:
    case EROFS: return "Check its permissions, or choose another path.";
    case EISDIR: return "Name a file, not a directory.";
    case ENOSPC:
    case EDQUOT: return "Free some space, or choose another disk.";
    case EFBIG: return "Raise the file size limit (ulimit -f).";
    case EMFILE:
    case ENFILE: return "Raise the limit on open files (ulimit -n).";
    default: return "Check the path, or choose another.";
    }
}

rbl_status rbl_fail_io(rbl_error *error, const char *verb, const char *path, int code) {
    return rbl_fail(error, RBL_IO, "cannot %s %s: %s. %s", verb, path, strerror(code), hint_for(code));
}
