#include "analysis/time_breakdown.h"

#include "base/text.h"

/* Ruby has moved some of these under Thread, and others into Ruby code. */
static const struct {
    const char *method;
    rbl_pursuit pursuit;
} WAITS[] = {
    {"Mutex#lock", RBL_PURSUIT_MUTEX},
    {"Mutex#synchronize", RBL_PURSUIT_MUTEX},
    {"Monitor#enter", RBL_PURSUIT_MUTEX},
    {"Monitor#synchronize", RBL_PURSUIT_MUTEX},
    {"Monitor#mon_enter", RBL_PURSUIT_MUTEX},
    {"Monitor#mon_synchronize", RBL_PURSUIT_MUTEX},
    {"File#flock", RBL_PURSUIT_MUTEX},
    {"Mutex#sleep", RBL_PURSUIT_SIGNAL},
    {"ConditionVariable#wait", RBL_PURSUIT_SIGNAL},
    {"Monitor#wait_for_cond", RBL_PURSUIT_SIGNAL},
    {"Queue#pop", RBL_PURSUIT_SIGNAL},
    {"Queue#shift", RBL_PURSUIT_SIGNAL},
    {"Queue#deq", RBL_PURSUIT_SIGNAL},
    {"SizedQueue#pop", RBL_PURSUIT_SIGNAL},
    {"SizedQueue#shift", RBL_PURSUIT_SIGNAL},
    {"SizedQueue#deq", RBL_PURSUIT_SIGNAL},
    {"SizedQueue#push", RBL_PURSUIT_SIGNAL},
    {"SizedQueue#<<", RBL_PURSUIT_SIGNAL},
    {"SizedQueue#enq", RBL_PURSUIT_SIGNAL},
    {"Ractor.receive", RBL_PURSUIT_SIGNAL},
    {"Ractor::Port#receive", RBL_PURSUIT_SIGNAL},
    {"Thread#join", RBL_PURSUIT_JOIN},
    {"Thread#value", RBL_PURSUIT_JOIN},
    {"Ractor#take", RBL_PURSUIT_JOIN},
    {"Ractor#join", RBL_PURSUIT_JOIN},
    {"Ractor#value", RBL_PURSUIT_JOIN},
};

static rbl_pursuit wait_in(rbl_text name) {
    if (rbl_text_starts(name, "Thread::")) name = rbl_text_after(name, strlen("Thread::"));
    for (size_t i = 0; i < RBL_COUNT(WAITS); i++) {
        if (rbl_text_is(name, WAITS[i].method)) return WAITS[i].pursuit;
    }
    return RBL_PURSUIT_IO;
}

/* Off the GVL, waiting for a CPU looks like sleep. In a method that mostly computes, that is what it is. */
static bool excuse_computers(rbl_pursuits *pursuits) {
    const rbl_profile *profile = pursuits->profile;
    RBL_VEC(int64_t) lead = {0};
    if (!RBL_VEC_EXTEND(&lead, pursuits->waits.len)) return false;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        if (sample->state != RBL_STATE_NATIVE && sample->state != RBL_STATE_IDLE) continue;
        rbl_frame_id method = pursuits->places.stacks.items[sample->stack].method;
        if (!method) continue;
        lead.items[rbl_frame_at(&profile->tables, method)->function] +=
            sample->state == RBL_STATE_IDLE ? -sample->length : sample->length;
    }
    for (size_t id = 1; id < lead.len; id++) {
        if (lead.items[id] > 0 && pursuits->waits.items[id] == RBL_PURSUIT_IO)
            pursuits->waits.items[id] = RBL_PURSUIT_CPU;
    }
    RBL_VEC_FREE(&lead);
    return true;
}

bool rbl_pursuits_find(rbl_pursuits *pursuits) {
    const rbl_tables *tables = &pursuits->profile->tables;
    if (!RBL_VEC_EXTEND(&pursuits->waits, (size_t)tables->functions.last + 1)) return false;
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        pursuits->waits.items[id] = (uint8_t)wait_in(rbl_string_at(tables, rbl_function_at(tables, id)->name));
    }
    return rbl_places_find(&pursuits->places, tables) && excuse_computers(pursuits);
}

void rbl_pursuits_free(rbl_pursuits *pursuits) {
    rbl_places_free(&pursuits->places);
    RBL_VEC_FREE(&pursuits->waits);
}

static rbl_pursuit pursuit_of(const rbl_pursuits *pursuits, const rbl_sample *sample, bool in_app) {
    if (sample->state == RBL_STATE_GC) return RBL_PURSUIT_GC;
    if (sample->state == RBL_STATE_WAITING) return RBL_PURSUIT_GVL;
    if (sample->state != RBL_STATE_IDLE) return RBL_PURSUIT_CPU;
    rbl_whereabouts where = pursuits->places.stacks.items[sample->stack];
    if (!where.method) return RBL_PURSUIT_SPARE;
    rbl_pursuit wait = pursuits->waits.items[rbl_frame_at(&pursuits->profile->tables, where.method)->function];
    return in_app && !where.app && wait != RBL_PURSUIT_MUTEX ? RBL_PURSUIT_SPARE : wait;
}

static bool reaches_app(const rbl_pursuits *pursuits, rbl_samples samples) {
    for (size_t i = 0; i < samples.len; i++) {
        if (pursuits->places.stacks.items[samples.items[i].stack].app) return true;
    }
    return false;
}

rbl_budget rbl_budget_of(const rbl_pursuits *pursuits, uint32_t thread) {
    rbl_samples samples = rbl_profile_samples_of(pursuits->profile, thread);
    rbl_budget budget = {.in_app = reaches_app(pursuits, samples)};
    for (size_t i = 0; i < samples.len; i++) {
        rbl_pursuit pursuit = pursuit_of(pursuits, &samples.items[i], budget.in_app);
        int64_t weight = rbl_sample_weight(&samples.items[i], pursuits->profile->mode);
        budget.weights[pursuit] += weight;
        if (pursuit != RBL_PURSUIT_SPARE) budget.work += weight;
    }
    return budget;
}

rbl_spot rbl_hottest_spot(rbl_pursuits *pursuits, uint32_t thread, unsigned wanted) {
    rbl_samples samples = rbl_profile_samples_of(pursuits->profile, thread);
    bool in_app = reaches_app(pursuits, samples);
    rbl_ballot ballot = {0};
    for (size_t i = 0; i < samples.len; i++) {
        const rbl_sample *sample = &samples.items[i];
        rbl_whereabouts where = pursuits->places.stacks.items[sample->stack];
        if (!where.method || !(wanted >> pursuit_of(pursuits, sample, in_app) & 1)) continue;
        rbl_ballot_add(&ballot, rbl_pair(where.app, where.method), rbl_sample_weight(sample, pursuits->profile->mode));
    }
    rbl_vote best = rbl_ballot_close(&ballot);
    pursuits->failed |= ballot.failed;
    return (rbl_spot){{(rbl_frame_id)(best.key >> 32), (rbl_frame_id)best.key}, best.weight};
}
