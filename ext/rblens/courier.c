/* RbLens::Native::Courier: see push/courier.h. One thread uses it. */
#include "binding.h"

#include "base/clock.h"
#include "push/courier.h"

#include <ruby/thread.h>
#include <unistd.h>

typedef struct {
    rbl_courier *courier;
    pid_t pid;
} holder;

/* A fork may have caught it in the middle of anything. */
static void free_holder(void *data) {
    holder *it = data;
    if (it->pid == getpid()) rbl_courier_free(it->courier);
    xfree(it);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "rblens/courier", .function = {.dfree = free_holder}};

static VALUE create(VALUE class, VALUE directory, VALUE receiver) {
    VALUE self = rb_data_typed_object_zalloc(class, sizeof(holder), &TYPE);
    holder *it = RTYPEDDATA_DATA(self);
    rbl_error error;
    it->pid = getpid();
    rbl_raise_unless_ok(rbl_courier_new(StringValueCStr(directory), StringValueCStr(receiver), &it->courier, &error),
                        &error);
    return self;
}

static rbl_courier *unwrap(VALUE self) {
    return ((holder *)rb_check_typeddata(self, &TYPE))->courier;
}

static void *find_next(void *courier) {
    return (void *)rbl_courier_next(courier);
}

static VALUE string_of(const rbl_buf *buf) {
    return rb_str_new(rbl_buf_text(buf).bytes, (long)buf->len);
}

/* A URL and headers, with their NULs, and a body; or nil. */
static VALUE next(VALUE self) {
    const rbl_parcel *parcel = rb_thread_call_without_gvl(find_next, unwrap(self), NULL, NULL);
    if (!parcel) return Qnil;
    return rb_ary_new_from_args(3, string_of(&parcel->url), string_of(&parcel->headers), string_of(&parcel->body));
}

/* Times are seconds. */
static VALUE hear(VALUE self, VALUE status, VALUE retry_after, VALUE why) {
    int64_t after = rbl_clamp(NUM2LL(retry_after), 0, INT32_MAX) * RBL_SECOND;
    return DBL2NUM(rbl_seconds(rbl_courier_hear(unwrap(self), NUM2INT(status), after, StringValueCStr(why))));
}

static VALUE complaint(VALUE self) {
    rbl_error text;
    return rbl_courier_complaint(unwrap(self), &text) ? rb_utf8_str_new_cstr(text.message) : Qnil;
}

void rbl_define_courier(VALUE native) {
    VALUE class = rb_define_class_under(native, "Courier", rb_cObject);
    rb_undef_alloc_func(class);
    rb_define_const(class, "CONNECT_PATIENCE", INT2FIX(RBL_CONNECT_PATIENCE));
    rb_define_const(class, "REQUEST_PATIENCE", INT2FIX(RBL_REQUEST_PATIENCE));
    rb_define_singleton_method(class, "new", create, 2);
    rb_define_method(class, "next", next, 0);
    rb_define_method(class, "hear", hear, 3);
    rb_define_method(class, "complaint", complaint, 0);
}
