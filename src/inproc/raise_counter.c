#include "inproc/raise_counter.h"

#include "inproc/alloc_sampler.h"
#include "inproc/heap_access.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/stack_overflow_check.h"
#include "inproc/thread_discovery.h"
#include "record/synthetic_frames.h"

#include <errno.h>

/* As a chunk's row count passes each limit in turn, new raises lose their request, callers, labels, and whole stack. */
enum { REQUEST_ROWS = 512, WHOLE_ROWS = 1024, LABELLED_ROWS = 4096, PLACED_ROWS = 8192 };

/* Even under --max-overhead, this many raises a second are counted exactly. */
enum { EXACT_RAISES = 1000 };

enum { TIMED_ONE_IN = 16 };

/* Guarded by the main Ractor's GVL. */
static struct {
    bool installed;
    int64_t gap, skipped; /* the next raise to be recorded stands for `gap` of them */
    int64_t second, in_second;
    uint64_t recorded;
} counter;

#define EACH_COUNTING(recording)                                                                                       \
    for (rbl_recording * (recording) = rbl_engine.recordings; (recording); (recording) = (recording)->next)            \
        if ((recording)->running && (recording)->counts_raises)

/* Where a limit on the overhead has lengthened the interval, raises are sampled in the same proportion. The gaps are
 * random, so that a periodic program cannot bias them. */
static int64_t next_gap(int64_t now) {
    if (now / RBL_SECOND != counter.second) counter.in_second = 0;
    counter.second = now / RBL_SECOND;
    if (++counter.in_second < EXACT_RAISES) return 1;
    int64_t mean = INT32_MAX;
    EACH_COUNTING(recording) mean = rbl_min(mean, recording->interval / recording->overhead.shortest);
    return mean > 1 && mean < INT32_MAX ? 1 + (int64_t)(rbl_mix(rbl_mix((uint64_t)now)) % (uint64_t)(2 * mean - 1)) : 1;
}

/* Before Ruby 3.2 a short thread may end before the worker has seen it, or its name. */
static void announce(rbl_inproc_thread *thread) {
    rbl_buf name = {0};
    rbl_thread_read_name(thread, &name);
    rbl_drain_rename(thread, rbl_buf_text(&name));
    rbl_buf_free(&name);
}

static void record(rbl_inproc_thread *thread, VALUE exception, int64_t now) {
    size_t rows = 0;
    bool wanted = false;
    if (thread->labels_sent != thread->drained.labels_read) rbl_drain();
    if (!thread->drained.announced) announce(thread);
    EACH_COUNTING(recording) {
        if (!rbl_recorder_thread_id(recording->recorder, thread->slot)) continue;
        rows = (size_t)rbl_max((int64_t)rows, (int64_t)rbl_recorder_raise_rows(recording->recorder));
        wanted = true;
    }
    rbl_alloc_site site;
    bool leaf_only = rows >= WHOLE_ROWS || rbl_drain_tables_are_full();
    if (!wanted || !rbl_heap_open() || !rbl_heap_describe(thread, exception, leaf_only, &site)) return;
    rbl_raise raised = {.start = now,
                        .end = now,
                        .count = counter.skipped,
                        .class_name = site.class_name,
                        .stack = rows < PLACED_ROWS ? site.stack : rbl_push_lost(&rbl_engine.tables, 0),
                        .labels = rows < LABELLED_ROWS ? site.labels : 0,
                        .request = rows < REQUEST_ROWS ? site.request : 0};
    EACH_COUNTING(recording) rbl_recorder_raise(recording->recorder, thread->slot, raised);
}

/* A stack overflow in here would leave the `drain` lock held, so a raise at the very end of the stack is not counted.
 */
static void on_raise(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    if (!rbl_engine.active || rbl_engine.paused || !rbl_stack_has_room() || ++counter.skipped < counter.gap) return;
    int saved_errno = errno;
    rbl_inproc_thread *thread = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    int64_t now = rbl_now();
    if (thread) record(thread, rb_tracearg_raised_exception(event), now);
    counter.gap = next_gap(now);
    counter.skipped = 0;
    pthread_mutex_unlock(&rbl_engine.drain);
    if (++counter.recorded % TIMED_ONE_IN == 0) rbl_add_cost((rbl_now() - now) * TIMED_ONE_IN);
    errno = saved_errno;
}

#define HOOK ((rb_event_hook_func_t)(void (*)(void))on_raise)

/* Ruby 3.1 throws YJIT's code away at any change of hooks. Later Rubies do that only for events in instructions. */
static bool invalidates_jit(void) {
    if (RBL_RUBY != 301) return false;
    VALUE description = rb_const_get(rb_cObject, rb_intern("RUBY_DESCRIPTION"));
    return RB_TYPE_P(description, T_STRING) &&
           memmem(RSTRING_PTR(description), (size_t)RSTRING_LEN(description), "+YJIT", 5);
}

/* Before Ruby 4.0 a change of one Ractor's hooks turns off the TracePoints of the others, and from 4.0 it stops them
 * all for a moment. */
static bool may_change_hooks(void) {
    return rbl_engine.vm.layout && !invalidates_jit() && !rbl_allocations_other_ractors();
}

bool rbl_raises_install(void) {
    counter.gap = counter.skipped = 0;
    if (counter.installed || !may_change_hooks()) return counter.installed;
    rb_add_event_hook2(HOOK, RUBY_EVENT_RAISE, Qnil, RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    return counter.installed = true;
}

void rbl_raises_remove(void) {
    if (!counter.installed || !may_change_hooks()) return;
    rb_remove_event_hook(HOOK);
    counter.installed = false;
}
