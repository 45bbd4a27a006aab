/* Calls that block with the GVL and never retry, as those of some database clients do. Each is true if it ran whole. */
#include <poll.h>
#include <ruby.h>
#include <unistd.h>

static VALUE call_usleep(VALUE self, VALUE milliseconds) {
    (void)self;
    return usleep(NUM2UINT(milliseconds) * 1000) == 0 ? Qtrue : Qfalse;
}

static VALUE call_poll(VALUE self, VALUE milliseconds) {
    (void)self;
    return poll(NULL, 0, NUM2INT(milliseconds)) == 0 ? Qtrue : Qfalse;
}

static VALUE call_write(VALUE self, VALUE fd, VALUE bytes) {
    (void)self;
    return write(NUM2INT(fd), RSTRING_PTR(bytes), (size_t)RSTRING_LEN(bytes)) == RSTRING_LEN(bytes) ? Qtrue : Qfalse;
}

void Init_blocker(void) {
    VALUE blocker = rb_define_module("Blocker");
    rb_define_singleton_method(blocker, "usleep", call_usleep, 1);
    rb_define_singleton_method(blocker, "poll", call_poll, 1);
    rb_define_singleton_method(blocker, "write", call_write, 2);
}
