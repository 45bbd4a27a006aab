/* A page cache of another process's memory, live or from a core, behind rbl_vm's `read`. A system call for each word
 * would be too slow, so whole pages are kept until rbl_memory_renew. */
#ifndef RBL_REMOTE_REMOTE_MEMORY_H
#define RBL_REMOTE_REMOTE_MEMORY_H

#include "vm/vm_memory.h"

enum { RBL_PAGE = 4096, RBL_CACHED_PAGES = 64, RBL_MAX_RANGES = 8 };

/* `len` bytes at `address` in the target, whose local copy is at `bytes`. */
typedef struct {
    rbl_addr address;
    void *bytes;
    size_t len;
} rbl_range;

/* Fills up to RBL_MAX_RANGES ranges, in order and as nearly at once as it can. False unless all were read. */
typedef bool rbl_gatherer(void *source, const rbl_range *ranges, size_t count);

/* Zero it, and set `gather` and `source`. */
typedef struct {
    rbl_gatherer *gather;
    void *source;
    const rbl_range *overlay;
    size_t overlay_count;
    bool touched; /* a page was read since the last renewal */
    bool missed;  /* a page could not be read since the last renewal */
    rbl_addr tags[RBL_CACHED_PAGES];
    uint8_t pages[RBL_CACHED_PAGES][RBL_PAGE];
} rbl_memory;

static inline bool rbl_memory_gather(const rbl_memory *memory, const rbl_range *ranges, size_t count) {
    return memory->gather(memory->source, ranges, count);
}

/* For rbl_vm's `read`. */
bool rbl_memory_read(void *memory, rbl_addr address, void *out, size_t len);

/* Drops the cached pages. Until the next call, reads within `overlay`, an earlier copy, are served from that copy. */
void rbl_memory_renew(rbl_memory *memory, const rbl_range *overlay, size_t count);

#endif
