#include "inproc/fiber_waits.h"

#include "base/text.h"
#include "inproc/request_drain.h"

enum { MAX_SHARES = 64 };

/* The waiting fibers of one request on one thread. Its wait is passed on only when they change, or at a flush, so that
 * a tick's work does not grow with the number of requests. */
typedef struct {
    rbl_inproc_thread *thread;
    rbl_waiting_fibers fibers;
    int64_t since, slept; /* the thread's `until` and `slept` when its wait was last passed on */
    uint32_t slot, id;    /* as a recorder's thread */
} track;

static struct {
    RBL_VEC(track) all;
    rbl_ids requests; /* of each track; 0 for a spare one */
} tracks;

#define EACH_IN_WALL_MODE(recording)                                                                                   \
    for (rbl_recording * (recording) = rbl_engine.recordings; (recording); (recording) = (recording)->next)            \
        if ((recording)->running && (recording)->mode == RBL_MODE_WALL)

static void record(const rbl_inproc_thread *thread, const track *own, const rbl_slice *part) {
    EACH_IN_WALL_MODE(recording) {
        rbl_recorder *recorder = recording->recorder;
        if (!own) {
            rbl_recorder_slice(recorder, thread->slot, part);
        } else if (rbl_recorder_thread_id(recorder, thread->slot)) {
            if (rbl_recorder_thread_id(recorder, own->slot) != own->id) {
                rbl_thread description = {.id = own->id, .ractor = thread->ractor, .fiber_waits = true};
                description.name = rbl_intern_string(&rbl_engine.tables, rbl_text_of("waiting fibers"));
                rbl_recorder_watch(recorder, own->slot, &description);
            }
            rbl_recorder_exact_slice(recorder, own->slot, part, 0);
        }
    }
}

/* Divides a slice among the fibers round-robin, in whole ticks. The work does not grow with their number. */
static bool divide(const rbl_inproc_thread *thread, const track *own, rbl_waiting_fibers *fibers,
                   const rbl_slice *slice) {
    int64_t length = slice->end - slice->start;
    int64_t shares = rbl_clamp(length / rbl_engine.interval, 1, MAX_SHARES);
    int64_t count = (int64_t)rbl_waiting_fibers_count(fibers);
    if (!count || length <= 0) return false;
    if (count < shares) shares = count;
    rbl_slice part = *slice;
    for (int64_t i = 1; i <= shares; i++) {
        const rbl_waiting_fiber *fiber = rbl_waiting_fibers_next(fibers, rbl_request_drain_is_open);
        int64_t end = i == shares ? slice->end : rbl_tick_before(slice->start + rbl_scale(length, i, shares));
        if (end <= part.start) continue;
        part.end = end;
        part.cpu = rbl_scale(slice->cpu, end - part.start, length);
        part.stack = fiber ? fiber->stack : slice->stack;
        part.labels = fiber ? fiber->labels : slice->labels;
        part.request = fiber ? fiber->request : slice->request;
        part.fiber = fiber ? fiber->id : slice->fiber;
        part.busy_stack = slice->stack;
        if (part.stack) record(thread, own, &part);
        part = (rbl_slice){.start = end, .gvl_state = slice->gvl_state, .loss = slice->loss};
    }
    return true;
}

static void pass_on(track *own) {
    const rbl_inproc_thread *thread = own->thread;
    rbl_slice wait = {.start = own->since, .gvl_state = RBL_GVL_RELEASED};
    wait.end = wait.start + thread->drained.slept - own->slept;
    (void)divide(thread, own, &own->fibers, &wait);
    own->since = thread->drained.until;
    own->slept = thread->drained.slept;
}

static track *find(const rbl_inproc_thread *thread, uint32_t request) {
    for (size_t i = 0; i < tracks.requests.len; i++) {
        if (tracks.requests.items[i] == request && tracks.all.items[i].thread == thread) return &tracks.all.items[i];
    }
    return NULL;
}

static track *open_track(rbl_inproc_thread *thread, uint32_t request) {
    track *own = find(NULL, 0);
    size_t count = tracks.all.len + 1;
    if (!own && RBL_VEC_RESERVE(&tracks.all, count) && RBL_VEC_EXTEND(&tracks.requests, count)) {
        own = &tracks.all.items[tracks.all.len++];
        *own = (track){.slot = rbl_threads_new_slot()};
    }
    if (!own) return NULL;
    if (!own->id) own->id = rbl_threads_new_id();
    tracks.requests.items[own - tracks.all.items] = request;
    own->thread = thread;
    thread->drained.waiting_requests++;
    return own;
}

static void close_track(size_t index) {
    track *own = &tracks.all.items[index];
    pass_on(own);
    rbl_waiting_fibers_free(&own->fibers);
    own->thread->drained.waiting_requests--;
    own->thread = NULL;
    tracks.requests.items[index] = 0;
}

void rbl_fiber_waits_begin(rbl_inproc_thread *thread, rbl_waiting_fiber fiber) {
    rbl_fiber_waits_end(thread, fiber.fiber.ec);
    rbl_waiting_fibers_add(&thread->drained.waiting_fibers, fiber);
    if (!fiber.request || !rbl_request_drain_is_open(fiber.request)) return;
    track *own = find(thread, fiber.request);
    if (!own && !(own = open_track(thread, fiber.request))) return;
    pass_on(own);
    rbl_waiting_fibers_add(&own->fibers, fiber);
}

void rbl_fiber_waits_end(rbl_inproc_thread *thread, rbl_addr ec) {
    rbl_waiting_fibers *fibers = &thread->drained.waiting_fibers;
    if (!ec) {
        for (size_t i = 0; thread->drained.waiting_requests && i < tracks.all.len; i++) {
            if (tracks.all.items[i].thread == thread) close_track(i);
        }
        return rbl_waiting_fibers_free(fibers);
    }
    uint32_t request = rbl_waiting_fibers_remove(fibers, ec);
    track *own = request ? find(thread, request) : NULL;
    if (!own) return;
    pass_on(own);
    (void)rbl_waiting_fibers_remove(&own->fibers, ec);
}

void rbl_fiber_waits_end_request(uint32_t request) {
    for (size_t i = 0; i < tracks.requests.len; i++) {
        if (tracks.requests.items[i] == request) close_track(i);
    }
}

/* An event loop that runs within a request is that request's own time. */
bool rbl_fiber_waits_share(rbl_inproc_thread *thread, const rbl_slice *slice) {
    if (slice->request || !thread->drained.waiting_requests)
        return divide(thread, NULL, &thread->drained.waiting_fibers, slice);
    thread->drained.slept += slice->end - slice->start;
    return false;
}

void rbl_fiber_waits_flush(void) {
    for (size_t i = 0; i < tracks.all.len; i++) {
        if (tracks.all.items[i].thread) pass_on(&tracks.all.items[i]);
    }
}

/* A track is described again, with its name, when it is next used. */
void rbl_fiber_waits_carry_over(const rbl_tables *old) {
    for (size_t i = 0; i < tracks.all.len; i++) {
        rbl_waiting_fibers_carry_over(&tracks.all.items[i].fibers, &rbl_engine.tables, old);
        EACH_IN_WALL_MODE(recording) rbl_recorder_unwatch(recording->recorder, tracks.all.items[i].slot);
    }
}

/* The slots are kept, since the engine never frees one. Threads' ids begin again. */
void rbl_fiber_waits_reset(bool abandon) {
    if (abandon) memset(&tracks, 0, sizeof tracks);
    for (size_t i = 0; i < tracks.all.len; i++) {
        track *own = &tracks.all.items[i];
        rbl_waiting_fibers_free(&own->fibers);
        *own = (track){.slot = own->slot};
        tracks.requests.items[i] = 0;
    }
}
