/* RbLens.label and RbLens.span. A fiber's labels are one frozen String of packed pairs, kept as a fiber-local
 * variable, so they are there for a profile that starts later. */
#include "binding.h"

#include "base/clock.h"
#include "capture/inproc/sampler.h"

#include <ruby/debug.h>
#ifdef HAVE_RB_EXT_RACTOR_SAFE
#include <ruby/ractor.h>
#endif

/* What is past these is left out or cut: a label must never fail the program. */
enum { MAX_LABELS = 64, MAX_TEXT = 1024 };

static struct {
    VALUE for_threads, for_thread_class, for_fibers; /* modules that pass labels on */
    ID local, inherited, shown;
    bool in_use;
#ifdef HAVE_RB_EXT_RACTOR_SAFE
    rb_ractor_local_key_t watching;
#else
    bool watching;
#endif
} labels;

static rbl_text cut(VALUE string) {
    rbl_text text = rbl_string_text(string);
    return (rbl_text){text.bytes, text.len < MAX_TEXT ? text.len : MAX_TEXT};
}

static VALUE current_labels(void) {
    VALUE own = rb_thread_local_aref(rb_thread_current(), labels.local);
    if (!RB_TYPE_P(own, T_STRING)) own = rb_attr_get(rb_fiber_current(), labels.inherited);
    return RB_TYPE_P(own, T_STRING) ? own : Qnil;
}

static void show(VALUE thread, VALUE set) {
    if (!rbl_sampler_is_active() || OBJ_FROZEN(thread)) return;
    rb_ivar_set(thread, labels.shown, set);
    rbl_sampler_label(thread, RB_TYPE_P(set, T_STRING) ? rbl_string_text(set) : (rbl_text){"", 0});
    RB_GC_GUARD(set);
}

/* An Enumerator's fiber is made without Fiber#initialize. It has no frames yet when it first runs, and takes the
 * labels of the fiber that resumed it. */
static void on_switch(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE class) {
    (void)data, (void)self, (void)method, (void)class;
    if (!rbl_sampler_is_active()) return;
    VALUE thread = rb_thread_current();
    VALUE shown = rb_attr_get(thread, labels.shown);
    VALUE frame = Qnil;
    int line = 0;
    if (!NIL_P(shown) && NIL_P(rb_attr_get(rb_fiber_current(), labels.inherited)) &&
        rb_profile_frames(0, 1, &frame, &line) == 0 && !OBJ_FROZEN(rb_fiber_current())) {
        rb_ivar_set(rb_fiber_current(), labels.inherited, shown);
    }
    VALUE set = current_labels();
    /* Another thread can read only the fiber-local variable, when it starts a profile. */
    if (!NIL_P(set) && !OBJ_FROZEN(thread)) rb_thread_local_aset(thread, labels.local, set);
    if (set != shown || event == RUBY_EVENT_THREAD_BEGIN) show(thread, set);
}

/* Each Ractor has hooks of its own. Returns whether this one's was there already. */
static bool test_and_set_watching(void) {
#ifdef HAVE_RB_EXT_RACTOR_SAFE
    bool before = RTEST(rb_ractor_local_storage_value(labels.watching));
    if (!before) rb_ractor_local_storage_value_set(labels.watching, Qtrue);
#else
    bool before = labels.watching;
    labels.watching = true;
#endif
    return before;
}

/* The hook stays once it is added: before 3.2, each change of hooks empties Ruby's method caches. */
static void watch_switches(void) {
    if (!labels.in_use || !rbl_sampler_is_active() || test_and_set_watching()) return;
    rb_add_event_hook(on_switch, RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_FIBER_SWITCH, Qnil);
}

void rbl_labels_replay(void) {
    if (!labels.in_use) return;
    watch_switches();
    VALUE listed = rb_funcall(rb_cThread, rb_intern("list"), 0);
    for (long i = 0; RB_TYPE_P(listed, T_ARRAY) && i < RARRAY_LEN(listed); i++) {
        VALUE thread = rb_ary_entry(listed, i);
        show(thread, thread == rb_thread_current() ? current_labels() : rb_thread_local_aref(thread, labels.local));
    }
}

static VALUE call_super(int argc, const VALUE *argv) {
    return rb_call_super_kw(argc, argv, RB_PASS_CALLED_KEYWORDS);
}

static VALUE initialize_thread(int argc, VALUE *argv, VALUE self) {
    VALUE set = current_labels();
    if (!NIL_P(set)) rb_thread_local_aset(self, labels.local, set);
    return call_super(argc, argv);
}

/* Thread.start does not call initialize, so its thread may be under way before it has its labels. */
static VALUE start_thread(int argc, VALUE *argv, VALUE self) {
    (void)self;
    VALUE thread = call_super(argc, argv);
    VALUE set = current_labels();
    if (NIL_P(set) || !RTEST(rb_obj_is_kind_of(thread, rb_cThread)) || OBJ_FROZEN(thread)) return thread;
    if (NIL_P(rb_thread_local_aref(thread, labels.local)))
        show(thread, rb_thread_local_aset(thread, labels.local, set));
    return thread;
}

static VALUE initialize_fiber(int argc, VALUE *argv, VALUE self) {
    VALUE set = current_labels();
    rb_ivar_set(self, labels.inherited, NIL_P(set) ? Qfalse : set);
    return call_super(argc, argv);
}

/* A program that uses no labels keeps Thread and Fiber as they are. */
static void begin_use(void) {
    labels.in_use = true;
    rb_prepend_module(rb_cThread, labels.for_threads);
    rb_prepend_module(rb_singleton_class(rb_cThread), labels.for_thread_class);
    rb_prepend_module(rb_path2class("Fiber"), labels.for_fibers);
}

static bool has_key(VALUE changes, long from, rbl_text key) {
    for (long i = from; i < RARRAY_LEN(changes); i += 2) {
        rbl_text other = cut(rb_ary_entry(changes, i));
        if (other.len == key.len && memcmp(other.bytes, key.bytes, key.len) == 0) return true;
    }
    return false;
}

static void put_label(rbl_buf *out, int *count, rbl_text key, rbl_text value) {
    if (++*count > MAX_LABELS) return;
    rbl_buf_put_text(out, key);
    rbl_buf_put_text(out, value);
}

/* `changes` holds keys and values in turn, as Strings. A nil value removes its label. */
static VALUE merge(VALUE outer, VALUE changes) {
    rbl_buf out = {0};
    int count = 0;
    rbl_text packed = NIL_P(outer) ? (rbl_text){"", 0} : rbl_string_text(outer);
    rbl_cursor pairs = {(const uint8_t *)packed.bytes, (const uint8_t *)packed.bytes + packed.len, false};
    while (rbl_cursor_more(&pairs)) {
        rbl_text key = rbl_cursor_text(&pairs);
        rbl_text value = rbl_cursor_text(&pairs);
        if (!has_key(changes, 0, key)) put_label(&out, &count, key, value);
    }
    for (long i = 0; i + 1 < RARRAY_LEN(changes); i += 2) {
        rbl_text key = cut(rb_ary_entry(changes, i));
        VALUE value = rb_ary_entry(changes, i + 1);
        if (!NIL_P(value) && !has_key(changes, i + 2, key)) put_label(&out, &count, key, cut(value));
    }
    VALUE set = rb_str_new(rbl_buf_text(&out).bytes, out.failed ? 0 : (long)out.len);
    rbl_buf_free(&out);
    return rb_obj_freeze(set);
}

static VALUE set_local(VALUE set) {
    VALUE thread = rb_thread_current();
    if (!OBJ_FROZEN(thread)) rb_thread_local_aset(thread, labels.local, set);
    show(thread, current_labels());
    return Qnil;
}

static VALUE text_of(VALUE object) {
    return SYMBOL_P(object) ? rb_sym2str(object) : rb_obj_as_string(object);
}

/* In Ruby, this loop's C methods would show in profiles as the program's own calls. */
static int push_change(VALUE key, VALUE value, VALUE changes) {
    rb_ary_push(changes, text_of(key));
    rb_ary_push(changes, NIL_P(value) ? Qnil : text_of(value));
    return ST_CONTINUE;
}

/* Changes this fiber's labels, and returns what they were. */
static VALUE relabel(VALUE self, VALUE given) {
    (void)self;
    Check_Type(given, T_HASH);
    VALUE changes = rb_ary_new();
    rb_hash_foreach(given, push_change, changes);
    if (!labels.in_use) begin_use();
    watch_switches();
    VALUE before = rb_thread_local_aref(rb_thread_current(), labels.local);
    set_local(merge(current_labels(), changes));
    return before;
}

static VALUE label(VALUE self, VALUE given) {
    rb_need_block();
    return rb_ensure(rbl_call_block, Qnil, set_local, relabel(self, given));
}

typedef struct {
    VALUE name;
    int64_t start;
} open_span;

static VALUE close_span(VALUE address) {
    const open_span *it = (const open_span *)address; // NOLINT(performance-no-int-to-ptr)
    rbl_sampler_mark(cut(it->name), it->start, rbl_now());
    return Qnil;
}

static VALUE span(VALUE self, VALUE name) {
    (void)self;
    rb_need_block();
    open_span it = {rb_str_new_frozen(text_of(name)), rbl_now()};
    return rb_ensure(rbl_call_block, Qnil, close_span, (VALUE)&it);
}

/* A span that is over. Its times are seconds on the monotonic clock. */
static VALUE mark(VALUE self, VALUE name, VALUE start, VALUE end) {
    double from = NUM2DBL(start);
    double to = NUM2DBL(end);
    double now = rbl_seconds(rbl_now());
    StringValue(name);
    if (from >= 0 && to >= from && to <= now) rbl_sampler_mark(cut(name), (int64_t)(from * 1e9), (int64_t)(to * 1e9));
    RB_GC_GUARD(name);
    return self;
}

static VALUE is_active(VALUE self) {
    (void)self;
    return rbl_sampler_is_active() ? Qtrue : Qfalse;
}

void rbl_define_labels(VALUE native) {
#ifdef HAVE_RB_EXT_RACTOR_SAFE
    labels.watching = rb_ractor_local_storage_value_newkey();
#endif
    labels.local = rb_intern("__rblens_labels");
    labels.inherited = rb_intern("__rblens_inherited");
    labels.shown = rb_intern("__rblens_shown");
    labels.for_threads = rb_define_module_under(native, "ThreadLabels");
    labels.for_thread_class = rb_define_module_under(native, "ThreadClassLabels");
    labels.for_fibers = rb_define_module_under(native, "FiberLabels");
    rb_define_private_method(labels.for_threads, "initialize", initialize_thread, -1);
    rb_define_method(labels.for_thread_class, "start", start_thread, -1);
    rb_define_method(labels.for_thread_class, "fork", start_thread, -1);
    rb_define_private_method(labels.for_fibers, "initialize", initialize_fiber, -1);
    rb_define_singleton_method(native, "label", label, 1);
    rb_define_singleton_method(native, "relabel", relabel, 1);
    rb_define_singleton_method(native, "span", span, 1);
    rb_define_singleton_method(native, "mark", mark, 3);
    rb_define_singleton_method(native, "active?", is_active, 0);
}
