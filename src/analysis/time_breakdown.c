#include "analysis/time_breakdown.h"

#include "base/text.h"

/* The methods in which an idle thread waits for another. Some Rubies name these with the prefix "Thread::". */
static const struct {
    const char *method;
    rbl_time_category category;
} WAITS[] = {
    {"Mutex#lock", RBL_TIME_CATEGORY_MUTEX},
    {"Mutex#synchronize", RBL_TIME_CATEGORY_MUTEX},
    {"Monitor#enter", RBL_TIME_CATEGORY_MUTEX},
    {"Monitor#synchronize", RBL_TIME_CATEGORY_MUTEX},
    {"Monitor#mon_enter", RBL_TIME_CATEGORY_MUTEX},
    {"Monitor#mon_synchronize", RBL_TIME_CATEGORY_MUTEX},
    {"File#flock", RBL_TIME_CATEGORY_MUTEX},
    {"Mutex#sleep", RBL_TIME_CATEGORY_SIGNAL},
    {"ConditionVariable#wait", RBL_TIME_CATEGORY_SIGNAL},
    {"Monitor#wait_for_cond", RBL_TIME_CATEGORY_SIGNAL},
    {"Queue#pop", RBL_TIME_CATEGORY_SIGNAL},
    {"Queue#shift", RBL_TIME_CATEGORY_SIGNAL},
    {"Queue#deq", RBL_TIME_CATEGORY_SIGNAL},
    {"SizedQueue#pop", RBL_TIME_CATEGORY_SIGNAL},
    {"SizedQueue#shift", RBL_TIME_CATEGORY_SIGNAL},
    {"SizedQueue#deq", RBL_TIME_CATEGORY_SIGNAL},
    {"SizedQueue#push", RBL_TIME_CATEGORY_SIGNAL},
    {"SizedQueue#<<", RBL_TIME_CATEGORY_SIGNAL},
    {"SizedQueue#enq", RBL_TIME_CATEGORY_SIGNAL},
    {"Ractor.receive", RBL_TIME_CATEGORY_SIGNAL},
    {"Ractor::Port#receive", RBL_TIME_CATEGORY_SIGNAL},
    {"Thread#join", RBL_TIME_CATEGORY_JOIN},
    {"Thread#value", RBL_TIME_CATEGORY_JOIN},
    {"Ractor#take", RBL_TIME_CATEGORY_JOIN},
    {"Ractor#join", RBL_TIME_CATEGORY_JOIN},
    {"Ractor#value", RBL_TIME_CATEGORY_JOIN},
};

static rbl_time_category wait_in(rbl_text name) {
    if (rbl_text_starts(name, "Thread::")) name = rbl_text_after(name, strlen("Thread::"));
    for (size_t i = 0; i < RBL_COUNT(WAITS); i++) {
        if (rbl_text_is(name, WAITS[i].method)) return WAITS[i].category;
    }
    return RBL_TIME_CATEGORY_IO;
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
        rbl_frame_id method = breakdown->app_frames.stacks.items[rbl_whole_stack(profile, sample)].method;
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
    rbl_app_location where = breakdown->app_frames.stacks.items[rbl_whole_stack(breakdown->profile, sample)];
    if (!where.method) return RBL_TIME_CATEGORY_SPARE;
    rbl_time_category wait = breakdown->waits.items[rbl_frame_at(&breakdown->profile->tables, where.method)->function];
    return in_app && !where.app && wait != RBL_TIME_CATEGORY_MUTEX ? RBL_TIME_CATEGORY_SPARE : wait;
}

static bool reaches_app(const rbl_time_breakdown *breakdown, rbl_samples samples) {
    for (size_t i = 0; i < samples.len; i++) {
        if (breakdown->app_frames.stacks.items[samples.items[i].stack].app) return true;
    }
    return false;
}

rbl_thread_breakdown rbl_thread_breakdown_of(const rbl_time_breakdown *breakdown, uint32_t thread) {
    rbl_samples samples = rbl_profile_samples_of(breakdown->profile, thread);
    rbl_thread_breakdown times = {.in_app = reaches_app(breakdown, samples)};
    for (size_t i = 0; i < samples.len; i++) {
        rbl_time_category category = rbl_time_category_of(breakdown, &samples.items[i], times.in_app);
        int64_t weight = rbl_sample_weight(&samples.items[i], breakdown->profile->mode);
        times.weights[category] += weight;
        if (category != RBL_TIME_CATEGORY_SPARE) times.work += weight;
    }
    return times;
}
