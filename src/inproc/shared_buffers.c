#include "inproc/shared_buffers.h"

#include "inproc/heap_access.h"

/* The `site` of an entry of `taken`. A first owner that lives may get a buffer again, and then the root's is a second
 * one, so its entry lasts only until the next update. */
enum { OWNER_LIVES, OWNER_FREED };

enum { LEAST_SLOT = 5 * sizeof(VALUE) };

/* The root may have been freed, so it is not read. */
static void note_root(rbl_retained *retained, VALUE owner, uint32_t state) {
    const rbl_container *container = rbl_containers_find(&retained->containers, owner);
    VALUE root = container && container->older ? rbl_heap_shared_root(owner) : 0;
    if (!root || !rbl_live_objects_find(&retained->live, root)) return;
    const rbl_live_object *known = rbl_live_objects_find(&retained->taken, root);
    if (known && ((int64_t)known->bytes > container->first_bytes || known->site > state)) return;
    (void)rbl_live_objects_put(
        &retained->taken, (rbl_live_object){.address = root, .site = state, .bytes = (uint64_t)container->first_bytes});
}

void rbl_shared_buffers_update(rbl_retained *retained) {
    for (size_t i = 0; i < retained->taken.cap; i++) {
        if (retained->taken.slots[i].site == OWNER_LIVES) retained->taken.slots[i].bytes = 0;
    }
    const rbl_live_objects *index = &retained->containers.index;
    for (size_t i = 0; i < index->cap; i++) {
        if (index->slots[i].address) note_root(retained, index->slots[i].address, OWNER_LIVES);
    }
}

void rbl_shared_buffers_on_free(rbl_retained *retained, VALUE object) {
    note_root(retained, object, OWNER_FREED);
}

int64_t rbl_shared_buffers_size(const rbl_retained *retained, VALUE object) {
    const rbl_live_object *taken = rbl_live_objects_find(&retained->taken, object);
    int64_t bytes = rbl_heap_size(object);
    return taken ? rbl_max(bytes - (int64_t)taken->bytes, LEAST_SLOT) : bytes;
}
