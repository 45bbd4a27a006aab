#include "analysis/diff_costs.h"

#include "analysis/diff_requests.h"
#include "analysis/time_breakdown.h"

#include <math.h>

/* Work under this fraction of the focus thread's time is too little to compare. */
#define NO_WORK 0.01

typedef struct {
    rbl_diff_side *side;
    rbl_time_breakdown breakdown;
    uint32_t whole_thread; /* all of its time counts; or RBL_EVERY_THREAD for none */
    bool everything;       /* all of every thread's time counts */
    rbl_stack_id resting;  /* of the thread at hand */
} cost_counter;

static bool in_request(const rbl_tables *tables, rbl_labels_id labels) {
    return rbl_labels_find(tables, labels, "route") || rbl_labels_find(tables, labels, "job");
}

/* A wait for another thread repeats that thread's cost, unless a filter took it out. Within a request, a queue is a
 * pool that has run dry. */
static bool is_cost(const cost_counter *counter, const rbl_sample *sample, rbl_time_category category) {
    const rbl_profile *profile = counter->side->profile;
    const rbl_thread *thread = &profile->threads.items[sample->thread];
    if (category == RBL_TIME_CATEGORY_CPU || category == RBL_TIME_CATEGORY_GC || counter->everything) return true;
    if (sample->thread == counter->whole_thread) return true;
    if (category == RBL_TIME_CATEGORY_GVL || category == RBL_TIME_CATEGORY_JOIN) return profile->hidden_threads.len > 0;
    if (counter->side->requests.len > 0 || in_request(&profile->tables, sample->labels)) return true;
    if (category != RBL_TIME_CATEGORY_IO && category != RBL_TIME_CATEGORY_MUTEX) return false;
    return !counter->resting || !(rbl_thread_was_idle(thread) || rbl_whole_stack(profile, sample) == counter->resting);
}

/* A background thread sleeps for as long as the rest takes. Returns the stack that it was left in, or 0. */
static rbl_stack_id resting_stack(const rbl_profile *profile, uint32_t index) {
    const rbl_thread *thread = &profile->threads.items[index];
    rbl_samples samples = rbl_profile_samples_of(profile, index);
    if (thread->end < profile->processes.items[thread->process].end) return 0;
    if ((thread->focus || thread->main) && !rbl_thread_was_idle(thread)) return 0;
    for (size_t i = samples.len; i > 0; i--) {
        if (samples.items[i - 1].state == RBL_STATE_IDLE) return rbl_whole_stack(profile, &samples.items[i - 1]);
    }
    return 0;
}

static bool count_thread(cost_counter *counter, uint32_t thread) {
    rbl_diff_side *side = counter->side;
    const rbl_profile *profile = side->profile;
    bool timed = !rbl_mode_counts_objects(profile->mode);
    bool in_app = timed && rbl_thread_breakdown_of(&counter->breakdown, thread).in_app;
    rbl_samples samples = rbl_profile_samples_of(profile, thread);
    counter->resting = resting_stack(profile, thread);
    for (const rbl_sample *sample = samples.items; sample < samples.items + samples.len; sample++) {
        rbl_diff_sample counted = {sample, .cost = (double)rbl_sample_weight(sample, profile->mode)};
        counted.batch = rbl_diff_batch_at(side, sample->thread, sample->start + sample->length / 2);
        rbl_time_category category = rbl_time_category_of(&counter->breakdown, sample, in_app);
        if (counted.cost <= 0 || counted.batch == RBL_NO_BATCH) continue;
        if (profile->mode != RBL_MODE_CPU && timed && !is_cost(counter, sample, category)) continue;
        if (timed && (category == RBL_TIME_CATEGORY_CPU || category == RBL_TIME_CATEGORY_GC))
            counted.cpu = counted.cost;
        if (category == RBL_TIME_CATEGORY_GC) counted.pause = counted.cost;
        side->cost += counted.cost * side->scale;
        if (!RBL_VEC_PUSH(&side->counted, counted)) return false;
    }
    return true;
}

static bool is_imported(const rbl_diff_side *side) {
    return rbl_profile_has_attribute(side->profile, "engine", "import");
}

static bool count_side(rbl_diff *diff, rbl_side index, bool all_waits) {
    rbl_diff_side *side = &diff->sides[index];
    const rbl_profile *profile = side->profile;
    cost_counter counter = {
        side, {.profile = profile}, .whole_thread = all_waits ? rbl_profile_focus(profile) : RBL_EVERY_THREAD};
    /* The user chose the waits, or one side may not tell them from work. */
    counter.everything = profile->partial;
    for (size_t i = 0; counter.everything && i < profile->samples.len; i++)
        counter.everything = !rbl_state_holds_gvl(profile->samples.items[i].state);
    counter.everything |= is_imported(side) != is_imported(&diff->sides[!index]);
    side->counted.len = 0;
    side->cost = side->cpu_wait = 0;
    side->knows_cpu = profile->mode == RBL_MODE_CPU;
    bool done = rbl_time_breakdown_find(&counter.breakdown);
    for (uint32_t thread = 0; done && thread < profile->threads.len; thread++) done = count_thread(&counter, thread);
    rbl_time_breakdown_free(&counter.breakdown);
    return done;
}

static bool only_waits(const rbl_diff_side *side) {
    const rbl_profile *profile = side->profile;
    if (profile->mode != RBL_MODE_WALL || profile->threads.len == 0 || side->requests.len > 0) return false;
    return side->cost < NO_WORK * (double)rbl_thread_time(&profile->threads.items[rbl_profile_focus(profile)]);
}

/* Sampling every object has no noise. An imported file may not say what its interval was. */
static double interval_of(const rbl_diff_side *side) {
    const rbl_profile *profile = side->profile;
    double mean = (double)side->weight / (double)rbl_max(side->samples, 1);
    if (rbl_mode_counts_objects(profile->mode)) return fmax(mean - 1, 0);
    int64_t interval = 0;
    for (size_t i = 0; i < profile->processes.len; i++) {
        const rbl_process *process = &profile->processes.items[i];
        interval = rbl_max(interval, rbl_max(process->interval, process->longest_interval));
    }
    return interval > 0 ? (double)interval : mean;
}

bool rbl_diff_count_costs(rbl_diff *diff) {
    rbl_diff_side *sides = diff->sides;
    bool done = count_side(diff, RBL_BEFORE, false) && count_side(diff, RBL_AFTER, false);
    if (done && only_waits(&sides[RBL_BEFORE]) && only_waits(&sides[RBL_AFTER]))
        done = count_side(diff, RBL_BEFORE, true) && count_side(diff, RBL_AFTER, true);
    for (rbl_side index = 0; index < RBL_SIDES; index++) {
        rbl_diff_side *side = &sides[index];
        side->interval = interval_of(side);
        for (size_t i = 0; done && i < side->counted.len; i++) {
            const rbl_diff_sample *counted = &side->counted.items[i];
            rbl_sample sample = {.thread = index, .stack = side->stacks.items[counted->sample->stack]};
            sample.length = llround(counted->cost);
            sample.values[RBL_VALUE_CPU] = llround(counted->cpu);
            done = RBL_VEC_PUSH(&diff->merged.samples, sample);
        }
    }
    return done;
}
