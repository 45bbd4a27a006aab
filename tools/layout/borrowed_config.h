/* Lets the config.h of one Ruby for Linux with glibc serve the source of another, on each platform. These are what
 * `configure` defines in only some versions, or only on some platforms. */
#include "ruby/config.h"

#include <limits.h> /* for __GLIBC__ */

/* Up to 3.0 a thread holds one of these. From 2.7 it is five words wherever __builtin_setjmp is used. */
#undef RUBY_JMP_BUF
#ifdef __APPLE__
#define RUBY_JMP_BUF sigjmp_buf
#elif RELEASE < 27
#define RUBY_JMP_BUF jmp_buf
#endif

/* clang lacks the built-in ones on arm64. */
#undef RUBY_SETJMP
#undef RUBY_LONGJMP
#define RUBY_SETJMP(env) 0
#define RUBY_LONGJMP(env, value) abort()

#if RELEASE < 30
#define HAVE_CLOCKID_T 1
#define HAVE_PROTOTYPES 1
#define HAVE_STDARG_PROTOTYPES 1
#define RETSIGTYPE void
#endif

#if RELEASE >= 41
#define HAVE_GCC_ATOMIC_BUILTINS_64 1
#undef USE_ZJIT
#define USE_ZJIT 1
#endif

#define THREAD_IMPL_H "thread_pthread.h"

/* Optional libraries, whose headers zig lacks. */
#undef HAVE_GMP_H
#undef HAVE_LIBGMP
#undef HAVE_SANITIZER_ASAN_INTERFACE_H
#undef HAVE_SANITIZER_TSAN_INTERFACE_H
#undef HAVE_VALGRIND_MEMCHECK_H

#ifndef __x86_64__
#undef HAVE_X86INTRIN_H
#endif

#ifndef __GLIBC__
#undef HAVE_MALLOC_TRIM
#endif

#ifdef __APPLE__
#define HAVE_STRLCAT 1
#define HAVE_STRLCPY 1
#undef HAVE_MALLOC_H
#undef HAVE_MALLOC_USABLE_SIZE
#undef HAVE_SYS_PRCTL_H
#undef HAVE_SYS_USER_H
#endif
