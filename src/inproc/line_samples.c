#include "inproc/line_samples.h"

#include "record/line_shares.h"

enum { SLOTS = 1 << 11 };

/* The longest gap between the kernel's ticks, and so between line samples. */
#define RECENT (10 * RBL_MS)

/* Keyed by a stack whose leaf has no line. Direct-mapped. */
static struct {
    rbl_stack_id bare;
    uint32_t generation;
    rbl_line_shares shares;
} seen[SLOTS];

static rbl_line_shares *shares_of(rbl_stack_id bare) {
    size_t slot = bare % SLOTS;
    return seen[slot].bare == bare && seen[slot].generation == rbl_engine.generation ? &seen[slot].shares : NULL;
}

void rbl_line_samples_note(rbl_inproc_thread *thread, rbl_stack_id stack, uint32_t fiber) {
    rbl_tables *tables = &rbl_engine.tables;
    if (!stack || !rbl_function_at(tables, rbl_stack_function(tables, stack))->file) return;
    rbl_frame leaf = {.function = rbl_stack_function(tables, stack)};
    rbl_stack_id bare = rbl_intern_stack(tables, rbl_stack_at(tables, stack)->parent, rbl_intern_frame(tables, leaf));
    bool is_new = !shares_of(bare);
    if (is_new) {
        seen[bare % SLOTS].bare = bare;
        seen[bare % SLOTS].generation = rbl_engine.generation;
        seen[bare % SLOTS].shares = (rbl_line_shares){0};
    }
    rbl_line_shares_sample(&seen[bare % SLOTS].shares, stack);
    thread->drained.line_sample = (rbl_line_sample){.stack = stack, .fiber = fiber, .is_fresh = true, .is_new = is_new};
}

/* Where stacks seldom repeat, a tick whose stack has no line samples takes the last line sample's stack, if that stack
 * was new too: substituting a known stack would inflate its time. A line sample taken since the thread's last slice is
 * as valid as the tick's own stack; an older one must be in the same function. Native frames belong to the tick's
 * stack, so with them only the line may change. */
rbl_stack_id rbl_line_samples_complete(const rbl_inproc_thread *thread, rbl_stack_id stack, uint32_t fiber) {
    const rbl_tables *tables = &rbl_engine.tables;
    const rbl_frame *leaf = stack ? rbl_frame_at(tables, rbl_stack_at(tables, stack)->frame) : NULL;
    if (!leaf || leaf->line || !rbl_function_at(tables, leaf->function)->file) return stack;
    if (shares_of(stack)) return rbl_line_shares_next(shares_of(stack));
    const rbl_line_sample *last = &thread->drained.line_sample;
    if (!last->stack || !last->is_new || last->fiber != fiber || rbl_engine.native) return stack;
    bool alike = last->cpu_since < RECENT && rbl_stack_function(tables, last->stack) == leaf->function;
    return last->is_fresh || alike ? last->stack : stack;
}

void rbl_line_samples_charge(rbl_inproc_thread *thread, const rbl_slice *slice) {
    rbl_line_sample *last = &thread->drained.line_sample;
    last->is_fresh = false;
    last->cpu_since += slice->cpu;
    if (slice->gvl_state != RBL_GVL_HELD) last->stack = 0;
    rbl_line_shares *shares = thread->drained.bare ? shares_of(thread->drained.bare) : NULL;
    if (!shares || !rbl_engine.recordings) return;
    int64_t weight = rbl_engine.recordings->mode == RBL_MODE_CPU ? slice->cpu : slice->end - slice->start;
    rbl_line_shares_charge(shares, slice->stack, (float)weight / (float)rbl_engine.interval);
}
