/* Lets a profile have more samples than fit in memory. Those of a large one go to its `log` as they are read, and its
 * `samples` are then only their sums. Many spans go to its `span_log` likewise. docs/internals/reading.md has the
 * rules. */
#ifndef RBL_PROFILE_FOLDING_H
#define RBL_PROFILE_FOLDING_H

#include "profile/profile.h"

/* The `fold_above` of a command that needs no timeline. */
enum { RBL_FOLD_ABOVE = 200000 };

/* An empty log whose memory suits the profile. NULL when memory runs out. */
rbl_sample_log *rbl_profile_new_log(const rbl_profile *profile);

/* For readers: moves `samples` and `events` to their logs, once there are more of either than `fold_above`. False when
 * memory runs out. */
bool rbl_profile_spill(rbl_profile *profile);

/* Changes or removes samples, in their order. The sums are stale until rbl_profile_fold. False when memory runs out. */
bool rbl_profile_edit_samples(rbl_profile *profile, rbl_sample_edit *edit, void *context);

/* Says whether to keep a span, and may change it. */
typedef bool rbl_span_edit(void *context, rbl_event *span);

/* Changes or removes spans, in their order. False when memory runs out. */
bool rbl_profile_edit_spans(rbl_profile *profile, rbl_span_edit *edit, void *context);

/* Makes `samples` the sums of the log, if there is one. False when memory runs out. */
bool rbl_profile_fold(rbl_profile *profile);

enum { RBL_FOLD_BATCH = 64 };

/* Sums samples that differ only in their times, thread, fiber or request. Their requests must have one name, and all or
 * none must have begun on the sample's own thread. A sum has the other fields of its first sample, and sums are in the
 * order of those. Set `profile`, and zero the rest. */
typedef struct {
    const rbl_profile *profile;
    rbl_sample_list sums;
    rbl_pool kinds; /* all that tells sums apart, but the stack */
    rbl_map index;
    uint32_t kind; /* of the last sample */
    /* Samples are added in batches, so that their cache misses overlap. */
    size_t pending;
    uint64_t keys[RBL_FOLD_BATCH];
    rbl_sample batch[RBL_FOLD_BATCH];
    bool failed;
} rbl_sample_folder;

void rbl_sample_folder_add(rbl_sample_folder *folder, const rbl_sample *sample);

/* Frees all but the sums, which the caller then owns. False if memory ran out. */
bool rbl_sample_folder_finish(rbl_sample_folder *folder, rbl_sample_list *sums);

#endif
