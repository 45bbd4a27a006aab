/* The declarations that the extension's C files share. All of these run with the GVL. */
#ifndef RBL_EXT_EXT_COMMON_H
#define RBL_EXT_EXT_COMMON_H

#include <ruby.h>

#include "base/error.h"

/* Raises the RbLens::Error that fits, unless `status` is RBL_OK. */
void rbl_raise_unless_ok(rbl_status status, const rbl_error *error);

/* Raises RbLens::Error, which unlike NoMemoryError a plain `rescue` catches. */
void rbl_raise_out_of_memory(void);

/* The bytes of a String, which the caller keeps alive and unchanged. */
static inline rbl_text rbl_string_text(VALUE string) {
    return (rbl_text){RSTRING_PTR(string), (size_t)RSTRING_LEN(string)};
}

/* Yields to the block without arguments. It has the signature that rb_ensure needs. */
VALUE rbl_call_block(VALUE unused);

/* Whether the methods that are defined next may be called from any Ractor. */
void rbl_allow_ractors(bool allow);

/* Replaces `owner`'s own method, if it has one, after setting `original` for rbl_call_original. */
void rbl_wrap(VALUE owner, const char *name, VALUE (*wrapper)(int, VALUE *, VALUE), VALUE *original);

/* Passes on the wrapper's arguments, keywords and block. */
VALUE rbl_call_original(VALUE original, int argc, const VALUE *argv, VALUE self);

/* Defines the wrapper `name`, which calls `body` with `name`_original and then its own arguments. */
#define RBL_WRAPPER(name, body)                                                                                        \
    static VALUE name##_original;                                                                                      \
    static VALUE name(int argc, VALUE *argv, VALUE self) {                                                             \
        return body(name##_original, argc, argv, self);                                                                \
    }

/* A wrapped call, for rb_ensure. */
typedef struct {
    VALUE original;
    int argc;
    const VALUE *argv;
    VALUE self, result;
} rbl_wrapped_call;

void rbl_define_recording(VALUE native);
void rbl_define_output(VALUE native);
void rbl_define_store_listing(VALUE native);
void rbl_define_labels(VALUE native);
void rbl_define_requests(VALUE native);
void rbl_define_upload_queue(VALUE native);
void rbl_define_samples(VALUE native);
void rbl_define_stackprof_stack_counts(VALUE native);
void rbl_define_process_hooks(VALUE native);

/* Wrap the Ractor methods, and `trap`, so that the sampler is notified when a Ractor begins or ends, and before the
 * program traps a signal. */
void rbl_watch_ractors(void);
void rbl_watch_traps(void);

/* Wraps the Ractor methods in which an interrupt is unsafe, if this Ruby has any. */
void rbl_guard_ractor_waits(void);

/* From Ruby 3.0. */
bool rbl_is_in_main_ractor(void);

/* Wraps Fiber.set_scheduler, so that the sampler is told of the fibers that wait in a scheduler. */
void rbl_watch_schedulers(void);

/* Passes the labels that threads already have to a sampler that has just started. */
void rbl_labels_replay(void);

#endif
