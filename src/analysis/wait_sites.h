/* Sums sleeps, network calls and other waits by the line that caused them. */
#ifndef RBL_ANALYSIS_WAIT_SITES_H
#define RBL_ANALYSIS_WAIT_SITES_H

#include "analysis/app_frames.h"
#include "profile/profile.h"

typedef enum { RBL_WAIT_SITE_SLEEP, RBL_WAIT_SITE_NETWORK, RBL_WAIT_SITE_OTHER } rbl_wait_site_kind;

typedef struct {
    rbl_wait_site_kind kind;
    rbl_frame_id line;
    rbl_string_id name; /* of its first HTTP span, else of the method of its longest sample */
    int64_t time;
    int64_t calls, span_time; /* of its HTTP spans */
    int64_t longest;
} rbl_wait_site;

/* Set the first two, and zero the rest. Running out of memory sets `failed`. */
typedef struct {
    const rbl_profile *profile;
    const rbl_app_frames *app_frames;
    RBL_VEC(rbl_wait_site) sites;
    rbl_map index;
    bool failed;
} rbl_wait_sites;

const char *rbl_wait_site_kind_name(rbl_wait_site_kind kind);

/* The name of the stack's innermost method, or 0. */
rbl_string_id rbl_wait_site_method(const rbl_wait_sites *waits, rbl_stack_id stack);

/* What a thread that is idle with this stack waits for. */
rbl_wait_site_kind rbl_wait_site_kind_of(const rbl_wait_sites *waits, rbl_stack_id stack);

/* Each of these ignores what is not a wait, or has no line. */
void rbl_wait_sites_add_sample(rbl_wait_sites *waits, const rbl_sample *sample, rbl_frame_id line);
void rbl_wait_sites_add_span(rbl_wait_sites *waits, const rbl_event *span, rbl_frame_id line);

/* Sorts the sites by falling time. None can be added afterwards. */
void rbl_wait_sites_finish(rbl_wait_sites *waits);

void rbl_wait_sites_free(rbl_wait_sites *waits);

#endif
