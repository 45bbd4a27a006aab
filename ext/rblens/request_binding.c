/* RbLens::Native::Request: the token of one request or job. It holds all that a recording needs, since a recording may
 * start at any time. */
#include "label_scopes.h"

#include "base/clock.h"
#include "base/text.h"
#include "inproc/sampler.h"
#include "recording_binding.h"

#include <pthread.h>
#include <unistd.h>

enum { ID_DIGITS = 16 };

typedef struct {
    VALUE id;  /* nil if none was given */
    VALUE web; /* its WebRequest, for every thread and fiber that works for it; or nil */
    VALUE name;
    VALUE changes; /* the label that it began with */
    VALUE labels;  /* all of its labels, as pairs */
    VALUE thread;  /* on which it began */
    VALUE caught;  /* its deferred recording, or nil; once it has ended, only if that is kept */
    int64_t start;
    uint32_t number, outer, kind;
    uint32_t forks;
    uint32_t announced; /* the sampler's epoch in which it was sent */
    bool shared;        /* the sampler has had it for another thread too */
    bool ended;
    char own_id[ID_DIGITS]; /* in place of `id` */
} request_token;

static struct {
    VALUE class;
    VALUE keys[RBL_REQUEST_KINDS];
    _Atomic uint32_t last_number;
    uint32_t pid;
    uint32_t forks; /* how many forks lie between the first process and this one */
} requests;

static void mark_token(void *data) {
    const request_token *request = data;
    rb_gc_mark(request->id);
    rb_gc_mark(request->web);
    rb_gc_mark(request->name);
    rb_gc_mark(request->changes);
    rb_gc_mark(request->labels);
    rb_gc_mark(request->thread);
    rb_gc_mark(request->caught);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "rblens/request",
                                    .function = {.dmark = mark_token, .dfree = RUBY_TYPED_DEFAULT_FREE},
                                    .flags = RUBY_TYPED_FREE_IMMEDIATELY};

static request_token *unwrap(VALUE token) {
    return rb_check_typeddata(token, &TYPE);
}

/* A forked child keeps the label of its parent's request, but the parent records the request. */
static bool is_own(const request_token *request) {
    return request->forks == requests.forks;
}

static void count_fork(void) {
    requests.forks++;
    requests.pid = (uint32_t)getpid();
}

static void make_id(request_token *request) {
    uint64_t unique = rbl_mix(rbl_mix((uint64_t)request->start) + rbl_pair(requests.pid, request->number));
    for (size_t i = ID_DIGITS; i-- > 0; unique >>= 4) request->own_id[i] = "0123456789abcdef"[unique & 15];
}

static rbl_text id_of(const request_token *request) {
    return NIL_P(request->id) ? (rbl_text){request->own_id, ID_DIGITS} : rbl_string_text(request->id);
}

static VALUE request_id(VALUE self, VALUE token) {
    (void)self;
    const request_token *request = unwrap(token);
    return NIL_P(request->id) ? rb_obj_freeze(rb_usascii_str_new(request->own_id, ID_DIGITS)) : request->id;
}

static VALUE web(VALUE token) {
    return unwrap(token)->web;
}

static VALUE set_web(VALUE token, VALUE web_request) {
    return unwrap(token)->web = web_request;
}

static void send_notice(VALUE token, int64_t end, VALUE status) {
    request_token *request = unwrap(token);
    request->announced = rbl_sampler_request_epoch();
    if (!request->announced || !is_own(request)) return;
    rbl_sampler_request(request->thread,
                        (rbl_request_notice){.start = request->start,
                                             .end = end,
                                             .number = request->number,
                                             .outer = request->outer,
                                             .kind = request->kind,
                                             .id = id_of(request),
                                             .name = rbl_label_text(request->name),
                                             .status = NIL_P(status) ? rbl_text_of("") : rbl_label_text(status),
                                             .labels = rbl_string_text(request->labels)});
    RB_GC_GUARD(status);
    RB_GC_GUARD(token);
}

bool rbl_request_has_ended(VALUE token) {
    return unwrap(token)->ended;
}

uint32_t rbl_request_announce(VALUE token, VALUE thread) {
    request_token *request = unwrap(token);
    request->shared |= thread != request->thread;
    if (request->announced != rbl_sampler_request_epoch()) send_notice(token, 0, Qnil);
    return is_own(request) ? request->number : 0;
}

static VALUE current_request(VALUE self) {
    (void)self;
    VALUE token = rbl_scopes_request();
    return NIL_P(token) || is_own(unwrap(token)) ? token : Qnil;
}

static VALUE begin_request(VALUE self, VALUE job, VALUE name, VALUE id) {
    name = rbl_label_string(name);
    id = NIL_P(id) ? Qnil : rbl_label_string(id);
    /* A session's attribute must equal the id as it is recorded. */
    if (!NIL_P(id) && rbl_label_text(id).len < rbl_string_text(id).len)
        id = rb_obj_freeze(rb_str_subseq(id, 0, (long)rbl_label_text(id).len));
    uint32_t kind = RTEST(job) ? RBL_REQUEST_JOB : RBL_REQUEST_HTTP;
    VALUE changes = rb_ary_new_from_args(2, requests.keys[kind], name);
    VALUE outer = current_request(self);
    VALUE token = rb_data_typed_object_zalloc(requests.class, sizeof(request_token), &TYPE);
    request_token *request = unwrap(token);
    *request = (request_token){.id = NIL_P(id) || RSTRING_LEN(id) == 0 ? Qnil : id,
                               .web = Qnil,
                               .name = name,
                               .changes = changes,
                               .labels = Qnil,
                               .thread = rb_thread_current(),
                               .caught = Qnil,
                               .start = rbl_now(),
                               .outer = NIL_P(outer) ? 0 : unwrap(outer)->number,
                               .kind = kind,
                               .forks = requests.forks};
    while (!request->number) request->number = ++requests.last_number;
    make_id(request);
    rbl_scopes_enter_request(token, changes, &request->labels);
    return token;
}

/* A request that is still open when a recording or a segment ends is recorded under its latest name. */
static VALUE name_request(VALUE self, VALUE token, VALUE name) {
    name = rbl_label_string(name);
    request_token *request = unwrap(token);
    if (request->ended || name == request->name) return self;
    request->name = name;
    send_notice(token, 0, Qnil);
    return self;
}

static void put_pair(rbl_buf *out, const char *key, rbl_text value) {
    rbl_buf_put_text(out, rbl_text_of(key));
    rbl_buf_put_text(out, value);
}

/* As RequestProfiler#new_session describes the other profiles. */
static bool describe(const request_token *request, rbl_recording *recording) {
    rbl_text kind = rbl_text_of(request->kind == RBL_REQUEST_JOB ? "job" : "request");
    rbl_text name = rbl_string_text(request->name);
    put_pair(&recording->metadata, "kind", kind);
    put_pair(&recording->metadata, "name", name);
    put_pair(&recording->metadata, "reason", rbl_text_of("slow"));
    if (!NIL_P(request->id)) put_pair(&recording->metadata, "id", id_of(request));
    rbl_buf *attributes = &recording->attributes;
    rbl_buf_put_text(attributes, rbl_text_of("command"));
    rbl_buf_varint(attributes, kind.len + 1 + name.len);
    rbl_buf_put(attributes, kind.bytes, kind.len);
    rbl_buf_puts(attributes, " ");
    rbl_buf_put(attributes, name.bytes, name.len);
    put_pair(attributes, "request", id_of(request));
    return !attributes->failed && !recording->metadata.failed;
}

/* Defers a recording that ends with the request, so that no interrupt can leave it open. Times are in seconds, and
 * `longest` may be nil. */
static VALUE catch_if_slow(VALUE self, VALUE token, VALUE source, VALUE shortest, VALUE longest) {
    (void)self;
    request_token *request = unwrap(token);
    if (request->ended || !NIL_P(request->caught)) return Qfalse;
    rbl_recording *options = NULL;
    VALUE recording = rbl_recording_like(source, &options);
    if (!options) return Qfalse;
    options->shortest = (int64_t)(NUM2DBL(shortest) * RBL_SECOND);
    options->duration = NIL_P(longest) ? 0 : (int64_t)(NUM2DBL(longest) * RBL_SECOND);
    if (!describe(request, options) || !rbl_recording_defer(recording, source)) return Qfalse;
    request->caught = recording;
    return Qtrue;
}

/* Returns the recording of a request that has ended and was slow, once; else nil. An open request's is discarded. */
static VALUE take_caught(VALUE self, VALUE token) {
    (void)self;
    request_token *request = unwrap(token);
    VALUE recording = request->caught;
    request->caught = Qnil;
    if (request->ended || NIL_P(recording)) return recording;
    (void)rbl_recording_end(recording);
    return Qnil;
}

static VALUE end_request(VALUE self, VALUE token, VALUE name, VALUE status) {
    request_token *request = unwrap(token);
    name = NIL_P(name) ? Qnil : rbl_label_string(name);
    status = NIL_P(status) ? Qnil : rbl_label_string(status);
    if (request->ended) return self;
    request->ended = true;
    if (!NIL_P(name)) request->name = name;
    if (rbl_sampler_is_active()) send_notice(token, rbl_now(), status);
    if (!NIL_P(request->caught) && !rbl_recording_end(request->caught)) request->caught = Qnil;
    bool shared = request->shared || request->thread != rb_thread_current();
    request->changes = request->labels = request->thread = Qnil;
    rbl_scopes_drop_request(shared);
    return self;
}

static VALUE enter_request(VALUE self, VALUE token) {
    const request_token *request = unwrap(token);
    if (!request->ended) rbl_scopes_enter_request(token, request->changes, NULL);
    return self;
}

static VALUE leave_request(VALUE self, VALUE token) {
    (void)unwrap(token);
    rbl_scopes_leave_request(token);
    return self;
}

static VALUE count_objects(VALUE self, VALUE counted) {
    rbl_sampler_count_objects(RTEST(counted));
    return self;
}

void rbl_define_requests(VALUE native) {
    for (uint32_t kind = 0; kind < RBL_REQUEST_KINDS; kind++) {
        requests.keys[kind] = rb_obj_freeze(rb_usascii_str_new_cstr(rbl_request_label(kind)));
        rb_gc_register_mark_object(requests.keys[kind]);
    }
    requests.pid = (uint32_t)getpid();
    (void)pthread_atfork(NULL, NULL, count_fork);
    requests.class = rb_define_class_under(native, "Request", rb_cObject);
    rb_gc_register_mark_object(requests.class);
    rb_undef_alloc_func(requests.class);
    rb_define_method(requests.class, "web", web, 0);
    rb_define_method(requests.class, "web=", set_web, 1);
    rb_define_singleton_method(native, "begin_request", begin_request, 3);
    rb_define_singleton_method(native, "name_request", name_request, 2);
    rb_define_singleton_method(native, "end_request", end_request, 3);
    rb_define_singleton_method(native, "catch_if_slow", catch_if_slow, 4);
    rb_define_singleton_method(native, "take_caught", take_caught, 1);
    rb_define_singleton_method(native, "enter_request", enter_request, 1);
    rb_define_singleton_method(native, "leave_request", leave_request, 1);
    rb_define_singleton_method(native, "count_objects", count_objects, 1);
    rb_define_singleton_method(native, "current_request", current_request, 0);
    rb_define_singleton_method(native, "request_id", request_id, 1);
}
