/* Defines RbLens::Native, the private half of the gem. */
#include "ext_common.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"
#include "inproc/sampler.h"

void rbl_raise_unless_ok(rbl_status status, const rbl_error *error) {
    if (status == RBL_OK) return;
    const char *name = status == RBL_USAGE ? "RbLens::UsageError" : status == RBL_IO ? "RbLens::OutputError" : NULL;
    rb_exc_raise(rb_exc_new_str(rb_path2class(name ? name : "RbLens::Error"), rb_utf8_str_new_cstr(error->message)));
}

void rbl_raise_out_of_memory(void) {
    rbl_error error;
    rbl_raise_unless_ok(rbl_fail_memory(&error), &error);
}

VALUE rbl_call_block(VALUE unused) {
    (void)unused;
    return rb_yield_values(0);
}

void rbl_allow_ractors(bool allow) {
#ifdef HAVE_RB_EXT_RACTOR_SAFE
    rb_ext_ractor_safe(allow);
#else
    (void)allow;
#endif
}

static VALUE call_forked(VALUE rblens) {
    return rb_funcall(rblens, rb_intern("forked"), 0);
}

/* Called in a forked child, at any point of the program, so an exception of ours must not escape. */
static void on_restart(void) {
    rbl_labels_replay();
    VALUE before = rb_errinfo();
    int failed = 0;
    rb_protect(call_forked, rb_path2class("RbLens"), &failed);
    if (failed) rb_set_errinfo(before);
}

static VALUE prepare(VALUE self, VALUE own_code, VALUE public_only) {
    rbl_sampler_setup setup = {.caller = "RbLens::Native.prepare",
                               .own_code = StringValueCStr(own_code),
                               .public_only = RTEST(public_only),
                               .on_restart = on_restart};
    rbl_error error;
    rbl_raise_unless_ok(rbl_sampler_prepare(&setup, &error), &error);
    RB_GC_GUARD(own_code);
    return self;
}

static VALUE parse_duration(VALUE self, VALUE text) {
    (void)self;
    int64_t duration = 0;
    StringValue(text);
    if (memchr(RSTRING_PTR(text), 0, (size_t)RSTRING_LEN(text))) return Qnil;
    return rbl_duration_parse(StringValueCStr(text), &duration) ? DBL2NUM(rbl_seconds(duration)) : Qnil;
}

static VALUE parse_size(VALUE self, VALUE text) {
    (void)self;
    int64_t size = 0;
    return rbl_text_size(rbl_string_text(StringValue(text)), &size) ? LL2NUM(size) : Qnil;
}

__attribute__((visibility("default"))) void Init_rblens(void);

void Init_rblens(void) {
    VALUE rblens = rb_define_module("RbLens");
    VALUE native = rb_define_module_under(rblens, "Native");
    rb_define_const(rblens, "VERSION", rb_obj_freeze(rb_usascii_str_new_cstr(RBL_VERSION)));
    rb_define_const(native, "MIN_INTERVAL", DBL2NUM(rbl_seconds(RBL_MIN_INTERVAL)));
    rb_define_const(native, "MAX_INTERVAL", DBL2NUM(rbl_seconds(RBL_MAX_INTERVAL)));
    rb_define_const(native, "MAX_EVERY", INT2NUM(RBL_MAX_EVERY));
    rb_define_singleton_method(native, "prepare", prepare, 2);
    rb_define_singleton_method(native, "parse_duration", parse_duration, 1);
    rb_define_singleton_method(native, "parse_size", parse_size, 1);
    rb_define_const(native, "STORE_SIZE", LL2NUM(RBL_STORE_SIZE));
    rbl_define_recording(native);
    rbl_define_upload_queue(native);
    rbl_allow_ractors(true);
    rbl_define_output(native);
    rbl_define_labels(native);
    rbl_define_requests(native);
    rbl_define_samples(native);
    rbl_define_stackprof_stack_counts(native);
    rbl_define_process_hooks(native);
}
