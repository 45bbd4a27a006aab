#include "analysis/time_breakdown.h"

#include "base/text.h"
#include "profile/wait_methods.h"

static rbl_time_category wait_in(rbl_text name) {
    static const rbl_time_category CATEGORIES[] = {[RBL_WAIT_OTHER] = RBL_TIME_CATEGORY_IO,
                                                   [RBL_WAIT_LOCK] = RBL_TIME_CATEGORY_MUTEX,
                                                   [RBL_WAIT_SIGNAL] = RBL_TIME_CATEGORY_SIGNAL,
                                                   [RBL_WAIT_JOIN] = RBL_TIME_CATEGORY_JOIN};
    return CATEGORIES[rbl_wait_kind_of(name)];
}

/* Without the GVL, waiting for a CPU is recorded as idle. In a method that is mostly on a CPU, count that as CPU
 * time. */
static bool reclassify_cpu_waits(rbl_time_breakdown *breakdown) {
    const rbl_profile *profile = breakdown->profile;
    RBL_VEC(int64_t) lead = {0};
    if (!RBL_VEC_EXTEND(&lead, breakdown->waits.len)) return false;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        if (sample->state != RBL_STATE_NATIVE && sample->state != RBL_STATE_IDLE) continue;
        rbl_frame_id method = breakdown->app_frames.stacks.items[rbl_whole_stack(sample)].method;
        if (!method) continue;
        lead.items[rbl_frame_at(&profile->tables, method)->function] +=
            sample->state == RBL_STATE_IDLE ? -sample->length : sample->length;
    }
    for (size_t id = 1; id < lead.len; id++) {
        if (lead.items[id] > 0 && breakdown->waits.items[id] == RBL_TIME_CATEGORY_IO)
            breakdown->waits.items[id] = RBL_TIME_CATEGORY_CPU;
    }
    RBL_VEC_FREE(&lead);
    return true;
}

bool rbl_time_breakdown_find(rbl_time_breakdown *breakdown) {
    const rbl_tables *tables = &breakdown->profile->tables;
    if (!RBL_VEC_EXTEND(&breakdown->waits, (size_t)tables->functions.last + 1)) return false;
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        breakdown->waits.items[id] = (uint8_t)wait_in(rbl_name_of(tables, id));
    }
    return rbl_app_frames_find(&breakdown->app_frames, tables) && reclassify_cpu_waits(breakdown);
}

void rbl_time_breakdown_free(rbl_time_breakdown *breakdown) {
    rbl_app_frames_free(&breakdown->app_frames);
    RBL_VEC_FREE(&breakdown->waits);
}

rbl_time_category rbl_time_category_of(const rbl_time_breakdown *breakdown, const rbl_sample *sample, bool in_app) {
    if (sample->state == RBL_STATE_GC) return RBL_TIME_CATEGORY_GC;
    if (sample->state == RBL_STATE_WAITING) return RBL_TIME_CATEGORY_GVL;
    if (sample->state != RBL_STATE_IDLE) return RBL_TIME_CATEGORY_CPU;
    rbl_app_location where = breakdown->app_frames.stacks.items[rbl_whole_stack(sample)];
    if (!where.method) return RBL_TIME_CATEGORY_SPARE;
    rbl_time_category wait = breakdown->waits.items[rbl_frame_at(&breakdown->profile->tables, where.method)->function];
    return in_app && !where.app && wait != RBL_TIME_CATEGORY_MUTEX ? RBL_TIME_CATEGORY_SPARE : wait;
}

static bool reaches_app(const rbl_time_breakdown *breakdown, uint32_t thread) {
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(breakdown->profile, thread)) {
        if (breakdown->app_frames.stacks.items[sample->stack].app) return true;
    }
    return false;
}

rbl_thread_breakdown rbl_thread_breakdown_of(const rbl_time_breakdown *breakdown, uint32_t thread) {
    rbl_thread_breakdown times = {.in_app = reaches_app(breakdown, thread)};
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(breakdown->profile, thread)) {
        rbl_time_category category = rbl_time_category_of(breakdown, sample, times.in_app);
        int64_t weight = rbl_sample_weight(sample, breakdown->profile->mode);
        times.weights[category] += weight;
        if (category != RBL_TIME_CATEGORY_SPARE) times.work += weight;
    }
    return times;
}
