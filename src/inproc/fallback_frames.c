#include "inproc/fallback_frames.h"

#include "base/fault_guard.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "inproc/ring_drain.h"
#include "profile/code_origin.h"

/* rb_profile_frames fills from the leaf, so the buffer must hold the whole stack for the root to be included. */
enum { FIRST_ROOM = 256, MAX_ROOM = 1 << 20, HIDDEN = 1 << 30, HIDES_CALLEES = HIDDEN + 1 };

/* The functions are valid until the next GC, or until the tables are replaced. Under the `drain` lock. */
static struct {
    rbl_map functions; /* by frame */
    uint32_t gc_epoch, generation;
} cache;

static bool frames_have_classes;

typedef struct {
    VALUE thread;
    VALUE *frames;
    int *lines;
    int room, count;
} backtrace;

static bool fill(void *argument) {
    backtrace *trace = argument;
#if RBL_RUBY >= 303
    trace->count = rb_profile_thread_frames(trace->thread, 0, trace->room, trace->frames, trace->lines);
#else
    trace->count = rb_profile_frames(0, trace->room, trace->frames, trace->lines);
#endif
    return true;
}

static rbl_loss_reason take_backtrace(backtrace *trace) {
    for (trace->room = FIRST_ROOM; trace->room <= MAX_ROOM; trace->room *= 8) {
        free(trace->frames);
        trace->frames = malloc((size_t)trace->room * (sizeof(VALUE) + sizeof(int)));
        if (!trace->frames) return RBL_LOSS_NO_MEMORY;
        trace->lines = (int *)(void *)(trace->frames + trace->room);
        if (!rbl_guarded(fill, trace)) return RBL_LOSS_TORN;
        if (trace->count < trace->room) return RBL_LOSS_NONE;
    }
    return RBL_LOSS_UNNAMED;
}

static VALUE attached_object(VALUE singleton) {
#if RBL_RUBY >= 302
    return rb_class_attached_object(singleton);
#else
    return rb_attr_get(singleton, rb_intern("__attached__"));
#endif
}

void rbl_fallback_owner_prefix(VALUE owner, rbl_buf *out) {
    bool singleton = RB_TYPE_P(owner, T_CLASS) && RB_FL_TEST_RAW(owner, RUBY_FL_SINGLETON);
    if (singleton) owner = attached_object(owner);
    rbl_text name = rbl_heap_text(RB_TYPE_P(owner, T_CLASS) || RB_TYPE_P(owner, T_MODULE) ? rb_mod_name(owner) : Qnil);
    if (name.len == 0 || rbl_text_starts(name, "#<")) return;
    rbl_buf_put(out, name.bytes, name.len);
    rbl_buf_puts(out, singleton ? "." : "#");
}

/* rb_profile_frame_classpath allocates. But a method's frame has its class where an object does. */
static VALUE owner_of(VALUE frame) {
    VALUE class = rbl_vm_is_imemo(&rbl_engine.vm, frame, RBL_IMEMO_METHOD) ? RBASIC(frame)->klass : Qnil;
    return RB_TYPE_P(class, T_ICLASS) ? RBASIC(class)->klass : class;
}

typedef struct {
    VALUE frame, owner;
} owner_read;

static bool read_owner(void *argument) {
    owner_read *read = argument;
    read->owner = owner_of(read->frame);
    return RB_TYPE_P(read->owner, T_CLASS) || RB_TYPE_P(read->owner, T_MODULE);
}

/* If this Ruby keeps a method's class elsewhere, methods are named without it. */
void rbl_fallback_frames_prepare(void) {
    owner_read read = {0};
    int line = 0;
    if (rb_profile_frames(0, 1, &read.frame, &line) != 1) return;
    VALUE expected = rb_profile_frame_classpath(read.frame);
    rbl_buf name = {0};
    rbl_guard_install();
    if (rbl_guarded(read_owner, &read)) rbl_fallback_owner_prefix(read.owner, &name);
    rbl_guard_remove();
    frames_have_classes =
        name.len > 0 && rbl_text_equal((rbl_text){(const char *)name.items, name.len - 1}, rbl_heap_text(expected));
    rbl_buf_free(&name);
}

/* Returns 0 if objects moved or the tables were replaced while the lock was released. */
static uint32_t name_function(VALUE frame, bool ractors) {
    uint32_t moves = rbl_engine.moves;
    uint32_t generation = rbl_engine.generation;
    if (ractors) pthread_mutex_unlock(&rbl_engine.drain);
    rbl_buf name = {0};
    if (frames_have_classes) rbl_fallback_owner_prefix(owner_of(frame), &name);
    VALUE path = rb_profile_frame_path(frame);
    VALUE line = rb_profile_frame_first_lineno(frame);
    rbl_text label = rbl_heap_text(NIL_P(path) ? rb_profile_frame_method_name(frame) : rb_profile_frame_label(frame));
    rbl_buf_put(&name, label.bytes, label.len);
    if (ractors) pthread_mutex_lock(&rbl_engine.drain);

    uint32_t value = 0;
    if (moves == rbl_engine.moves && generation == rbl_engine.generation && rbl_engine.active && !name.failed) {
        rbl_tables *tables = &rbl_engine.tables;
        rbl_function function = {.name = rbl_intern_string(tables, rbl_buf_text(&name)),
                                 .file = rbl_intern_string(tables, rbl_heap_text(path)),
                                 .line = FIXNUM_P(line) ? (int32_t)FIX2LONG(line) : 0,
                                 .kind = NIL_P(path) ? RBL_KIND_CFUNC : RBL_KIND_RUBY};
        bool own = rbl_is_own_frame(rbl_buf_text(&name), rbl_heap_text(path));
        value = !own ? rbl_intern_function(tables, function) : NIL_P(path) ? HIDDEN : HIDES_CALLEES;
    }
    rbl_buf_free(&name);
    if (value) rbl_map_put(&cache.functions, frame, value);
    return value;
}

static uint32_t function_of(VALUE frame, bool ractors) {
    if (cache.gc_epoch != rbl_engine.gc_epoch || cache.generation != rbl_engine.generation) {
        rbl_map_free(&cache.functions);
        cache.gc_epoch = rbl_engine.gc_epoch;
        cache.generation = rbl_engine.generation;
    }
    uint32_t function = rbl_map_get(&cache.functions, frame);
    return function ? function : name_function(frame, ractors);
}

/* The C and built-in methods that a hidden Ruby method calls are hidden too. */
static bool intern_backtrace(const backtrace *trace, bool ractors, rbl_resolved *at) {
    rbl_tables *tables = &rbl_engine.tables;
    for (int i = trace->count - 1; i >= 0; i--) {
        if (trace->count > RBL_MAX_FRAMES && i == trace->count - 1 - RBL_MAX_FRAMES / 2) {
            at->stack =
                rbl_intern_stack(tables, at->stack, rbl_intern_named_frame(tables, RBL_NAME_TRUNCATED, RBL_KIND_RUBY));
            i = RBL_MAX_FRAMES / 2 - 1;
            continue;
        }
        uint32_t function = function_of(trace->frames[i], ractors);
        if (!function) return false;
        if (function == HIDES_CALLEES) at->hiding = true;
        if (function >= HIDDEN) continue;
        const rbl_function *about = rbl_function_at(tables, function);
        if (at->hiding)
            at->hiding = about->kind == RBL_KIND_CFUNC || rbl_is_builtin_path(rbl_string_at(tables, about->file));
        rbl_frame frame = {.function = function, .line = trace->lines[i]};
        if (!at->hiding) at->stack = rbl_intern_stack(tables, at->stack, rbl_intern_frame(tables, frame));
    }
    return !tables->failed;
}

rbl_loss_reason rbl_fallback_frames_read(VALUE thread, bool ractors, rbl_resolved *out) {
    backtrace trace = {.thread = thread};
    *out = (rbl_resolved){0};
    rbl_loss_reason loss = take_backtrace(&trace);
    if (!loss && !intern_backtrace(&trace, ractors, out)) loss = RBL_LOSS_UNNAMED;
    if (loss) *out = (rbl_resolved){0};
    free(trace.frames);
    return loss;
}

void rbl_fallback_frames_reset(bool abandon) {
    if (!abandon) rbl_map_free(&cache.functions);
    memset(&cache, 0, sizeof cache);
}
