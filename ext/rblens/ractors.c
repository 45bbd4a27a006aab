/* Lets the memory modes take their hooks away before a Ractor is made. */
#include "binding.h"

#include "capture/inproc/sampler.h"

static VALUE watch;

static VALUE new_ractor(int argc, VALUE *argv, VALUE self) {
    (void)self;
    rbl_sampler_expect_ractor();
    return rb_call_super_kw(argc, argv, RB_PASS_CALLED_KEYWORDS);
}

bool rbl_watch_ractors(void) {
#ifdef HAVE_RB_EXT_RACTOR_SAFE
    VALUE ractor = rb_path2class("Ractor");
    rb_prepend_module(rb_singleton_class(ractor), watch);
    return rb_funcall(ractor, rb_intern("count"), 0) != INT2FIX(1);
#else
    return false;
#endif
}

void rbl_define_ractors(VALUE native) {
    watch = rb_define_module_under(native, "RactorWatch");
    rb_define_method(watch, "new", new_ractor, -1);
}
