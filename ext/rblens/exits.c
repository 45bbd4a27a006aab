/* Writes the recordings before the calls that end a process without running its exit handlers. */
#include "binding.h"

#include "capture/inproc/sampler.h"

static VALUE for_objects, for_kernel, for_process;

static VALUE leave(int argc, VALUE *argv, VALUE self) {
    (void)self;
    rbl_sampler_checkpoint();
    return rb_call_super_kw(argc, argv, RB_PASS_CALLED_KEYWORDS);
}

static VALUE watch_exits(VALUE self) {
    rb_include_module(rb_cObject, for_objects);
    rb_prepend_module(rb_singleton_class(rb_mKernel), for_kernel);
    rb_prepend_module(rb_singleton_class(rb_mProcess), for_process);
    return self;
}

void rbl_define_exits(VALUE native) {
    static const char *const names[] = {"exec", "exit!"};
    for_objects = rb_define_module_under(native, "Exits");
    for_kernel = rb_define_module_under(native, "KernelExits");
    for_process = rb_define_module_under(native, "ProcessExits");
    for (size_t i = 0; i < RBL_COUNT(names); i++) {
        rb_define_private_method(for_objects, names[i], leave, -1);
        rb_define_method(for_kernel, names[i], leave, -1);
        rb_define_method(for_process, names[i], leave, -1);
    }
    rb_define_method(for_process, "daemon", leave, -1);
    rb_define_singleton_method(native, "watch_exits", watch_exits, 0);
}
