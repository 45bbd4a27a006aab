/* Turns a symbol into the name that its author wrote. */
#ifndef RBL_ELF_DEMANGLE_H
#define RBL_ELF_DEMANGLE_H

#include "base/byte_buffer.h"

/* A longer symbol stays mangled. */
enum { RBL_MAX_MANGLED = 1024 };

/* What can be demangled, which depends on the libraries that the build found: "C++ and Rust", "C++", or NULL. */
extern const char *const rbl_demangled_languages;

/* Appends the demangled name, without a symbol version or a compiler's suffix such as .cold or .isra.0. */
void rbl_demangle(const char *symbol, rbl_buf *out);

#endif
