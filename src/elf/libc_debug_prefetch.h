/* Opens our own libc and decompresses its debug information ahead of time. That takes about 0.2 s, during which a
 * sampler would miss a program that had already started. */
#ifndef RBL_ELF_LIBC_DEBUG_PREFETCH_H
#define RBL_ELF_LIBC_DEBUG_PREFETCH_H

#include "elf/elf_file.h"

/* Zeroed at first. It must not move, and must outlive whoever takes the library. */
typedef struct {
    rbl_libdw lib;
    rbl_library *library; /* NULL if it could not be read, or has been taken */
} rbl_preload;

void rbl_preload_libc(rbl_preload *preload);

/* Returns the preloaded library in the place of `opened`, which it frees, if they are the same build. */
rbl_library *rbl_preload_exchange(rbl_preload *preload, rbl_library *opened);

#endif
