/* RbLens::Native::UploadQueue: see push/upload_queue.h. The methods that use the disk return an Async. */
#include "async_task.h"

#include "base/clock.h"
#include "push/endpoint.h"
#include "push/upload_queue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* A cancelled call may still be running when the next one begins, or when the Ruby object is collected. */
typedef struct {
    rbl_upload_queue *upload_queue;
    pthread_mutex_t lock;
    atomic_int references;
    pid_t pid;
} shared_queue;

typedef struct {
    shared_queue *shared;
    int status;
    int64_t retry_after, wait;
    char response[RBL_RESPONSE_SIZE];
    size_t response_len;
    rbl_buf url, body;
    rbl_error warning;
} upload_queue_call;

/* A forked child leaks the queue, since the fork may have copied it in an inconsistent state. */
static void release_queue(void *data) {
    shared_queue *shared = data;
    if (shared->pid != getpid() || --shared->references > 0) return;
    rbl_upload_queue_free(shared->upload_queue);
    pthread_mutex_destroy(&shared->lock);
    free(shared);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "rblens/upload_queue", .function = {.dfree = release_queue}};

static VALUE create(VALUE class, VALUE directory, VALUE receiver) {
    VALUE self = rb_data_typed_object_wrap(class, NULL, &TYPE);
    shared_queue *shared = calloc(1, sizeof *shared);
    if (!shared) return rbl_raise_out_of_memory(), Qnil;
    pthread_mutex_init(&shared->lock, NULL);
    shared->references = 1;
    shared->pid = getpid();
    RTYPEDDATA_DATA(self) = shared;
    rbl_error error;
    rbl_status status =
        rbl_upload_queue_new(StringValueCStr(directory), StringValueCStr(receiver), &shared->upload_queue, &error);
    rbl_raise_unless_ok(status, &error);
    return self;
}

static void free_call(void *data) {
    upload_queue_call *call = data;
    release_queue(call->shared);
    rbl_buf_free(&call->url);
    rbl_buf_free(&call->body);
    free(call);
}

static VALUE start(VALUE self, const rbl_async_ops *ops, const upload_queue_call *fields) {
    shared_queue *shared = rb_check_typeddata(self, &TYPE);
    upload_queue_call *call = malloc(sizeof *call);
    if (!call) return rbl_raise_out_of_memory(), Qnil;
    *call = *fields;
    call->shared = shared;
    shared->references++;
    return rbl_async_new(ops, call);
}

static rbl_status take_payload(void *data, rbl_error *error) {
    upload_queue_call *call = data;
    pthread_mutex_lock(&call->shared->lock);
    const rbl_payload *payload = rbl_upload_queue_next(call->shared->upload_queue);
    if (payload) rbl_buf_put(&call->url, payload->url.items, payload->url.len - 1);
    if (payload) rbl_buf_put(&call->body, payload->body.items, payload->body.len);
    (void)rbl_upload_queue_warning(call->shared->upload_queue, &call->warning);
    pthread_mutex_unlock(&call->shared->lock);
    return call->url.failed || call->body.failed ? rbl_fail_memory(error) : RBL_OK;
}

static rbl_status take_response(void *data, rbl_error *error) {
    (void)error;
    upload_queue_call *call = data;
    pthread_mutex_lock(&call->shared->lock);
    call->wait = rbl_upload_queue_on_response(call->shared->upload_queue, call->status, call->retry_after,
                                              (rbl_text){call->response, call->response_len});
    (void)rbl_upload_queue_warning(call->shared->upload_queue, &call->warning);
    pthread_mutex_unlock(&call->shared->lock);
    return RBL_OK;
}

static VALUE string_of(const rbl_buf *buf) {
    return rb_str_new(rbl_buf_text(buf).bytes, (long)buf->len);
}

static VALUE with_warning(const upload_queue_call *call, VALUE result) {
    return rb_assoc_new(result, call->warning.message[0] ? rb_utf8_str_new_cstr(call->warning.message) : Qnil);
}

static VALUE payload_of(void *data) {
    const upload_queue_call *call = data;
    return with_warning(call, call->url.len ? rb_assoc_new(string_of(&call->url), string_of(&call->body)) : Qnil);
}

static VALUE wait_of(void *data) {
    const upload_queue_call *call = data;
    return with_warning(call, DBL2NUM(rbl_seconds(call->wait)));
}

/* The Async's value is a pair: a URL and a body, or nil; and a warning, or nil. */
static VALUE next(VALUE self) {
    static const rbl_async_ops OPS = {take_payload, payload_of, free_call};
    return start(self, &OPS, &(upload_queue_call){0});
}

/* The Async's value is a pair: how long to wait; and a warning, or nil. Times are seconds. */
static VALUE on_response(VALUE self, VALUE status, VALUE retry_after, VALUE body) {
    static const rbl_async_ops OPS = {take_response, wait_of, free_call};
    upload_queue_call call = {.status = NUM2INT(status)};
    call.retry_after = rbl_clamp(NUM2LL(retry_after), 0, INT32_MAX) * RBL_SECOND;
    StringValue(body);
    call.response_len = (size_t)rbl_min(RSTRING_LEN(body), RBL_RESPONSE_SIZE);
    memcpy(call.response, RSTRING_PTR(body), call.response_len);
    return start(self, &OPS, &call);
}

/* "Name: value", each ended by a NUL. They come from the environment, which is safe to read only with the GVL. */
static VALUE headers(VALUE class, VALUE receiver) {
    (void)class;
    rbl_buf lines = {0};
    rbl_put_headers(&lines, StringValueCStr(receiver));
    VALUE text = lines.failed ? Qnil : string_of(&lines);
    rbl_buf_free(&lines);
    if (NIL_P(text)) rbl_raise_out_of_memory();
    return text;
}

void rbl_define_upload_queue(VALUE native) {
    VALUE class = rb_define_class_under(native, "UploadQueue", rb_cObject);
    rb_undef_alloc_func(class);
    rb_define_const(class, "CONNECT_TIMEOUT", INT2FIX(RBL_CONNECT_TIMEOUT));
    rb_define_const(class, "REQUEST_TIMEOUT", INT2FIX(RBL_REQUEST_TIMEOUT));
    rb_define_const(class, "RESPONSE_SIZE", INT2FIX(RBL_RESPONSE_SIZE));
    rb_define_singleton_method(class, "new", create, 2);
    rb_define_singleton_method(class, "headers", headers, 1);
    rb_define_method(class, "next", next, 0);
    rb_define_method(class, "on_response", on_response, 3);
}
