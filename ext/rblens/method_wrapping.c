/* Wraps core methods in place. Under a prepended module, a library's later alias chain would call itself for ever. */
#include "ext_common.h"

/* rb_method_boundp would cache the method in a module, in a table that Ruby 4.0 does not update when it compacts. */
static bool has_method(VALUE owner, const char *test, ID name) {
    return RTEST(rb_funcall(owner, rb_intern(test), 1, ID2SYM(name)));
}

/* The owner's own method, behind any that were prepended; nil if it has none. */
static VALUE own_method(VALUE owner, ID name) {
    if (!has_method(owner, "method_defined?", name) && !has_method(owner, "private_method_defined?", name)) return Qnil;
    VALUE method = rb_funcall(owner, rb_intern("instance_method"), 1, ID2SYM(name));
    while (!NIL_P(method) && rb_funcall(method, rb_intern("owner"), 0) != owner) {
        method = rb_funcall(method, rb_intern("super_method"), 0);
    }
    return method;
}

void rbl_wrap(VALUE owner, const char *name, VALUE (*wrapper)(int, VALUE *, VALUE), VALUE *original) {
    ID id = rb_intern(name);
    VALUE method = OBJ_FROZEN(owner) ? Qnil : own_method(owner, id);
    if (NIL_P(method)) return;
    rb_gc_register_mark_object(method);
    *original = method;
    bool is_public = !has_method(owner, "private_method_defined?", id);
    VALUE verbose = ruby_verbose;
    if (RTEST(verbose)) ruby_verbose = Qfalse; /* or `ruby -w` would warn of the redefinition */
    rbl_allow_ractors(true);
    if (is_public) {
        rb_define_method(owner, name, wrapper, -1);
    } else {
        rb_define_private_method(owner, name, wrapper, -1);
    }
    rbl_allow_ractors(false);
    ruby_verbose = verbose;
}

VALUE rbl_call_original(VALUE original, int argc, const VALUE *argv, VALUE self) {
    return rb_method_call_kw(argc, argv, rb_funcall(original, rb_intern("bind"), 1, self), RB_PASS_CALLED_KEYWORDS);
}
