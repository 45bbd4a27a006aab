/* Reads /proc/PID/maps. */
#ifndef RBL_ELF_PROC_MAPS_H
#define RBL_ELF_PROC_MAPS_H

#include "base/byte_buffer.h"

typedef struct {
    uint64_t start, end, offset;
    bool writable, executable;
    char *path; /* within the text: "", "[vdso]", or a file's, perhaps with " (deleted)" */
} rbl_maps_line;

/* This process's are opened by their full path, since only there does qemu-user show the emulated program's. */
enum { RBL_OWN_MAPS = -2 };

/* Appends the text, and a NUL. `directory` is the process's, in /proc, or RBL_OWN_MAPS. */
bool rbl_maps_read(int directory, rbl_buf *text);

/* Takes the next line from `*text`, which ends in a NUL and is written to. False at its end. */
bool rbl_maps_next(char **text, rbl_maps_line *out);

/* The most bytes in a row that a JIT is taken to make writable while it compiles. */
enum { RBL_JIT_WINDOW = 1 << 16 };

/* Finds the largest run of anonymous mappings that has executable pages. It may include small neighbours that hold
 * data. `text` is as for rbl_maps_next. */
bool rbl_maps_find_jit(char *text, uint64_t *start, uint64_t *end);

#endif
