/* The rules behind the findings. A rule examines the profile, and writes what it finds as finding_text.h describes. */
#ifndef RBL_REPORT_FINDING_RULES_H
#define RBL_REPORT_FINDING_RULES_H

#include "analysis/boot_costs.h"
#include "analysis/hot_spots.h"
#include "analysis/report_scope.h"
#include "analysis/span_sites.h"
#include "analysis/suite_costs.h"
#include "report/findings.h"
#include "report/text_format.h"

/* A finding needs this many samples. */
enum { RBL_LEAST_SAMPLES = 5 };

typedef struct {
    const rbl_profile *profile;
    const rbl_source_map *sources; /* NULL if no line may be quoted */
    rbl_page page;
    rbl_findings *findings;
    rbl_analysis *analysis;
    rbl_time_breakdown breakdown; /* this and `methods` are borrowed from `analysis`, as are the lists of `scope` */
    rbl_ruby_methods methods;
    rbl_source source; /* of `source_file`, the last that was quoted */
    rbl_string_id source_file;
    bool has_source;
    rbl_scope scope;            /* what the findings are about */
    uint32_t subject;           /* the scope's thread, which represents all of the scope's threads */
    bool several_groups;        /* the scope is one route or job of several */
    bool chosen;                /* the user chose that thread, so no other gets findings */
    rbl_thread_breakdown times; /* the scope's; the weights leave out what is explained, but `work` does not */
    RBL_VEC(bool) explained;    /* by stack: a span or tail finding accounts for all of its time */
    RBL_VEC(bool) claimed;      /* the same for the boot and the suite, which hold in every scope */
    int64_t samples, tick;      /* the number of samples, and the time that each represents */
    int64_t gvl_wait;           /* of all routes so far, and not explained */
    double starved;             /* the share of the time with the GVL that had no CPU, if a finding reports it */
    rbl_spot_search cpu;        /* the subject's time on a CPU that no finding has explained */
    rbl_spot_search scratch;
    rbl_span_sites span_sites; /* of every route and job */
    bool has_span_sites;
    bool failed;
} rbl_rule_context;

typedef void rbl_rule(rbl_rule_context *context);

rbl_rule rbl_rule_boot, rbl_rule_suite;
rbl_rule rbl_rule_few_samples, rbl_rule_throttling, rbl_rule_starvation, rbl_rule_gvl, rbl_rule_locks, rbl_rule_io,
    rbl_rule_exceptions, rbl_rule_logging, rbl_rule_loading, rbl_rule_hot_spots, rbl_rule_objects, rbl_rule_retained,
    rbl_rule_spans, rbl_rule_tail, rbl_rule_shared_gvl, rbl_rule_rss_growth;

static inline bool rbl_is_at_least(int64_t part, int64_t whole, int percent) {
    return part > 0 && (double)part * 100 >= (double)whole * percent;
}

static inline const rbl_thread *rbl_rule_thread(const rbl_rule_context *context, uint32_t index) {
    return &context->profile->threads.items[index];
}

static inline const rbl_thread *rbl_rule_subject(const rbl_rule_context *context) {
    return &context->profile->threads.items[context->subject];
}

/* The spot of one frame, which may be 0. A frame of the app is its own entry. */
static inline rbl_spot rbl_rule_spot_at(const rbl_rule_context *context, rbl_frame_id frame) {
    if (!frame) return (rbl_spot){0};
    rbl_function_id function = rbl_frame_at(&context->profile->tables, frame)->function;
    bool in_app = context->breakdown.app_frames.origins.items[function].kind == RBL_CODE_ORIGIN_APP;
    return (rbl_spot){.frame = frame, .entry = in_app ? frame : 0};
}

/* Whether the scope is the work of several threads. */
static inline bool rbl_rule_spans_threads(const rbl_rule_context *context) {
    return context->scope.kind != RBL_SCOPE_THREAD && !context->scope.chosen;
}

/* The thread on which a span's request began, or the span's own. */
static inline uint32_t rbl_rule_thread_of(const rbl_rule_context *context, const rbl_event *span) {
    return span->request ? context->profile->requests.items[span->request - 1].thread : span->thread;
}

/* Whether `time` is at least `percent` of `whole`, and has enough samples. */
static inline bool rbl_rule_is_notable(const rbl_rule_context *context, int64_t time, int64_t whole, int percent) {
    return rbl_is_at_least(time, whole, percent) && time / context->tick >= RBL_LEAST_SAMPLES;
}

static inline bool rbl_rule_measures_time(const rbl_rule_context *context) {
    return context->profile->mode == RBL_MODE_WALL || context->profile->mode == RBL_MODE_CPU;
}

/* Whether the threads' states were recorded, and the profile is not partial. */
static inline bool rbl_rule_knows_states(const rbl_rule_context *context) {
    return rbl_rule_measures_time(context) && !context->profile->partial &&
           !rbl_profile_has_attribute(context->profile, "states", "unknown");
}

/* Fills `search` with a thread's weights in the categories whose bit is in `wanted`; for the subject, with the scope's
 * unexplained weights. False when memory runs out. */
bool rbl_rule_weigh(rbl_rule_context *context, rbl_spot_search *search, uint32_t thread, unsigned wanted);

/* The text of a frame's line without its indentation; empty unless the file is here and is the one that was profiled.
 * Valid until the next call. */
rbl_text rbl_rule_source_line(rbl_rule_context *context, rbl_frame_id frame);

#endif
