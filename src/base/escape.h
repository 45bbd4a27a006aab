/* Makes names from a profiled program, which are arbitrary bytes, safe as text. In every function a byte that is not
 * part of well-formed UTF-8 becomes the four letters \xNN, so different names stay different. */
#ifndef RBL_BASE_ESCAPE_H
#define RBL_BASE_ESCAPE_H

#include "base/output_stream.h"

/* A JSON string, with its quotes. `</` and `<!` are escaped too, so the result can stand inside a script element. */
void rbl_out_json(rbl_out *out, rbl_text text);

/* Returns what to write for an ASCII character, or NULL to keep it. */
typedef const char *rbl_replacer(char letter);

/* One line of printable UTF-8: control characters, line separators and non-characters also become \xNN.
 * `replace`, which may be NULL, then applies a format's own escapes, to those backslashes too. */
void rbl_out_printable(rbl_out *out, rbl_text text, rbl_replacer *replace);

#endif
