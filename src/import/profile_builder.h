/* Adds what an importer finds to a profile, and keeps it within the limits. The first failure is kept, and after it
 * nothing more is added, so an importer checks only to end its loops. */
#ifndef RBL_IMPORT_PROFILE_BUILDER_H
#define RBL_IMPORT_PROFILE_BUILDER_H

#include "base/clock.h"
#include "base/error.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "profile/profile.h"

#define RBL_BYTES_NOTE "This file holds only bytes, so each of its samples is shown as one object."

typedef struct {
    rbl_profile *profile;
    const char *name;
    const char *format; /* the importer sets it first */
    bool fileless;      /* the format may omit files, so a function without one need not be C */
    rbl_error *error;
    rbl_status status;
    /* Formats refer to a name or a list any number of times, so a small file could ask for endless work. */
    int64_t work_left;
    int64_t epoch, interval;
    size_t first_process;
    rbl_map process_by_pid;
    rbl_labels_id attributes;
    rbl_ids depths; /* by stack */
} rbl_builder;

rbl_builder rbl_builder_begin(rbl_profile *profile, const char *name, size_t size, rbl_error *error);

/* Frees the builder, and returns its status. */
rbl_status rbl_builder_end(rbl_builder *in);

static inline bool rbl_builder_ok(const rbl_builder *in) {
    return in->status == RBL_OK;
}

/* Each fails unless `condition` holds, and returns rbl_builder_ok. `fault` and `limit` become part of a sentence. */
bool rbl_builder_require(rbl_builder *in, bool condition, const char *fault);
bool rbl_builder_within(rbl_builder *in, bool condition, const char *limit);
bool rbl_builder_allocated(rbl_builder *in, bool condition);

/* Takes steps, or bytes, from `work_left`. */
bool rbl_builder_work(rbl_builder *in, size_t steps);

/* Rounds a weight, a time or a count, which must be from 0 to RBL_MAX_SUM. */
int64_t rbl_builder_amount(rbl_builder *in, double amount);

/* Call once, before any thread is added. `epoch` is UTC nanoseconds, or 0 if the file has no date. */
void rbl_builder_open(rbl_builder *in, rbl_mode mode, double epoch);

/* At most once for a key. */
void rbl_builder_attribute(rbl_builder *in, const char *key, rbl_text value);

/* Adds the counts of ticks. */
void rbl_builder_ticks(rbl_builder *in, double recorded, double missed);

/* Returns the index of a new thread. */
uint32_t rbl_builder_thread(rbl_builder *in, rbl_text name, uint32_t pid, uint32_t tid, bool main);

rbl_string_id rbl_builder_string(rbl_builder *in, rbl_text text);

/* Its kind follows from its name and file, as each tool marks them. A line that is out of range is unknown. */
rbl_function_id rbl_builder_function(rbl_builder *in, rbl_text name, rbl_text file, double line);
rbl_function_id rbl_builder_native_function(rbl_builder *in, rbl_text name, rbl_text file, double line);
rbl_frame_id rbl_builder_frame(rbl_builder *in, rbl_function_id function, double line);
rbl_stack_id rbl_builder_push(rbl_builder *in, rbl_stack_id parent, rbl_frame_id frame);

/* Adds `sample` with `weight`, which is nanoseconds or a count depending on the mode. Its start is relative to the
 * file's, and is moved up to the end of the thread's last sample if earlier. Stack 0 is `(lost)`. A running sample in
 * the GC gets that state. */
void rbl_builder_sample(rbl_builder *in, rbl_sample sample, double weight);

void rbl_builder_span(rbl_builder *in, uint32_t thread, rbl_text name, double start, double end);

/* Sorts the values and returns their median; 0 if there are none. */
double rbl_median(double *values, size_t count);

/* Sorts gaps between samples, and returns one that neither a wait nor a busy machine is likely to have stretched. */
double rbl_short_gap(double *gaps, size_t count);

/* The nanoseconds in a unit such as "milliseconds"; 0 if it is not a unit of time. */
double rbl_unit_length(rbl_text unit);

#endif
