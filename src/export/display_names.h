/* The names of functions, threads and profiles in exports, and a table of names that are escaped for one format. */
#ifndef RBL_EXPORT_DISPLAY_NAMES_H
#define RBL_EXPORT_DISPLAY_NAMES_H

#include "base/escape.h"
#include "profile/profile.h"

/* Never empty: readers drop a frame that has no name. */
rbl_text rbl_function_name(const rbl_tables *tables, rbl_function_id function);

/* The same, for formats that show only names: code that has no name of its own, such as `<top (required)>`, gets its
 * file. Replaces the contents of `buf`, and is valid until that next changes. */
rbl_text rbl_function_title(const rbl_profile *profile, rbl_function_id function, rbl_string_id script, rbl_buf *buf);

/* The file whose `<main>` is at the root of the stacks, and so needs no path; 0 if there are several. */
rbl_string_id rbl_main_script(const rbl_tables *tables);

/* The thread's name and place, with its Ractor unless that is the main one, and with its pid on request.
 * Replaces the contents of `buf`, and is valid until that next changes. */
rbl_text rbl_thread_title(const rbl_profile *profile, uint32_t thread, bool with_pid, rbl_buf *buf);

/* The command that was profiled, or "ruby". */
rbl_text rbl_profile_title(const rbl_profile *profile);

/* Writes at most `limit` bytes of `text` as rbl_out_printable does, and an ellipsis if there were more. */
void rbl_put_shortened(rbl_out *out, rbl_text text, size_t limit, rbl_replacer *replace);

/* Text is written to `out` in any number of calls, and rbl_names_take then makes it one entry. */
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
