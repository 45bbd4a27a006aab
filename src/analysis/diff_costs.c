#include "analysis/diff_costs.h"

#include "analysis/diff_requests.h"
#include "analysis/time_breakdown.h"
#include "base/clock.h"
#include "base/text.h"

#include <math.h>

/* Work under this fraction of the focus thread's time is too little to compare. */
#define NO_WORK 0.01

/* A C method blocks with the GVL if it gets under this fraction of the CPU share that the rest get. */
#define BLOCKING 0.25

/* A side that has no CPU for this fraction of its time is on a busy machine. There a thread can wait for about
 * PREEMPTION at any point. */
#define BUSY 0.1
#define PREEMPTION (20.0 * RBL_MS)

/* The least evidence for a CPU share. */
enum { MIN_TICKS = 10 };

/* Prefixes of method names. */
static const char *const DISK_WAITS[] = {"File#",          "File.",          "File::",     "Dir#",
                                         "Dir.",           "IO.read",        "IO.binread", "IO#close",
                                         "Kernel#require", "Kernel.require", "Kernel#load"};
static const char *const CHILD_WAITS[] = {"Process.wait", "Process::Status.wait"};

/* Wall time with the GVL, and the CPU time within it. */
typedef struct {
    double length, cpu;
} cpu_share;

typedef struct {
    rbl_diff_side *side;
    rbl_time_breakdown breakdown;
    rbl_mode mode;
    uint32_t whole_thread; /* all of its time counts; or RBL_EVERY_THREAD for none */
    bool everything;       /* all of every thread's time counts */
    bool polls;            /* the current thread is a poller: it sleeps between rounds of work */
    bool has_children;
    bool knows_cpu;
    double gc; /* the length so far of the current GC */
    cpu_share all;
    RBL_VEC(cpu_share) shares; /* by function: of the samples whose innermost method it is */
    rbl_diff_tree *tree;
    rbl_side index;
    uint32_t node; /* of the thread's last cost */
    bool by_thread;
    rbl_pool kinds; /* all that tells the side's `counted` apart, but the stack */
    rbl_map counted;
    /* Costs are added in batches, so that their cache misses overlap. */
    size_t pending;
    uint64_t keys[RBL_DIFF_STEPS];
    rbl_diff_sample parts[RBL_DIFF_STEPS];
} cost_counter;

static bool in_request(const rbl_tables *tables, rbl_labels_id labels) {
    return rbl_labels_find(tables, labels, "route") || rbl_labels_find(tables, labels, "job");
}

static rbl_function_id method_of(const cost_counter *counter, const rbl_sample *sample) {
    rbl_frame_id frame = counter->breakdown.app_frames.stacks.items[rbl_whole_stack(sample)].method;
    return frame ? rbl_frame_at(&counter->side->profile->tables, frame)->function : 0;
}

static bool is_in(const cost_counter *counter, const rbl_sample *sample, const char *const *prefixes, size_t count) {
    rbl_function_id method = method_of(counter, sample);
    for (size_t i = 0; method && i < count; i++) {
        if (rbl_text_starts(rbl_name_of(&counter->side->profile->tables, method), prefixes[i])) return true;
    }
    return false;
}

/* A wait for another thread repeats that thread's cost, unless a filter hid that thread. Within a request, a wait on a
 * queue is a cost: it means an exhausted pool. */
static bool is_cost(const cost_counter *counter, const rbl_sample *sample, rbl_time_category category) {
    const rbl_profile *profile = counter->side->profile;
    if (category == RBL_TIME_CATEGORY_CPU || category == RBL_TIME_CATEGORY_GC || counter->everything) return true;
    if (sample->thread == counter->whole_thread) return true;
    if (category == RBL_TIME_CATEGORY_GVL || category == RBL_TIME_CATEGORY_JOIN) return profile->hidden_threads.len > 0;
    if (counter->side->requests.len > 0 || in_request(&profile->tables, sample->labels)) return true;
    if (category != RBL_TIME_CATEGORY_IO && category != RBL_TIME_CATEGORY_MUTEX) return false;
    return !counter->polls && !(counter->has_children && is_in(counter, sample, CHILD_WAITS, RBL_COUNT(CHILD_WAITS)));
}

static bool find_cpu_shares(cost_counter *counter) {
    const rbl_profile *profile = counter->side->profile;
    if (!RBL_VEC_EXTEND(&counter->shares, (size_t)profile->tables.functions.last + 1)) return false;
    for (size_t i = 0; profile->mode == RBL_MODE_WALL && i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        if (!rbl_state_holds_gvl(sample->state)) continue;
        cpu_share *own = &counter->shares.items[method_of(counter, sample)];
        double cpu = (double)rbl_min(sample->values[RBL_VALUE_CPU], sample->length);
        *own = (cpu_share){own->length + (double)sample->length, own->cpu + cpu};
        counter->all = (cpu_share){counter->all.length + (double)sample->length, counter->all.cpu + cpu};
    }
    return true;
}

static bool blocks(const cost_counter *counter, const rbl_sample *sample) {
    const rbl_diff_side *side = counter->side;
    rbl_function_id method = method_of(counter, sample);
    if (!method || rbl_function_at(&side->profile->tables, method)->kind != RBL_KIND_CFUNC) return false;
    cpu_share own = counter->shares.items[method];
    cpu_share rest = {counter->all.length - own.length, counter->all.cpu - own.cpu};
    double usual = rest.length > MIN_TICKS * side->interval ? rest.cpu / rest.length : 1;
    return own.length > MIN_TICKS * side->interval && own.cpu < BLOCKING * usual * own.length;
}

/* Time with the GVL but without a CPU is a wait for a CPU, unless a C method blocked. */
static void leave_out_cpu_wait(cost_counter *counter, rbl_diff_sample *counted) {
    rbl_diff_side *side = counter->side;
    const rbl_sample *sample = &counted->sample;
    if (side->profile->mode != RBL_MODE_WALL || !counter->knows_cpu || !rbl_state_holds_gvl(sample->state)) return;
    counted->cpu = (double)rbl_min(sample->values[RBL_VALUE_CPU], sample->length);
    if (blocks(counter, sample)) return;
    side->cpu_wait += (counted->cost - counted->cpu) * side->scale;
    counted->cost = counted->cpu;
}

/* Cpu mode has no samples of waiting, but its threads have their wall time. */
static double starved_fraction(const cost_counter *counter) {
    const rbl_profile *profile = counter->side->profile;
    cpu_share share = counter->all;
    for (size_t i = 0; profile->mode == RBL_MODE_CPU && i < profile->threads.len; i++)
        share.length += (double)rbl_thread_busy(&profile->threads.items[i]);
    if (profile->mode == RBL_MODE_CPU) share.cpu = (double)counter->side->weight;
    bool known = counter->knows_cpu && share.length > 0 && !(profile->mode == RBL_MODE_CPU && profile->filtered);
    return known ? fmax(1 - share.cpu / share.length, 0) : 0;
}

static void add_noise(cost_counter *counter, rbl_diff_sample *counted) {
    const rbl_sample *sample = &counted->sample;
    bool busy = counter->side->starved > BUSY;
    double earlier = counter->gc;
    counter->gc = sample->state == RBL_STATE_GC ? earlier + counted->cost : 0;
    if (sample->state == RBL_STATE_GC) {
        counted->pauses = counter->gc * counter->gc - earlier * earlier; /* so the squares add up to the GC's */
    } else if (sample->state == RBL_STATE_IDLE) {
        counted->doubt = is_in(counter, sample, DISK_WAITS, RBL_COUNT(DISK_WAITS)) ? counted->cost
                         : busy                                                    ? fmin(counted->cost, PREEMPTION)
                                                                                   : 0;
    } else if (busy) {
        counted->pauses = fmin(counted->cost, PREEMPTION) * fmin(counted->cost, PREEMPTION);
    }
}

static bool leads(const rbl_thread *thread) {
    return thread->focus || thread->main;
}

/* A poller is a background thread that is still asleep at the end, so its sleep only reflects the run's length. A
 * pool's worker ends waiting on a queue instead. */
static bool polls(const cost_counter *counter, uint32_t index) {
    const rbl_profile *profile = counter->side->profile;
    const rbl_thread *thread = &profile->threads.items[index];
    if (leads(thread) || thread->end < profile->processes.items[thread->process].end) return false;
    rbl_time_category last = RBL_TIME_CATEGORY_SPARE;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, index)) {
        if (sample->state == RBL_STATE_IDLE) last = rbl_time_category_of(&counter->breakdown, sample, false);
    }
    return last == RBL_TIME_CATEGORY_IO;
}

static void scale_sample(rbl_diff_sample *counted, double part) {
    counted->cost *= part;
    counted->cpu *= part;
    counted->pauses *= part * part;
    counted->doubt *= part;
}

static void add_to_sum(rbl_diff_sample *sum, const rbl_diff_sample *part) {
    sum->cost += part->cost;
    sum->cpu += part->cpu;
    sum->pauses += part->pauses;
    sum->doubt += part->doubt;
    sum->sample.values[RBL_VALUE_OBJECTS] += part->sample.values[RBL_VALUE_OBJECTS];
    sum->sample.values[RBL_VALUE_BYTES] += part->sample.values[RBL_VALUE_BYTES];
}

static bool add_pending(cost_counter *counter) {
    rbl_diff_side *side = counter->side;
    rbl_stack_id stacks[RBL_DIFF_STEPS] = {0};
    size_t count = counter->pending;
    counter->pending = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t found = rbl_map_get(&counter->counted, counter->keys[i]);
        if (found) __builtin_prefetch(&side->counted.items[found - 1].sample.values[RBL_VALUE_BYTES]);
        if (found) __builtin_prefetch(&side->counted.items[found - 1].cpu);
        stacks[i] = side->stacks.items[counter->parts[i].sample.stack];
    }
    counter->node = rbl_diff_tree_enter(counter->tree, counter->index, counter->node, stacks, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t found = rbl_map_get(&counter->counted, counter->keys[i]);
        if (found) {
            add_to_sum(&side->counted.items[found - 1], &counter->parts[i]);
        } else if (!RBL_VEC_PUSH(&side->counted, counter->parts[i]) ||
                   !rbl_map_put(&counter->counted, counter->keys[i], (uint32_t)side->counted.len)) {
            return false;
        }
    }
    return !counter->kinds.failed;
}

/* The waits of a process's other threads may be scaled together, so they are kept apart from the rest. */
static bool add_cost(cost_counter *counter, const rbl_diff_sample *part) {
    const rbl_diff_side *side = counter->side;
    const rbl_sample *sample = &part->sample;
    const rbl_thread *thread = &side->profile->threads.items[sample->thread];
    uint32_t waits_of = sample->state == RBL_STATE_IDLE && !leads(thread) ? thread->process + 1 : 0;
    const uint32_t kind[] = {part->batch,   sample->state, sample->labels,
                             part->cpu > 0, waits_of,      counter->by_thread ? thread->name : 0};
    uint64_t key = rbl_pair(rbl_pool_intern(&counter->kinds, kind, sizeof kind), rbl_whole_stack(sample));
    rbl_map_prefetch(&counter->counted, counter->keys[counter->pending] = key);
    counter->parts[counter->pending++] = *part;
    return counter->pending < RBL_DIFF_STEPS || add_pending(counter);
}

/* A long sample can cover several requests, and the gaps between them. */
static bool add_to_batches(cost_counter *counter, rbl_diff_sample counted) {
    const rbl_diff_side *side = counter->side;
    const rbl_sample *sample = &counted.sample;
    if (side->requests.len == 0 || (double)sample->length <= MIN_TICKS * side->interval) {
        counted.batch = rbl_diff_batch_at(side, sample->thread, sample->start + sample->length / 2);
        return counted.batch == RBL_NO_BATCH || add_cost(counter, &counted);
    }
    int64_t end = sample->start + sample->length;
    size_t begun = rbl_diff_requests_begun(side, sample->thread, sample->start);
    for (size_t i = begun ? begun - 1 : 0, last = rbl_diff_requests_begun(side, sample->thread, end); i < last; i++) {
        const rbl_diff_request *request = &side->requests.items[i];
        int64_t overlap = rbl_min(request->end, end) - rbl_max(request->start, sample->start);
        if (request->thread != sample->thread || overlap <= 0) continue;
        rbl_diff_sample part = counted;
        scale_sample(&part, (double)overlap / (double)sample->length);
        part.batch = rbl_diff_batch_at(side, sample->thread, request->start);
        if (part.batch != RBL_NO_BATCH && !add_cost(counter, &part)) return false;
        /* A damaged recording's sample can have objects and a length. They count once. */
        memset(counted.sample.values, 0, sizeof counted.sample.values);
    }
    return true;
}

static bool count_thread(cost_counter *counter, uint32_t thread) {
    const rbl_profile *profile = counter->side->profile;
    bool timed = !rbl_mode_counts_objects(profile->mode);
    bool in_app = timed && rbl_thread_breakdown_of(&counter->breakdown, thread).in_app;
    counter->polls = polls(counter, thread);
    counter->node = 0;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, thread)) {
        rbl_diff_sample counted = {*sample, .cost = (double)rbl_sample_weight(sample, counter->mode)};
        rbl_time_category category = rbl_time_category_of(&counter->breakdown, sample, in_app);
        if (counted.cost <= 0 || (profile->mode != RBL_MODE_CPU && timed && !is_cost(counter, sample, category)))
            continue;
        if (timed && (category == RBL_TIME_CATEGORY_CPU || category == RBL_TIME_CATEGORY_GC))
            counted.cpu = counted.cost;
        leave_out_cpu_wait(counter, &counted);
        if (timed) add_noise(counter, &counted);
        if (!add_to_batches(counter, counted)) return false;
    }
    return add_pending(counter);
}

static bool serves_requests(const rbl_profile *profile) {
    for (rbl_labels_id id = 1; id <= profile->tables.labels.last; id++) {
        if (in_request(&profile->tables, id)) return true;
    }
    return rbl_count_spans(profile) > 0;
}

/* Of one process: how long its leading thread waited while no other computed, and how long the others waited. */
typedef struct {
    double awaited, waits;
} overlap;

/* Parallel waits cost only the time for which they delay the leading thread, so they are scaled to sum to that time. */
static bool share_parallel_waits(rbl_diff_side *side) {
    const rbl_profile *profile = side->profile;
    overlap *overlaps = calloc(profile->processes.len + 1, sizeof *overlaps);
    if (!overlaps) return false;
    for (size_t i = 0; i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        int64_t holding = thread->states[RBL_STATE_RUNNING] + thread->states[RBL_STATE_GC];
        overlaps[thread->process].awaited +=
            (double)(leads(thread) ? rbl_thread_time(thread) - rbl_thread_busy(thread) : -holding);
    }
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < side->counted.len; i++) {
            rbl_diff_sample *counted = &side->counted.items[i];
            const rbl_thread *thread = &profile->threads.items[counted->sample.thread];
            overlap *own = &overlaps[thread->process];
            if (leads(thread) || counted->sample.state != RBL_STATE_IDLE) continue;
            if (pass == 0) own->waits += counted->cost;
            if (pass == 1 && own->waits > fmax(own->awaited, 0))
                scale_sample(counted, fmax(own->awaited, 0) / own->waits);
        }
    }
    free(overlaps);
    return true;
}

static bool is_imported(const rbl_diff_side *side) {
    return rbl_profile_has_attribute(side->profile, "engine", "import");
}

static bool count_side(rbl_diff *diff, rbl_diff_tree *tree, rbl_side index, bool all_waits) {
    rbl_diff_side *side = &diff->sides[index];
    const rbl_profile *profile = side->profile;
    cost_counter counter = {side,
                            {.profile = profile},
                            diff->mode,
                            .whole_thread = all_waits ? rbl_profile_focus(profile) : RBL_EVERY_THREAD};
    /* The user chose the waits, or one side may not distinguish waits from work. */
    counter.everything = profile->partial;
    for (size_t i = 0; counter.everything && i < profile->samples.len; i++)
        counter.everything = !rbl_state_holds_gvl(profile->samples.items[i].state);
    counter.everything |= is_imported(side) != is_imported(&diff->sides[!index]);
    counter.knows_cpu = diff->knows_cpu;
    counter.has_children = rbl_has_several_pids(profile) && profile->processes.len > side->runs;
    counter.tree = tree;
    counter.index = index;
    counter.by_thread = diff->by && strcmp(diff->by, "thread") == 0;
    for (size_t i = 0; i < tree->steps.len; i++) tree->steps.items[i].entries[index] = 0;
    side->counted.len = 0;
    side->cost = side->cpu_wait = 0;
    bool done = rbl_time_breakdown_find(&counter.breakdown) && find_cpu_shares(&counter);
    side->starved = starved_fraction(&counter);
    for (uint32_t thread = 0; done && thread < profile->threads.len; thread++) done = count_thread(&counter, thread);
    bool whole_job = profile->mode == RBL_MODE_WALL && !profile->filtered && !is_imported(side) && !counter.everything;
    if (done && whole_job && !serves_requests(profile)) done = share_parallel_waits(side);
    for (size_t i = 0; i < side->counted.len; i++) side->cost += side->counted.items[i].cost * side->scale;
    rbl_time_breakdown_free(&counter.breakdown);
    RBL_VEC_FREE(&counter.shares);
    rbl_pool_free(&counter.kinds);
    rbl_map_free(&counter.counted);
    return done;
}

static bool only_waits(const rbl_diff_side *side) {
    const rbl_profile *profile = side->profile;
    if (profile->mode != RBL_MODE_WALL || profile->threads.len == 0 || side->requests.len > 0) return false;
    return side->cost < NO_WORK * (double)rbl_thread_time(&profile->threads.items[rbl_profile_focus(profile)]);
}

/* The size of the object that a random byte is in: a few large objects make a sum of sampled bytes noisy. */
static double typical_size(const rbl_profile *profile) {
    double bytes = 0;
    double squares = 0;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        const int64_t *values = sample->values;
        double own = (double)values[RBL_VALUE_BYTES];
        bytes += own;
        if (values[RBL_VALUE_OBJECTS]) squares += own * own / (double)values[RBL_VALUE_OBJECTS];
    }
    return squares / fmax(bytes, 1);
}

/* Sampling every object has no noise. An imported file may not say what its interval was. */
static double interval_of(const rbl_diff_side *side, rbl_mode mode) {
    const rbl_profile *profile = side->profile;
    double mean = (double)side->weight / (double)rbl_max(side->samples, 1);
    if (rbl_mode_counts_objects(profile->mode))
        return fmax(mean - 1, 0) * (mode == RBL_MODE_BYTES ? typical_size(profile) : 1);
    int64_t interval = 0;
    for (size_t i = 0; i < profile->processes.len; i++) {
        const rbl_process *process = &profile->processes.items[i];
        interval = rbl_max(interval, rbl_max(process->interval, process->longest_interval));
    }
    return interval > 0 ? (double)interval : mean;
}

static bool has_cpu_time(const rbl_profile *profile) {
    for (size_t i = 0; i < profile->samples.len; i++) {
        if (profile->samples.items[i].values[RBL_VALUE_CPU] > 0) return true;
    }
    return false;
}

bool rbl_diff_count_costs(rbl_diff *diff, rbl_diff_tree *tree) {
    rbl_diff_side *sides = diff->sides;
    /* To leave the waits for a CPU out of one side alone would make that side look faster. */
    diff->knows_cpu = has_cpu_time(sides[RBL_BEFORE].profile) && has_cpu_time(sides[RBL_AFTER].profile);
    for (rbl_side index = 0; index < RBL_SIDES; index++) sides[index].interval = interval_of(&sides[index], diff->mode);
    bool done = count_side(diff, tree, RBL_BEFORE, false) && count_side(diff, tree, RBL_AFTER, false);
    if (done && only_waits(&sides[RBL_BEFORE]) && only_waits(&sides[RBL_AFTER]))
        done = count_side(diff, tree, RBL_BEFORE, true) && count_side(diff, tree, RBL_AFTER, true);
    for (rbl_side index = 0; index < RBL_SIDES; index++) {
        rbl_diff_side *side = &sides[index];
        for (size_t i = 0; done && i < side->counted.len; i++) {
            const rbl_diff_sample *counted = &side->counted.items[i];
            rbl_sample sample = {.thread = index, .stack = side->stacks.items[counted->sample.stack]};
            sample.length = llround(counted->cost);
            sample.values[RBL_VALUE_CPU] = llround(counted->cpu);
            done = RBL_VEC_PUSH(&diff->merged.samples, sample);
        }
    }
    return done;
}
