#include "inproc/request_objects.h"

#include "base/binary_search.h"
#include "inproc/memory_counters.h"

typedef struct {
    uint64_t number;
    uint32_t ractor_runs; /* `counts.ractor_runs` as it began */
    int64_t first;        /* the process's count as it began */
    int64_t own;
} counted_request;

static struct {
    RBL_VEC(counted_request) open; /* by number */
    uint32_t running;              /* the request of the GVL's holder, or 0 */
    int64_t last;                  /* the process's count when `running` was set */
    _Atomic uint32_t ractor_runs;  /* how often another Ractor's thread has begun to run */
} counts;

static bool is_counted(const rbl_inproc_thread *thread) {
    return thread && thread->address && thread->ractor == 1;
}

static size_t place_of(uint32_t number) {
    return number ? rbl_count_before(counts.open.items, counts.open.len, sizeof(counted_request), number - 1) : 0;
}

static counted_request *find(uint32_t number) {
    size_t at = place_of(number);
    return at < counts.open.len && counts.open.items[at].number == number ? &counts.open.items[at] : NULL;
}

static void switch_to(uint32_t request) {
    int64_t now = rbl_memory_allocated();
    counted_request *ran = find(counts.running);
    if (ran) ran->own += now - counts.last;
    counts.running = request;
    counts.last = now;
}

static void follow(const rbl_inproc_thread *holder) {
    uint32_t request = holder->uncounted ? 0 : holder->counted_request;
    if (request != counts.running) switch_to(request);
}

void rbl_request_objects_on_resume(const rbl_inproc_thread *thread) {
    if (thread && !is_counted(thread)) counts.ractor_runs++;
    if (is_counted(thread)) follow(thread);
}

void rbl_request_objects_assign(const rbl_inproc_thread *self, rbl_inproc_thread *thread, uint32_t request) {
    if (!is_counted(self) || !is_counted(thread)) return;
    thread->counted_request = request;
    thread->uncounted = false;
    if (thread == self) follow(thread);
}

void rbl_request_objects_pause(rbl_inproc_thread *self, bool paused) {
    if (!is_counted(self)) return;
    self->uncounted = paused;
    follow(self);
}

static bool others_hold_a_gvl(void) {
    for (const rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->live && thread->ractor != 1 && thread->gvl_state == RBL_GVL_HELD) return true;
    }
    return false;
}

static void begin(uint32_t number) {
    size_t at = place_of(number);
    counted_request request = {.number = number, .ractor_runs = counts.ractor_runs, .first = rbl_memory_allocated()};
    if (request.ractor_runs && others_hold_a_gvl()) request.ractor_runs--;
    if (request.first < 0 || counts.open.len == RBL_MAX_OPEN_REQUESTS || !RBL_VEC_PUSH(&counts.open, request)) return;
    memmove(&counts.open.items[at + 1], &counts.open.items[at], (counts.open.len - 1 - at) * sizeof request);
    counts.open.items[at] = request;
}

/* A request's count includes those of the jobs that ran inside it, as its duration does. */
static void end(counted_request *request, rbl_request_notice *notice) {
    switch_to(counts.running);
    bool own = rbl_engine.hooks && request->ractor_runs == counts.ractor_runs;
    notice->objects = own ? request->own : counts.last - request->first;
    notice->counted = own ? RBL_OBJECTS_OWN : RBL_OBJECTS_SHARED;
    counted_request *outer = find(notice->outer);
    if (outer) outer->own += request->own;
    memmove(request, request + 1, (size_t)(counts.open.items + --counts.open.len - request) * sizeof *request);
}

void rbl_request_objects_note(const rbl_inproc_thread *self, rbl_request_notice *notice) {
    if (!is_counted(self)) return;
    counted_request *request = find(notice->number);
    if (request && notice->end) end(request, notice);
    if (!request && !notice->end) begin(notice->number);
}

void rbl_request_objects_reset(bool abandon) {
    if (!abandon) RBL_VEC_FREE(&counts.open);
    memset(&counts.open, 0, sizeof counts.open);
    counts.running = 0;
    counts.ractor_runs = 1; /* so that a Ractor that is running already is looked for */
}
