/* Sums a profile's weight by gem, file, thread or the values of a label: the rows of --by. */
#ifndef RBL_ANALYSIS_GROUPS_H
#define RBL_ANALYSIS_GROUPS_H

#include "analysis/group_durations.h"
#include "base/error.h"

/* RBL_GROUP_ENTRY is the app's outermost method, used in place of a route or a job when profiling another process. */
typedef enum {
    RBL_GROUP_GEM,
    RBL_GROUP_FILE,
    RBL_GROUP_THREAD,
    RBL_GROUP_REQUIRE,
    RBL_GROUP_LABEL,
    RBL_GROUP_ENTRY
} rbl_group_kind;

typedef struct {
    uint32_t name; /* in the list's `names` */
    int64_t total;
    int64_t objects, bytes;
    int64_t on_cpu;     /* the part of `total` from samples that were running, native or collecting garbage */
    rbl_frame_id chief; /* the Ruby line that spent the most of `total`, for a label the app's; or 0 */
    int64_t chief_weight;
    rbl_request_figures requests; /* for a label */
} rbl_group;

/* Zeroed at first; its holder frees it with rbl_groups_free. */
typedef struct {
    rbl_group *items; /* by falling total; each name comes once, so two profiles' groups can be matched by it */
    size_t len, cap;
    rbl_strings names;
    const char *key;
    rbl_group_kind kind;
    bool spanned;   /* each run of a group has a span, as in a test suite */
    int64_t weight; /* of all samples, also those without the label, which are in no group */
} rbl_groups;

/* `key` is gem, file, source_file, thread, require or a label's key, and must outlive `groups`. In a test suite `file`
 * is the label, and `source_file` what `file` is elsewhere. For `require` a row has one load's own weight. A sample
 * belongs to the gem and the file of its innermost Ruby frame, so C calls and GC go to their caller. False when memory
 * runs out.
 */
bool rbl_groups_find(const rbl_profile *profile, const char *key, rbl_groups *groups);

/* Whether a function is charged with its own time, and with that of the C that it calls. */
bool rbl_spends_time(const rbl_tables *tables, rbl_function_id function);

/* Whether the groups of `key` are of the kind RBL_GROUP_ENTRY. */
bool rbl_groups_by_entry(const rbl_profile *profile, const char *key);

static inline rbl_text rbl_group_name(const rbl_groups *groups, const rbl_group *group) {
    return rbl_strings_get(&groups->names, group->name);
}

/* For a label that gave no group: RBL_BAD_INPUT, with the keys that there are. */
rbl_status rbl_groups_fail_key(const rbl_profile *profile, const char *key, rbl_error *error);

void rbl_groups_free(rbl_groups *groups);

#endif
