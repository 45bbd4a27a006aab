#include "analysis/time_window.h"

#include "profile/folding.h"
#include "profile/requests.h"

typedef struct {
    int64_t from, to;
} window;

/* Clips an interval to the window. False when none of the interval is left. */
static bool clip(window kept, int64_t *start, int64_t *length) {
    if (*length == 0) return *start >= kept.from && *start < kept.to;
    int64_t end = rbl_min(*start + *length, kept.to);
    *start = rbl_max(*start, kept.from);
    if (end <= *start) return false;
    *length = end - *start;
    return true;
}

static int64_t part_of(int64_t value, int64_t part, int64_t whole) {
    return part == whole ? value : rbl_min(value, (int64_t)((double)value * ((double)part / (double)whole) + 0.5));
}

static bool clip_sample(void *kept, rbl_sample *sample) {
    int64_t whole = sample->length;
    if (!clip(*(const window *)kept, &sample->start, &sample->length)) return false;
    for (size_t v = 0; v < RBL_VALUES; v++) sample->values[v] = part_of(sample->values[v], sample->length, whole);
    return true;
}

static bool clip_span(void *kept, rbl_event *span) {
    return clip(*(const window *)kept, &span->start, &span->length);
}

/* Takes a row's raises to be spread evenly between its first and its last. */
static void clip_raises(rbl_profile *profile, window kept) {
    size_t count = 0;
    for (size_t i = 0; i < profile->raises.len; i++) {
        rbl_raise raised = profile->raises.items[i];
        int64_t whole = raised.end - raised.start;
        int64_t part = whole;
        if (!clip(kept, &raised.start, &part)) continue;
        raised.end = raised.start + part;
        raised.count = part_of(raised.count, part, whole);
        if (raised.count > 0) profile->raises.items[count++] = raised;
    }
    profile->raises.len = count;
}

static void clip_memory(rbl_profile *profile, window kept) {
    size_t count = 0;
    for (size_t i = 0; i < profile->memory.len; i++) {
        rbl_memory_reading reading = profile->memory.items[i];
        if (reading.time >= kept.from && reading.time <= kept.to) profile->memory.items[count++] = reading;
    }
    profile->memory.len = count;
}

static void clip_peaks(rbl_profile *profile, window kept) {
    size_t count = 0;
    for (size_t i = 0; i < profile->peak_rows.len; i++) {
        rbl_peak_row row = profile->peak_rows.items[i];
        if (clip(kept, &row.time, &(int64_t){0})) profile->peak_rows.items[count++] = row;
    }
    profile->peak_rows.len = count;
}

static bool clip_requests(rbl_profile *profile, window kept) {
    uint32_t *left = calloc(profile->requests.len + 1, sizeof *left);
    if (!left) return false;
    for (size_t i = 0; i < profile->requests.len; i++) {
        rbl_request *request = &profile->requests.items[i];
        int64_t whole = request->length;
        left[i + 1] = clip(kept, &request->start, &request->length);
        request->whole &= request->length == whole;
    }
    bool done = rbl_profile_keep_requests(profile, left);
    free(left);
    return done;
}

static bool count_again(rbl_profile *profile, window kept) {
    profile->expected = profile->recorded = 0;
    profile->lost.len = 0;
    for (size_t i = 0; i < profile->processes.len; i++) {
        profile->processes.items[i].cost = 0;
        profile->processes.items[i].throttling = (rbl_throttling){0};
    }
    size_t count = 0;
    for (size_t i = 0; i < profile->tallies.len; i++) {
        rbl_tally tally = profile->tallies.items[i];
        int64_t whole = tally.end - tally.start;
        int64_t part = whole;
        if (!clip(kept, &tally.start, &part)) continue;
        tally.end = tally.start + part;
        tally.cost = part_of(tally.cost, part, whole);
        tally.expected = part_of(tally.expected, part, whole);
        tally.recorded = part_of(tally.recorded, part, whole);
        tally.loss.ticks = part_of(tally.loss.ticks, part, whole);
        tally.throttling.periods = part_of(tally.throttling.periods, part, whole);
        tally.throttling.stopped = part_of(tally.throttling.stopped, part, whole);
        tally.throttling.time = part_of(tally.throttling.time, part, whole);
        profile->tallies.items[count++] = tally;
        if (!rbl_profile_count(profile, &tally)) return false;
    }
    profile->tallies.len = count;
    return true;
}

/* A lifetime that lies outside the window shrinks to its endpoint nearest the window. */
static void clip_lifetime(window kept, int64_t *start, int64_t *end) {
    int64_t first = *start;
    *start = rbl_clamp(kept.from, first, *end);
    *end = rbl_clamp(kept.to, first, *end);
}

bool rbl_profile_clip(rbl_profile *profile, int64_t from, int64_t to) {
    window kept = {from, to};
    if (!rbl_profile_edit_samples(profile, clip_sample, &kept) || !rbl_profile_edit_spans(profile, clip_span, &kept))
        return false;
    clip_raises(profile, kept);
    clip_peaks(profile, kept);
    clip_memory(profile, kept);
    for (size_t i = 0; i < profile->threads.len; i++) {
        clip_lifetime(kept, &profile->threads.items[i].start, &profile->threads.items[i].end);
    }
    for (size_t i = 0; i < profile->processes.len; i++) {
        clip_lifetime(kept, &profile->processes.items[i].start, &profile->processes.items[i].end);
    }
    profile->duration = rbl_profile_covered(profile, 0, INT64_MAX);
    return profile->duration >= 0 && clip_requests(profile, kept) && count_again(profile, kept);
}
