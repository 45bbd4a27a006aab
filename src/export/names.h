/* What the formats call things, and a table of names that are already escaped for one format. */
#ifndef RBL_EXPORT_NAMES_H
#define RBL_EXPORT_NAMES_H

#include "base/escape.h"
#include "profile/profile.h"

/* Never empty: readers drop a frame that has no name. */
rbl_text rbl_function_name(const rbl_tables *tables, rbl_function_id function);

/* Text is written to `out`, piece by piece, and then becomes one entry. */
typedef struct {
    rbl_strings strings;
    rbl_buf scratch;
    rbl_out *out;
} rbl_names;

/* The caller frees the table even when this is false. It must not move while it is in use. */
bool rbl_names_init(rbl_names *names);

/* Interns what was written to `out` since the last call. */
uint32_t rbl_names_take(rbl_names *names);

/* Interns `text` as rbl_out_printable writes it. */
uint32_t rbl_names_add(rbl_names *names, rbl_text text, rbl_replacer *replace);

void rbl_names_put(const rbl_names *names, uint32_t id, rbl_out *out);

/* False if memory ran out at any time. */
bool rbl_names_free(rbl_names *names);

#endif
