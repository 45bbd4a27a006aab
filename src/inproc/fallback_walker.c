#include "inproc/fallback_walker.h"

#include "base/hash_map.h"
#include "inproc/cpu_time.h"
#include "inproc/postponed_job.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/time_accounting.h"

/* rb_profile_frames fills from the leaf, so the buffer must hold the whole stack for the root to be included. */
enum { FIRST_ROOM = 256, MAX_ROOM = 1 << 20, HIDDEN = 1 << 30 };

#define KEEP_NAMES (500 * RBL_MS)
#define SCAN_PERIOD (100 * RBL_MS)

static struct {
    /* Under the `drain` lock. */
    rbl_map functions; /* by frame */
    uint32_t generation;
    int64_t remembered_since;

    _Atomic int64_t scanned;
    _Atomic int64_t asked, asked_until; /* without hooks: the ticks for which the job has yet to run */
    _Atomic int64_t gc_time;
} api;

typedef struct {
    VALUE *frames;
    int *lines;
    int count;
} backtrace;

static int fill(const rbl_inproc_thread *thread, backtrace *trace, int room) {
#if RBL_RUBY >= 303
    return rb_profile_thread_frames(thread->object, 0, room, trace->frames, trace->lines);
#else
    (void)thread;
    return rb_profile_frames(0, room, trace->frames, trace->lines);
#endif
}

static bool take_backtrace(const rbl_inproc_thread *thread, backtrace *trace) {
    for (int room = FIRST_ROOM; room <= MAX_ROOM; room *= 8) {
        free(trace->frames);
        trace->frames = malloc((size_t)room * (sizeof(VALUE) + sizeof(int)));
        if (!trace->frames) return false;
        trace->lines = (int *)(void *)(trace->frames + room);
        trace->count = fill(thread, trace, room);
        if (trace->count < room) return true;
    }
    return false;
}

static rbl_text text_of(VALUE string) {
    if (!RB_TYPE_P(string, T_STRING)) return (rbl_text){"", 0};
    return (rbl_text){RSTRING_PTR(string), (size_t)RSTRING_LEN(string)};
}

/* Releases the `drain` lock while Ruby allocates the name. Returns 0 if objects moved or the tables were replaced
 * meanwhile. */
static uint32_t name_function(VALUE frame) {
    uint32_t moves = rbl_engine.moves;
    uint32_t generation = rbl_engine.generation;
    pthread_mutex_unlock(&rbl_engine.drain);
    VALUE label = rb_profile_frame_full_label(frame);
    bool anonymous = text_of(label).len > 0 && memchr(RSTRING_PTR(label), '<', text_of(label).len) &&
                     strstr(RSTRING_PTR(label), "#<");
    if (anonymous) label = rb_profile_frame_method_name(frame);
    VALUE path = rb_profile_frame_path(frame);
    VALUE line = rb_profile_frame_first_lineno(frame);
    pthread_mutex_lock(&rbl_engine.drain);
    if (moves != rbl_engine.moves || generation != rbl_engine.generation || !rbl_engine.active) return 0;

    rbl_tables *tables = &rbl_engine.tables;
    rbl_function function = {.name = rbl_intern_string(tables, text_of(label)),
                             .file = rbl_intern_string(tables, text_of(path)),
                             .line = FIXNUM_P(line) ? (int32_t)FIX2LONG(line) : 0,
                             .kind = NIL_P(path) ? RBL_KIND_CFUNC : RBL_KIND_RUBY};
    uint32_t value = rbl_is_own_frame(text_of(label), text_of(path)) ? HIDDEN : rbl_intern_function(tables, function);
    RB_GC_GUARD(label);
    RB_GC_GUARD(path);
    if (api.functions.len == 0) api.remembered_since = rbl_now();
    if (value) rbl_map_put(&api.functions, frame, value);
    return value;
}

static bool intern_backtrace(const backtrace *trace, rbl_stack_id *stack) {
    rbl_tables *tables = &rbl_engine.tables;
    if (api.generation != rbl_engine.generation) rbl_map_free(&api.functions);
    api.generation = rbl_engine.generation;
    for (int i = trace->count - 1; i >= 0; i--) {
        if (trace->count > RBL_MAX_FRAMES && i == trace->count - 1 - RBL_MAX_FRAMES / 2) {
            *stack =
                rbl_intern_stack(tables, *stack, rbl_intern_named_frame(tables, RBL_NAME_TRUNCATED, RBL_KIND_RUBY));
            i = RBL_MAX_FRAMES / 2 - 1;
            continue;
        }
        uint32_t function = rbl_map_get(&api.functions, trace->frames[i]);
        if (!function) function = name_function(trace->frames[i]);
        if (!function) return false;
        if (function == HIDDEN) continue;
        rbl_frame frame = {.function = function, .line = trace->lines[i]};
        *stack = rbl_intern_stack(tables, *stack, rbl_intern_frame(tables, frame));
    }
    return !tables->failed;
}

/* The stack bypasses the ring buffer, so the slices of the previous stack are drained first. */
static void take_stack(rbl_inproc_thread *thread, bool self) {
    backtrace trace = {0};
    rbl_stack_id stack = 0;
    bool taken = take_backtrace(thread, &trace);
    pthread_mutex_lock(&rbl_engine.drain);
    taken = taken && rbl_engine.active && intern_backtrace(&trace, &stack);
    if (rbl_engine.active) rbl_drain();
    if (rbl_thread_lock(thread)) {
        thread->drained.stack = taken ? stack : 0;
        thread->drained.stack_loss = taken ? RBL_LOSS_NONE : RBL_LOSS_UNNAMED;
        thread->stack_sent = !self;
        rbl_account_emit(thread, RBL_LOSS_NONE);
        rbl_thread_unlock(thread);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
    free(trace.frames);
}

/* Thread#name is called only if the program has not redefined it. */
static void take_name(rbl_inproc_thread *thread) {
    ID getter = rb_intern("name");
    if (!rb_method_basic_definition_p(CLASS_OF(thread->object), getter)) return;
    VALUE name = rb_funcall(thread->object, getter, 0);
    pthread_mutex_lock(&rbl_engine.drain);
    if (thread->live) rbl_drain_rename(thread, text_of(name));
    pthread_mutex_unlock(&rbl_engine.drain);
    RB_GC_GUARD(name);
}

/* Thread.list has only the current Ractor's threads, which are the only ones that are safe to read. */
static void scan_threads(const rbl_inproc_thread *self) {
    api.scanned = rbl_now();
    VALUE listed = rb_funcall(rb_cThread, rb_intern("list"), 0);
    for (long i = 0; RB_TYPE_P(listed, T_ARRAY) && i < RARRAY_LEN(listed); i++) {
        rbl_inproc_thread *thread = rbl_threads_find(rb_ary_entry(listed, i));
        if (thread) take_name(thread);
        if (!thread || thread == self || !thread->live) continue;
        if (rbl_engine.hooks && thread->gvl_state != RBL_GVL_HELD && !thread->stack_sent) take_stack(thread, false);
    }
    RB_GC_GUARD(listed);
}

void rbl_fallback_scan_threads(void) {
    rbl_inproc_thread *self = rbl_threads_current();
    if (self) rbl_fallback_sample(self);
    scan_threads(self);
}

/* The job runs on the first thread to reach a safe point. That thread's CPU clock says how many of the ticks since the
 * request it ran; it slept for the others. Its stack before the request is unknown. */
static void add_pending_without_hooks(rbl_inproc_thread *thread) {
    int64_t asked = atomic_exchange(&api.asked, 0);
    int64_t gc_time = atomic_exchange(&api.gc_time, 0);
    int64_t until = api.asked_until;
    if (!asked) return;
    if (!thread->target) {
        thread->own_target = (rbl_signal_target){.pthread = pthread_self(), .thread = thread};
        thread->target = &thread->own_target;
        rbl_cpu_time_attach(thread, pthread_self());
    }
    rbl_account_set_state(thread, RBL_GVL_HELD, rbl_now());
    rbl_cpu_time_read(thread);
    int64_t busy = rbl_max(thread->cpu_time.cpu[RBL_GVL_HELD] - gc_time, rbl_engine.interval / 2);
    rbl_account_add(thread, RBL_ACTIVITY_RELEASED, asked - rbl_engine.interval);
    rbl_account_emit(thread, RBL_LOSS_UNSEEN);
    thread->cpu_time.wall[RBL_GVL_HELD] = thread->cpu_time.cpu[RBL_GVL_HELD];
    rbl_account_add(thread, RBL_ACTIVITY_RELEASED, rbl_tick_before(until - gc_time - busy + rbl_engine.interval / 2));
    rbl_account_add(thread, RBL_ACTIVITY_RUBY, until - gc_time);
    rbl_account_add(thread, RBL_ACTIVITY_GC, until);
}

void rbl_fallback_sample(rbl_inproc_thread *thread) {
    if (!rbl_thread_lock(thread)) return;
    if (!rbl_engine.hooks) add_pending_without_hooks(thread);
    bool has_pending = thread->pending_count > 0;
    bool unnamed = !thread->drained.name;
    rbl_thread_unlock(thread);
    if (has_pending) take_stack(thread, true);
    if (has_pending && unnamed) take_name(thread);
    if (has_pending && rbl_now() - api.scanned > SCAN_PERIOD) scan_threads(thread);
}

void rbl_fallback_ask_anyone(int64_t tick) {
    if (rb_during_gc()) api.gc_time += rbl_engine.interval;
    api.asked_until = tick;
    if (!api.asked) api.asked = tick;
    rbl_job_request(NULL);
}

/* Without GVL hooks a thread's exit is not reported, so its Thread object is kept alive until the sampler stops. */
void rbl_fallback_mark(void) {
    if (rbl_now() - api.remembered_since > KEEP_NAMES) rbl_map_free(&api.functions);
    for (size_t i = 0; i < api.functions.cap; i++) {
        if (api.functions.slots[i].value) rb_gc_mark((VALUE)api.functions.slots[i].key);
    }
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread && !rbl_engine.hooks; thread = thread->next) {
        if (thread->live) rb_gc_mark(thread->object);
    }
}

void rbl_fallback_reset(bool abandon) {
    if (!abandon) rbl_map_free(&api.functions);
    memset(&api, 0, sizeof api);
}
