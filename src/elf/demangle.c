#include "elf/demangle.h"

#include "base/text.h"

/* Either library is linked in. Loading libstdc++ into a program could keep it from loading a newer one. */
#if defined(RBL_LIBIBERTY)
#include <libiberty/demangle.h>

const char *const rbl_demangled_languages = "C++ and Rust";

/* The output is capped, since a short mangled name can expand to any length. */
static void put(const char *bytes, size_t len, void *out) {
    enum { MAX_NAME = 1 << 14 };
    if (((rbl_buf *)out)->len < MAX_NAME) rbl_buf_put(out, bytes, len);
}

static bool demangle(const char *symbol, rbl_buf *out) {
    size_t before = out->len;
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, put, out)) return true;
    out->len = before;
    if (cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI, put, out)) return true;
    out->len = before;
    return false;
}

#elif defined(RBL_LIBSUPCXX)

char *cxa_demangle(const char *symbol, char *buffer, size_t *len, int *status) __asm__("__cxa_demangle");

const char *const rbl_demangled_languages = "C++";

static bool demangle(const char *symbol, rbl_buf *out) {
    char *name = cxa_demangle(symbol, NULL, NULL, &(int){0});
    bool done = name;
    if (name) rbl_buf_puts(out, name);
    free(name);
    return done;
}

#else

const char *const rbl_demangled_languages = NULL;

static bool demangle(const char *symbol, rbl_buf *out) {
    return (void)symbol, (void)out, false;
}

#endif

void rbl_demangle(const char *symbol, rbl_buf *out) {
    /* Rust's older names have dots of their own, but end in a hash and an E. */
    bool mangled = strncmp(symbol, "_Z", 2) == 0 || strncmp(symbol, "_R", 2) == 0;
    const char *hash = mangled ? strstr(symbol, "17h") : NULL;
    const char *from = hash && strchr(hash, 'E') ? strrchr(hash, 'E') : symbol + (*symbol != '\0');
    size_t len = (size_t)(from - symbol) + strcspn(from, ".@");
    char bare[RBL_MAX_MANGLED + 1];
    mangled = mangled && len <= RBL_MAX_MANGLED;
    if (mangled) *(char *)mempcpy(bare, symbol, len) = '\0';
    if (!mangled || !demangle(bare, out)) rbl_buf_put(out, symbol, len);
}
