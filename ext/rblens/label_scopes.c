/* RbLens.label and RbLens.span. Each `label` block is a scope, which points to its enclosing scope. A fiber
 * keeps its innermost scope in a fiber-local variable, so it is there for a profile that starts later. New threads and
 * fibers share their creator's scope, so its labels end for all of them when the block ends. A request is a scope on
 * each fiber that enters it, and all of those end with it. */
#include "label_scopes.h"

#include "base/clock.h"
#include "inproc/fiber_switches.h"
#include "inproc/sampler.h"

#include <ruby/debug.h>
#ifdef HAVE_RB_EXT_RACTOR_SAFE
#include <ruby/ractor.h>
#endif

/* Labels and text past these limits are dropped or truncated: a label must never fail the program. */
enum { MAX_LABELS = 64, MAX_TEXT = 1024 };

/* Bounds the recursion of labels_for. A scope keeps the labels of a closed scope that is more than this many levels
 * out. */
enum { MAX_NESTING = 128 };

typedef struct {
    VALUE parent;  /* a scope, or nil */
    VALUE changes; /* keys and values in turn, as Strings; a nil value removes its label */
    VALUE outer;   /* the enclosing scope's labels from which `packed` was built */
    VALUE packed;  /* all of its labels, as one String of pairs */
    VALUE thread;  /* that opened it */
    VALUE request; /* whose scope it is, or nil */
    VALUE within;  /* the nearest scope of a request: itself, one around it, or nil */
    int64_t start;
    bool shared; /* the sampler has its labels for another thread too */
    bool closed;
} label_scope;

static struct {
    VALUE scope_class;
    VALUE thread_initialize, thread_start, thread_fork, fiber_initialize; /* the originals */
    ID local;                                                             /* fiber-local: its scope */
    ID inherited; /* of a Fiber: its creator's scope, or false */
    ID running;   /* of a Thread: the scope of the fiber that ran last */
    ID published; /* of a Thread: the labels that the sampler has for it */
    bool in_use;
#ifdef HAVE_RB_EXT_RACTOR_SAFE
    rb_ractor_local_key_t watching;
#else
    bool watching;
#endif
} labels;

rbl_text rbl_label_text(VALUE string) {
    rbl_text text = rbl_string_text(string);
    return (rbl_text){text.bytes, text.len < MAX_TEXT ? text.len : MAX_TEXT};
}

static bool has_key(VALUE changes, long from, rbl_text key) {
    for (long i = from; i < RARRAY_LEN(changes); i += 2) {
        rbl_text other = rbl_label_text(rb_ary_entry(changes, i));
        if (other.len == key.len && memcmp(other.bytes, key.bytes, key.len) == 0) return true;
    }
    return false;
}

static void put_label(rbl_buf *out, int *count, rbl_text key, rbl_text value) {
    if (++*count > MAX_LABELS) return;
    rbl_buf_put_text(out, key);
    rbl_buf_put_text(out, value);
}

static rbl_text pairs_of(VALUE set) {
    return NIL_P(set) ? (rbl_text){"", 0} : rbl_string_text(set);
}

static VALUE merge(VALUE outer, VALUE changes) {
    rbl_buf out = {0};
    int count = 0;
    rbl_cursor pairs = rbl_cursor_of(pairs_of(outer));
    while (rbl_cursor_more(&pairs)) {
        rbl_text key = rbl_cursor_text(&pairs);
        rbl_text value = rbl_cursor_text(&pairs);
        if (!has_key(changes, 0, key)) put_label(&out, &count, key, value);
    }
    for (long i = 0; i + 1 < RARRAY_LEN(changes); i += 2) {
        rbl_text key = rbl_label_text(rb_ary_entry(changes, i));
        VALUE value = rb_ary_entry(changes, i + 1);
        if (!NIL_P(value) && !has_key(changes, i + 2, key)) put_label(&out, &count, key, rbl_label_text(value));
    }
    VALUE set = rb_str_new(rbl_buf_text(&out).bytes, out.failed ? 0 : (long)out.len);
    rbl_buf_free(&out);
    return rb_obj_freeze(set);
}

static void mark_scope(void *data) {
    const label_scope *scope = data;
    rb_gc_mark(scope->parent);
    rb_gc_mark(scope->changes);
    rb_gc_mark(scope->outer);
    rb_gc_mark(scope->packed);
    rb_gc_mark(scope->thread);
    rb_gc_mark(scope->request);
    rb_gc_mark(scope->within);
}

static const rb_data_type_t SCOPE_TYPE = {.wrap_struct_name = "rblens/label_scope",
                                          .function = {.dmark = mark_scope, .dfree = RUBY_TYPED_DEFAULT_FREE},
                                          .flags = RUBY_TYPED_FREE_IMMEDIATELY};

static label_scope *scope_at(VALUE scope) {
    return rb_check_typeddata(scope, &SCOPE_TYPE);
}

static bool is_closed(const label_scope *scope) {
    return scope->closed || (!NIL_P(scope->request) && rbl_request_has_ended(scope->request));
}

/* The innermost scope that is still open, from `scope` outwards; or nil. The program may have put any object in the
 * fiber-local variable. */
static VALUE still_open(VALUE scope) {
    if (!rb_typeddata_is_kind_of(scope, &SCOPE_TYPE)) return Qnil;
    while (!NIL_P(scope) && is_closed(scope_at(scope))) scope = scope_at(scope)->parent;
    return scope;
}

/* The innermost open scope of a request, from `scope` outwards; or nil. */
static VALUE request_scope(VALUE scope) {
    while (!NIL_P(scope)) {
        scope = scope_at(scope)->within;
        if (NIL_P(scope) || !is_closed(scope_at(scope))) break;
        scope = scope_at(scope)->parent;
    }
    return scope;
}

/* Tells the sampler of the requests that `thread` works for in `scope`, and returns the number of the innermost. */
static uint32_t announce_requests(VALUE thread, VALUE scope) {
    uint32_t innermost = 0;
    for (int level = 0; level < MAX_NESTING && !NIL_P(scope = request_scope(scope)); level++) {
        uint32_t number = rbl_request_announce(scope_at(scope)->request, thread);
        if (level == 0) innermost = number;
        scope = scope_at(scope)->parent;
    }
    return innermost;
}

/* The labels of an open scope or of nil, for the sampler to give to `thread`. */
static VALUE labels_for(VALUE thread, VALUE innermost, int levels) { // NOLINT(misc-no-recursion)
    if (NIL_P(innermost)) return Qnil;
    label_scope *scope = scope_at(innermost);
    scope->shared |= scope->thread != thread;
    if (levels == 0) return scope->packed;
    scope->parent = still_open(scope->parent);
    VALUE outer = labels_for(thread, scope->parent, levels - 1);
    if (NIL_P(scope->packed) || outer != scope->outer) scope->packed = merge(outer, scope->changes);
    scope->outer = outer;
    return scope->packed;
}

static VALUE scope_of(VALUE thread) {
    return still_open(rb_thread_local_aref(thread, labels.local));
}

/* Passes a thread's labels to the sampler if they have changed, or with `always` in any case. */
static void publish(VALUE thread, bool always) {
    if (!rbl_sampler_is_active() || OBJ_FROZEN(thread)) return;
    VALUE set = labels_for(thread, scope_of(thread), MAX_NESTING);
    if (!always && set == rb_attr_get(thread, labels.published)) return;
    rb_ivar_set(thread, labels.published, set);
    uint32_t request = announce_requests(thread, scope_of(thread));
    rbl_sampler_label(thread, pairs_of(set), request);
    RB_GC_GUARD(set);
}

/* Gives a scope, or nil, to the fiber that `thread` is running. */
static void enter(VALUE thread, VALUE scope) {
    if (OBJ_FROZEN(thread)) return;
    rb_thread_local_aset(thread, labels.local, scope);
    if (scope != rb_attr_get(thread, labels.running)) rb_ivar_set(thread, labels.running, scope);
}

/* An Enumerator's fiber is made without Fiber#initialize. It has no frames yet when it first runs, and takes the scope
 * of the fiber that resumed it. */
static VALUE inherited_scope(VALUE thread) {
    VALUE inherited = rb_attr_get(rb_fiber_current(), labels.inherited);
    VALUE resumer = rb_attr_get(thread, labels.running);
    VALUE frame = Qnil;
    int line = 0;
    bool unstarted = NIL_P(inherited) && !NIL_P(resumer) && rb_profile_frames(0, 1, &frame, &line) == 0;
    return still_open(unstarted ? resumer : inherited);
}

/* Runs even when nothing is profiled: a profile started on another thread can read only the fiber-local variable. */
static void on_switch(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE class) {
    (void)data, (void)self, (void)method, (void)class;
    if (event == RUBY_EVENT_FIBER_SWITCH) rbl_fiber_switched();
    if (!labels.in_use) return;
    VALUE thread = rb_thread_current();
    VALUE scope = scope_of(thread);
    enter(thread, NIL_P(scope) && event == RUBY_EVENT_FIBER_SWITCH ? inherited_scope(thread) : scope);
    publish(thread, event == RUBY_EVENT_THREAD_BEGIN);
}

/* Event hooks are per Ractor. Returns whether the current Ractor already has ours, and notes that it now does. */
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
void rbl_watch_switches(void) {
    if (test_and_set_watching()) return;
    rb_add_event_hook(on_switch, RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_FIBER_SWITCH, Qnil);
}

static void publish_all(bool always) {
    VALUE listed = rb_funcall(rb_cThread, rb_intern("list"), 0);
    for (long i = 0; RB_TYPE_P(listed, T_ARRAY) && i < RARRAY_LEN(listed); i++)
        publish(rb_ary_entry(listed, i), always);
}

void rbl_labels_replay(void) {
    if (labels.in_use) publish_all(true);
}

static VALUE initialize_thread(int argc, VALUE *argv, VALUE self) {
    VALUE scope = scope_of(rb_thread_current());
    if (!NIL_P(scope)) enter(self, scope);
    return rbl_call_original(labels.thread_initialize, argc, argv, self);
}

/* Thread.start does not call initialize, so its thread may start running before it has its labels. */
static VALUE pass_scope_to(VALUE thread) {
    VALUE scope = scope_of(rb_thread_current());
    if (NIL_P(scope) || !RTEST(rb_obj_is_kind_of(thread, rb_cThread)) || !NIL_P(scope_of(thread))) return thread;
    enter(thread, scope);
    publish(thread, true);
    return thread;
}

static VALUE start_thread(int argc, VALUE *argv, VALUE self) {
    return pass_scope_to(rbl_call_original(labels.thread_start, argc, argv, self));
}

static VALUE fork_thread(int argc, VALUE *argv, VALUE self) {
    return pass_scope_to(rbl_call_original(labels.thread_fork, argc, argv, self));
}

static VALUE initialize_fiber(int argc, VALUE *argv, VALUE self) {
    VALUE scope = scope_of(rb_thread_current());
    if (!OBJ_FROZEN(self)) rb_ivar_set(self, labels.inherited, NIL_P(scope) ? Qfalse : scope);
    return rbl_call_original(labels.fiber_initialize, argc, argv, self);
}

/* A program that uses no labels keeps Thread and Fiber as they are. */
static void begin_use(void) {
    labels.in_use = true;
    rbl_wrap(rb_cThread, "initialize", initialize_thread, &labels.thread_initialize);
    rbl_wrap(rb_singleton_class(rb_cThread), "start", start_thread, &labels.thread_start);
    rbl_wrap(rb_singleton_class(rb_cThread), "fork", fork_thread, &labels.thread_fork);
    rbl_wrap(rb_path2class("Fiber"), "initialize", initialize_fiber, &labels.fiber_initialize);
}

VALUE rbl_label_string(VALUE object) {
    return SYMBOL_P(object) ? rb_sym2str(object) : rb_str_new_frozen(rb_obj_as_string(object));
}

/* In Ruby, this loop's C methods would show in profiles as the program's own calls. */
static int push_change(VALUE key, VALUE value, VALUE changes) {
    rb_ary_push(changes, rbl_label_string(key));
    rb_ary_push(changes, NIL_P(value) ? Qnil : rbl_label_string(value));
    return ST_CONTINUE;
}

static VALUE changes_of(VALUE given) {
    Check_Type(given, T_HASH);
    VALUE changes = rb_ary_new();
    rb_hash_foreach(given, push_change, changes);
    return changes;
}

static VALUE push_scope(VALUE changes, VALUE request, VALUE *all_labels) {
    if (!labels.in_use) begin_use();
    rbl_watch_switches();
    VALUE thread = rb_thread_current();
    VALUE opened = rb_data_typed_object_zalloc(labels.scope_class, sizeof(label_scope), &SCOPE_TYPE);
    VALUE parent = scope_of(thread);
    *scope_at(opened) = (label_scope){.parent = parent,
                                      .changes = changes,
                                      .outer = Qnil,
                                      .packed = Qnil,
                                      .thread = thread,
                                      .request = request,
                                      .start = rbl_now(),
                                      .within = NIL_P(request) ? request_scope(parent) : opened};
    VALUE set = labels_for(thread, opened, 1); /* so that every scope has `packed`, however deep the next ones nest */
    if (all_labels) *all_labels = set;
    enter(thread, opened);
    publish(thread, false);
    return opened;
}

/* Changes this fiber's labels until the scope that it returns is closed. */
static VALUE open_scope(VALUE self, VALUE given) {
    (void)self;
    return push_scope(changes_of(given), Qnil, NULL);
}

static VALUE update_other_threads(VALUE closed) {
    if (scope_at(closed)->shared && rbl_sampler_is_active()) publish_all(false);
    scope_at(closed)->shared = false;
    return Qnil;
}

static VALUE close_scope(VALUE closing) {
    label_scope *scope = scope_at(closing);
    scope->closed = true;
    scope->parent = still_open(scope->parent);
    scope->changes = scope->outer = scope->packed = scope->thread = Qnil;
    VALUE thread = rb_thread_current();
    enter(thread, scope_of(thread));
    publish(thread, false);
    /* Runs again as the ensure clause, in case an interrupt comes while the threads are being listed. */
    return scope->shared ? rb_ensure(update_other_threads, closing, update_other_threads, closing) : Qnil;
}

void rbl_scopes_enter_request(VALUE request, VALUE changes, VALUE *all_labels) {
    (void)push_scope(changes, request, all_labels);
}

/* The scope stays open where it can, for the threads and fibers that were made in it. */
void rbl_scopes_leave_request(VALUE request) {
    VALUE thread = rb_thread_current();
    VALUE innermost = scope_of(thread);
    VALUE scope = request_scope(innermost);
    while (!NIL_P(scope) && scope_at(scope)->request != request) scope = request_scope(scope_at(scope)->parent);
    if (NIL_P(scope)) return;
    if (scope == innermost) {
        enter(thread, still_open(scope_at(scope)->parent));
        publish(thread, false);
    } else if (scope_at(scope)->thread == thread) {
        (void)close_scope(scope);
    }
}

static VALUE update_all_threads(VALUE address) {
    bool *done = (bool *)address; // NOLINT(performance-no-int-to-ptr)
    if (!*done) publish_all(false);
    *done = true;
    return Qnil;
}

void rbl_scopes_drop_request(bool shared) {
    VALUE thread = rb_thread_current();
    enter(thread, scope_of(thread));
    publish(thread, false);
    bool done = !shared || !rbl_sampler_is_active();
    if (!done) rb_ensure(update_all_threads, (VALUE)&done, update_all_threads, (VALUE)&done);
}

VALUE rbl_scopes_request(void) {
    VALUE scope = request_scope(scope_of(rb_thread_current()));
    return NIL_P(scope) ? Qnil : scope_at(scope)->request;
}

static VALUE label(VALUE self, VALUE given) {
    rb_need_block();
    return rb_ensure(rbl_call_block, Qnil, close_scope, open_scope(self, given));
}

typedef struct {
    VALUE name;
    int64_t start;
} open_span;

/* `given` is nil, or the labels that the span has beside those of its fiber. */
static void record_span(VALUE name, int64_t start, int64_t end, VALUE given, bool with_stack) {
    if (!rbl_sampler_is_active()) return;
    VALUE changes = NIL_P(given) ? Qnil : changes_of(given);
    VALUE thread = rb_thread_current();
    VALUE set = labels_for(thread, scope_of(thread), MAX_NESTING);
    if (!NIL_P(changes)) set = merge(set, changes);
    uint32_t request = announce_requests(thread, scope_of(thread));
    rbl_sampler_mark(&(rbl_span){.name = rbl_label_text(name),
                                 .labels = pairs_of(set),
                                 .start = start,
                                 .end = end,
                                 .request = request,
                                 .without_stack = !with_stack});
    RB_GC_GUARD(set);
    RB_GC_GUARD(name);
}

static VALUE close_span(VALUE address) {
    const open_span *state = (const open_span *)address; // NOLINT(performance-no-int-to-ptr)
    record_span(state->name, state->start, rbl_now(), Qnil, true);
    return Qnil;
}

static VALUE span(VALUE self, VALUE name) {
    (void)self;
    rb_need_block();
    open_span state = {rbl_label_string(name), rbl_now()};
    return rb_ensure(rbl_call_block, Qnil, close_span, (VALUE)&state);
}

/* Records a span that has already ended. Its times are seconds on the monotonic clock. */
static VALUE mark(int argc, VALUE *argv, VALUE self) {
    rb_check_arity(argc, 3, 4);
    VALUE name = argv[0];
    double from = NUM2DBL(argv[1]);
    double to = NUM2DBL(argv[2]);
    double now = rbl_seconds(rbl_now());
    StringValue(name);
    if (from >= 0 && to >= from && to <= now)
        record_span(name, (int64_t)(from * 1e9), (int64_t)(to * 1e9), argc > 3 ? argv[3] : Qnil, true);
    return self;
}

/* Records a span from the opening of a scope until now. Its stack is most of its cost. */
static VALUE mark_since_opened(VALUE scope, VALUE name, VALUE given, VALUE with_stack) {
    StringValue(name);
    record_span(name, scope_at(scope)->start, rbl_now(), given, RTEST(with_stack));
    return Qnil;
}

static VALUE monotonic_seconds(VALUE self) {
    (void)self;
    return DBL2NUM(rbl_seconds(rbl_now()));
}

/* Before Ruby 3.1, Fiber.current needs a library. */
static VALUE current_fiber(VALUE self) {
    (void)self;
    return rb_fiber_current();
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
    labels.published = rb_intern("__rblens_shown");
    labels.running = rb_intern("__rblens_running");
    labels.scope_class = rb_define_class_under(native, "LabelScope", rb_cObject);
    rb_gc_register_mark_object(labels.scope_class);
    rb_undef_alloc_func(labels.scope_class);
    rb_define_method(labels.scope_class, "close", close_scope, 0);
    rb_define_method(labels.scope_class, "mark", mark_since_opened, 3);
    rb_define_singleton_method(native, "now", monotonic_seconds, 0);
    rb_define_singleton_method(native, "fiber", current_fiber, 0);
    rb_define_singleton_method(native, "label", label, 1);
    rb_define_singleton_method(native, "open_labels", open_scope, 1);
    rb_define_singleton_method(native, "span", span, 1);
    rb_define_singleton_method(native, "mark", mark, -1);
    rb_define_singleton_method(native, "active?", is_active, 0);
}
