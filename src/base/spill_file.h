/* Bytes that are appended once and read back. The first stay in memory, and the rest go to an unlinked file in TMPDIR;
 * if that cannot be made or written, they stay in memory too. Not signal-safe. */
#ifndef RBL_BASE_SPILL_FILE_H
#define RBL_BASE_SPILL_FILE_H

#include "base/byte_buffer.h"

/* Set `memory`, and zero the rest. Its holder frees it with rbl_spill_file_free. */
typedef struct {
    size_t memory; /* how many bytes to keep before a file is made */
    rbl_buf bytes;
    uint64_t written;
    int fd;
    bool has_file, unwritable;
} rbl_spill_file;

/* `offset` gets a number by which to read the bytes. False when memory runs out. */
bool rbl_spill_file_append(rbl_spill_file *file, rbl_text bytes, uint64_t *offset);

/* The bytes at `offset`, valid until the next append; or NULL if they are in the file. */
const uint8_t *rbl_spill_file_in_memory(const rbl_spill_file *file, uint64_t offset);

/* Reads bytes that are in the file. */
bool rbl_spill_file_read(const rbl_spill_file *file, uint64_t offset, void *bytes, size_t len);

void rbl_spill_file_free(rbl_spill_file *file);

#endif
