/* Tells whether a source file is the one that was profiled. */
#ifndef RBL_PROFILE_SOURCE_FINGERPRINT_H
#define RBL_PROFILE_SOURCE_FINGERPRINT_H

#include "profile/tables.h"

/* A larger file is neither checksummed nor shown. */
enum { RBL_MAX_SOURCE_SIZE = 4 << 20 };

typedef struct {
    rbl_string_id file;
    int64_t size;
    int64_t digest; /* 0 if only the size is known */
} rbl_fingerprint;

/* A checksum of a source file, never 0. A BOM and CRLF line ends make no difference to it. */
int64_t rbl_digest(rbl_text source);

#endif
