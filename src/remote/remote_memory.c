#include "remote/remote_memory.h"

/* A tag is a page's address, with one of these flags in its low bits. */
enum { PRESENT = 1, ABSENT = 2 };

static const uint8_t *page_at(rbl_memory *memory, rbl_addr page) {
    size_t slot = rbl_mix(page / RBL_PAGE) % RBL_CACHED_PAGES;
    rbl_addr *tag = &memory->tags[slot];
    if (*tag != (page | PRESENT) && *tag != (page | ABSENT)) {
        memory->touched = true;
        rbl_range range = {page, memory->pages[slot], RBL_PAGE};
        *tag = page | (rbl_memory_gather(memory, &range, 1) ? PRESENT : ABSENT);
        memory->missed |= *tag & ABSENT;
    }
    return *tag & PRESENT ? memory->pages[slot] : NULL;
}

/* Nearly every read is of one word, and a memcpy of constant size is inlined. */
static void copy(void *to, const void *from, size_t len) {
    if (len == RBL_WORD) {
        memcpy(to, from, RBL_WORD);
    } else {
        memcpy(to, from, len);
    }
}

bool rbl_memory_read(void *source, rbl_addr address, void *out, size_t len) {
    rbl_memory *memory = source;
    /* The overlay is searched backwards, since the stacks are its last ranges and are read most. */
    for (size_t i = memory->overlay_count; i-- > 0;) {
        const rbl_range *range = &memory->overlay[i];
        rbl_addr offset = address - range->address;
        if (offset >= range->len || len > range->len - offset) continue;
        copy(out, (const uint8_t *)range->bytes + offset, len);
        return true;
    }
    if (address + len < address) return false;
    for (size_t done = 0, part = 0; done < len; done += part) {
        size_t offset = (address + done) % RBL_PAGE;
        const uint8_t *page = page_at(memory, address + done - offset);
        if (!page) return false;
        part = len - done < RBL_PAGE - offset ? len - done : RBL_PAGE - offset;
        copy((uint8_t *)out + done, page + offset, part);
    }
    return true;
}

void rbl_memory_renew(rbl_memory *memory, const rbl_range *overlay, size_t count) {
    if (memory->touched) memset(memory->tags, 0, sizeof memory->tags);
    memory->touched = memory->missed = false;
    memory->overlay = overlay;
    memory->overlay_count = count;
}
