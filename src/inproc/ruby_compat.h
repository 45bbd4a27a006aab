/* Ruby's headers, and what differs between its versions. The time accounting does not include this, so it can be tested
 * without Ruby. */
#ifndef RBL_INPROC_RUBY_COMPAT_H
#define RBL_INPROC_RUBY_COMPAT_H

#include "base/common.h"

#include <ruby.h>
#include <ruby/debug.h>
#include <ruby/thread.h>
#include <ruby/version.h>

#define RBL_RUBY (RUBY_API_VERSION_MAJOR * 100 + RUBY_API_VERSION_MINOR)

/* Without this fence the VM may publish a frame before it has filled it. Ruby 3.4 was the first to have it in every
 * release, and a precompiled extension cannot tell which release it will meet. */
#if defined(RBL_PRECOMPILED)
#define RBL_FRAMES_ARE_FENCED (RBL_RUBY >= 304)
#elif defined(HAVE_DECL_ATOMIC_SIGNAL_FENCE) && HAVE_DECL_ATOMIC_SIGNAL_FENCE
#define RBL_FRAMES_ARE_FENCED true
#else
#define RBL_FRAMES_ARE_FENCED false
#endif

/* A String's bytes; empty for any other value. */
static inline rbl_text rbl_heap_text(VALUE string) {
    if (!RB_TYPE_P(string, T_STRING)) return (rbl_text){"", 0};
    return (rbl_text){RSTRING_PTR(string), (size_t)RSTRING_LEN(string)};
}

#endif
