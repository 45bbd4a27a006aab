/* Unpacks gzip, and refuses a decompression bomb early. */
#ifndef RBL_IMPORT_GUNZIP_H
#define RBL_IMPORT_GUNZIP_H

#include "base/byte_buffer.h"
#include "base/error.h"

enum { RBL_MAX_IMPORT_SIZE = 1 << 30 };

/* Appends to `out`, which the caller frees. */
rbl_status rbl_gunzip(rbl_text packed, rbl_buf *out, const char *name, rbl_error *error);

#endif
