#include "inproc/io_thread.h"

#include "inproc/engine_state.h"

#include <unistd.h>

enum { STACK_SIZE = 256 << 10 };

#define LONGEST_SLEEP (3600 * RBL_SECOND)

typedef struct {
    char *path;
    rbl_sink *sink;
} segment;

typedef struct {
    rbl_recorder *recorder, *ended; /* the current recorder; and the previous segment's, until that is written */
    rbl_recorder *companion;
    bool prepare, finish, read_back, release;
} requests;

struct rbl_io {
    rbl_io *next;
    uint64_t forks;
    rbl_wakeup asked, answered;
    _Atomic uint64_t requested, done;
    _Atomic int64_t busy_since; /* 0 while the thread is idle */
    _Atomic bool has_segment, has_contents;
    bool has_thread;

    /* Under `all.lock`. */
    requests wanted;
    rbl_status open_status, status;
    rbl_error open_error, error;

    /* Used only by the I/O thread. */
    bool append, opened, finished;
    rbl_store store; /* its directory is NULL unless the recording is continuous */
    segment present, prepared;
    rbl_buf contents;
};

/* The lock is never held during I/O. */
static struct {
    pthread_mutex_t lock;
    rbl_io *first;
    uint64_t forks;
} all = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void close_segment(segment *closing) {
    rbl_sink *sink = closing->sink;
    closing->sink = NULL; /* cleared first, in case another thread forks now */
    rbl_sink_free(sink);
    free(closing->path);
    closing->path = NULL;
}

/* The handle leaves the list last, so that an exit waits for its file to be closed. */
static void destroy(rbl_io *io) {
    close_segment(&io->present);
    rbl_buf_free(&io->contents);
    free((char *)io->store.directory);
    pthread_mutex_lock(&all.lock);
    rbl_io **link = &all.first;
    while (*link != io) link = &(*link)->next;
    *link = io->next;
    free(io);
    pthread_mutex_unlock(&all.lock);
}

rbl_io *rbl_io_new(const rbl_recording *recording) {
    rbl_io *io = calloc(1, sizeof *io);
    if (!io) return NULL;
    rbl_wakeup_init(&io->asked);
    rbl_wakeup_init(&io->answered);
    io->append = recording->append && !recording->period;
    io->store = recording->store;
    io->store.directory = recording->period ? strdup(recording->store.directory) : NULL;
    io->present.path = recording->path ? strdup(recording->path) : NULL;
    pthread_mutex_lock(&all.lock);
    io->forks = all.forks;
    io->next = all.first;
    all.first = io;
    pthread_mutex_unlock(&all.lock);
    if (!recording->period == !io->store.directory && !recording->path == !io->present.path) return io;
    destroy(io);
    return NULL;
}

static rbl_status open_segment(rbl_io *io, segment *opening, rbl_error *error) {
    if (io->store.directory) {
        char path[PATH_MAX];
        rbl_status status = rbl_store_begin(&io->store, rbl_clock_read(CLOCK_REALTIME), path, error);
        if (status != RBL_OK) return status;
        opening->path = strdup(path);
        if (!opening->path) return rbl_fail_memory(error);
    }
    return rbl_sink_open(opening->path, io->append, &opening->sink, error);
}

static void open_first(rbl_io *io) {
    rbl_error error = {0};
    rbl_status status = open_segment(io, &io->present, &error);
    io->opened = true;
    pthread_mutex_lock(&all.lock);
    io->open_status = status;
    io->open_error = error;
    pthread_mutex_unlock(&all.lock);
}

static void end_segment(rbl_io *io, const segment *ending) {
    if (io->store.directory && ending->path) rbl_store_end(&io->store, ending->path);
}

static void drop_prepared(rbl_io *io) {
    if (io->prepared.path) (void)unlink(io->prepared.path);
    end_segment(io, &io->prepared);
    close_segment(&io->prepared);
}

static void rotate(rbl_io *io, rbl_recorder *ended) {
    rbl_recorder_deliver_to(ended, io->present.sink);
    rbl_recorder_free(ended);
    end_segment(io, &io->present);
    close_segment(&io->present);
    io->present = io->prepared;
    io->prepared = (segment){0};
}

static void prepare(rbl_io *io) {
    if (open_segment(io, &io->prepared, NULL) != RBL_OK) drop_prepared(io);
    io->has_segment = io->prepared.sink != NULL;
    if (io->has_segment) rbl_wakeup_notify(&rbl_engine.wakeup);
}

static void write_chunks(rbl_io *io, const requests *wanted) {
    if (!io->opened) open_first(io);
    if (wanted->ended) rotate(io, wanted->ended);
    if (wanted->recorder) rbl_recorder_deliver_to(wanted->recorder, io->present.sink);
    if (wanted->companion) rbl_recorder_deliver_to(wanted->companion, io->present.sink);
    rbl_error error = {0};
    rbl_status status = io->present.sink ? rbl_sink_status(io->present.sink, &error) : RBL_OK;
    pthread_mutex_lock(&all.lock);
    io->status = status;
    io->error = error;
    pthread_mutex_unlock(&all.lock);
    if (wanted->prepare && !wanted->finish && !io->prepared.sink) prepare(io);
    if (!wanted->finish) return;
    rbl_recorder_free(wanted->recorder);
    rbl_recorder_free(wanted->companion);
    drop_prepared(io);
    end_segment(io, &io->present);
    io->finished = true;
}

/* Returns false once it has freed the handle. */
static bool serve_requests(rbl_io *io) {
    pthread_mutex_lock(&all.lock);
    requests wanted = io->wanted;
    uint64_t requested = io->requested;
    io->wanted.ended = NULL;
    io->wanted.prepare = false;
    pthread_mutex_unlock(&all.lock);
    if (!io->finished) write_chunks(io, &wanted);
    if (wanted.read_back && !io->has_contents && io->present.sink) {
        rbl_sink_contents(io->present.sink, &io->contents);
        io->has_contents = true;
    }
    if (wanted.release) return destroy(io), false;
    io->done = requested;
    rbl_wakeup_notify(&io->answered);
    return true;
}

static void *run(void *argument) {
    rbl_io *io = argument;
    rbl_os_prepare_thread("rblens-io");
    for (int64_t cpu = 0;;) {
        while (io->done == io->requested) rbl_wakeup_wait(&io->asked, rbl_now() + LONGEST_SLEEP);
        io->busy_since = rbl_now();
        if (!serve_requests(io)) return NULL;
        io->busy_since = 0;
        int64_t used = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
        rbl_add_cost(used - cpu);
        cpu = used;
    }
}

static bool is_inherited(const rbl_io *io) {
    return io->forks != all.forks;
}

/* Wakes the I/O thread, starting it if need be, and unlocks `all.lock`. If no thread can be started, the caller does
 * the work. */
static void submit(rbl_io *io) {
    io->requested++;
    pthread_t thread;
    if (!io->has_thread && !io->wanted.release && rbl_os_start_thread(&thread, run, io, STACK_SIZE) == 0)
        io->has_thread = pthread_detach(thread) == 0;
    bool has_thread = io->has_thread;
    if (has_thread) rbl_wakeup_notify(&io->asked);
    pthread_mutex_unlock(&all.lock);
    if (!has_thread) (void)serve_requests(io);
}

static void adopt(rbl_io *io, rbl_recorder *recorder) {
    if (io->wanted.recorder && io->wanted.recorder != recorder) {
        io->wanted.ended = io->wanted.recorder;
        io->has_segment = false;
    }
    io->wanted.recorder = recorder;
}

void rbl_io_deliver(rbl_io *io, rbl_recorder *recorder) {
    pthread_mutex_lock(&all.lock);
    adopt(io, recorder);
    submit(io);
}

void rbl_io_add_companion(rbl_io *io, rbl_recorder *recorder) {
    pthread_mutex_lock(&all.lock);
    io->wanted.companion = recorder;
    pthread_mutex_unlock(&all.lock);
}

void rbl_io_prepare_segment(rbl_io *io) {
    pthread_mutex_lock(&all.lock);
    io->wanted.prepare = true;
    submit(io);
}

bool rbl_io_has_segment(const rbl_io *io) {
    return io->has_segment;
}

void rbl_io_finish(rbl_io *io, rbl_recorder *recorder, bool discard) {
    if (discard && !io->requested) {
        rbl_recorder_free(recorder);
        rbl_recorder_free(io->wanted.companion);
        io->finished = true;
        return;
    }
    pthread_mutex_lock(&all.lock);
    adopt(io, recorder);
    io->wanted.finish = true;
    submit(io);
}

void rbl_io_read_back(rbl_io *io) {
    if (is_inherited(io) || io->wanted.read_back || !io->requested) return;
    pthread_mutex_lock(&all.lock);
    io->wanted.read_back = true;
    submit(io);
}

bool rbl_io_wait(rbl_io *io, int64_t deadline) {
    if (is_inherited(io)) return true;
    while (io->done != io->requested && rbl_now() < deadline) rbl_wakeup_wait(&io->answered, deadline);
    return io->done == io->requested;
}

static bool any_is_at_work(void) {
    bool any = false;
    pthread_mutex_lock(&all.lock);
    for (const rbl_io *io = all.first; io; io = io->next) {
        int64_t since = io->busy_since;
        any |= io->done != io->requested && (!since || rbl_now() - since < RBL_IO_TIMEOUT);
    }
    pthread_mutex_unlock(&all.lock);
    return any;
}

bool rbl_io_wait_for_all(int64_t deadline) {
    const struct timespec pause = rbl_timespec(100 * RBL_US);
    while (any_is_at_work()) {
        if (rbl_now() >= deadline) return false;
        (void)nanosleep(&pause, NULL);
    }
    return true;
}

static rbl_status copy_status(const rbl_status *status, const rbl_error *from, rbl_error *to) {
    pthread_mutex_lock(&all.lock);
    rbl_status copy = *status;
    if (copy != RBL_OK) *to = *from;
    pthread_mutex_unlock(&all.lock);
    return copy;
}

rbl_status rbl_io_open_status(rbl_io *io, rbl_error *error) {
    return copy_status(&io->open_status, &io->open_error, error);
}

rbl_status rbl_io_status(rbl_io *io, rbl_error *error) {
    rbl_status status = rbl_io_open_status(io, error);
    return status != RBL_OK ? status : copy_status(&io->status, &io->error, error);
}

const rbl_buf *rbl_io_contents(const rbl_io *io) {
    return io->has_contents ? &io->contents : NULL;
}

void rbl_io_release(rbl_io *io) {
    if (!io || is_inherited(io)) return;
    pthread_mutex_lock(&all.lock);
    io->wanted.release = true;
    submit(io);
}

void rbl_io_abandon_all(void) {
    for (rbl_io *io = all.first; io; io = io->next) {
        if (io->present.sink) rbl_sink_disown(io->present.sink);
        if (io->prepared.sink) rbl_sink_disown(io->prepared.sink);
    }
    pthread_mutex_init(&all.lock, NULL);
    all.first = NULL;
    all.forks++;
}
