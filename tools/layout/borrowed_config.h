/* Lets one Ruby's config.h serve the source of another: these are what `configure` defines in only some versions. */
#include "ruby/config.h"

#undef RUBY_JMP_BUF
#if RELEASE < 27
#define RUBY_JMP_BUF jmp_buf
#endif

#if RELEASE < 30
#define HAVE_CLOCKID_T 1
#define HAVE_PROTOTYPES 1
#define HAVE_STDARG_PROTOTYPES 1
#define RETSIGTYPE void
#endif

#define THREAD_IMPL_H "thread_pthread.h"
