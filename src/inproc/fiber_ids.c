#include "inproc/fiber_ids.h"

#include "base/fault_guard.h"
#include "base/hash_map.h"
#include "inproc/engine_state.h"

/* Past this many living fibers all are numbered anew. */
enum { MAX_FIBERS = 1 << 16 };

typedef struct {
    rbl_vm_fiber fiber;
    uint32_t id;
} numbered_fiber;

static struct {
    RBL_VEC(numbered_fiber) entries;
    rbl_map by_context; /* to an index + 1 */
    uint32_t last_id;
} fibers;

static void reindex(void) {
    rbl_map_free(&fibers.by_context);
    for (size_t i = 0; i < fibers.entries.len; i++)
        rbl_map_put(&fibers.by_context, fibers.entries.items[i].fiber.ec, (uint32_t)i + 1);
}

uint32_t rbl_fiber_ids_get(rbl_vm_fiber fiber) {
    if (!fiber.ec) return 0;
    uint32_t found = rbl_map_get(&fibers.by_context, fiber.ec);
    if (found) {
        numbered_fiber *known = &fibers.entries.items[found - 1];
        if (known->fiber.root != fiber.root) *known = (numbered_fiber){fiber, ++fibers.last_id};
        return known->id;
    }
    if (fibers.entries.len == MAX_FIBERS) {
        fibers.entries.len = 0;
        reindex();
    }
    numbered_fiber added = {fiber, ++fibers.last_id};
    if (RBL_VEC_PUSH(&fibers.entries, added)) rbl_map_put(&fibers.by_context, fiber.ec, (uint32_t)fibers.entries.len);
    return added.id;
}

uint32_t rbl_fiber_ids_find(rbl_vm_fiber fiber) {
    uint32_t found = rbl_map_get(&fibers.by_context, fiber.ec);
    return found && fibers.entries.items[found - 1].fiber.root == fiber.root ? fibers.entries.items[found - 1].id : 0;
}

/* The last sweep may have freed the context. A stale word can only keep a fiber's number in use, so this read is exempt
 * from ASan. */
__attribute__((no_sanitize("address"))) static rbl_addr word_of_context(rbl_addr ec, int32_t offset) {
    return *(const volatile rbl_addr *)rbl_pointer(ec + (rbl_addr)offset);
}

/* A fiber gives up its stack as it ends, or as it is freed. */
static bool has_its_stack(void *argument) {
    const rbl_vm_fiber *fiber = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_addr base = word_of_context(fiber->ec, vm->layout->ec_stack);
    rbl_addr end = base + word_of_context(fiber->ec, vm->layout->ec_stack_words) * RBL_WORD;
    return base && end - (rbl_addr)vm->layout->cfp_size == fiber->root;
}

void rbl_fiber_ids_forget_ended(void) {
    size_t kept = 0;
    for (size_t i = 0; i < fibers.entries.len; i++) {
        if (rbl_guarded(has_its_stack, &fibers.entries.items[i].fiber))
            fibers.entries.items[kept++] = fibers.entries.items[i];
    }
    if (kept == fibers.entries.len) return;
    fibers.entries.len = kept;
    reindex();
}

void rbl_fiber_ids_reset(bool abandon) {
    if (!abandon) {
        RBL_VEC_FREE(&fibers.entries);
        rbl_map_free(&fibers.by_context);
    }
    memset(&fibers, 0, sizeof fibers);
}
