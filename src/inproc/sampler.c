#include "inproc/sampler.h"

#include "base/fault_guard.h"
#include "elf/registers.h"
#include "inproc/alloc_sampler.h"
#include "inproc/fallback_frames.h"
#include "inproc/fallback_walker.h"
#include "inproc/fiber_waits.h"
#include "inproc/flush.h"
#include "inproc/fork_handlers.h"
#include "inproc/gc_mark_hook.h"
#include "inproc/gvl_hooks.h"
#include "inproc/gvl_poll.h"
#include "inproc/gvl_waits.h"
#include "inproc/io_thread.h"
#include "inproc/layout_check.h"
#include "inproc/lock_waits.h"
#include "inproc/memory_counters.h"
#include "inproc/native_frames.h"
#include "inproc/postponed_job.h"
#include "inproc/raise_counter.h"
#include "inproc/recorder_setup.h"
#include "inproc/recordings_from_history.h"
#include "inproc/request_drain.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/sample_own_stack.h"
#include "inproc/stack_overflow_check.h"
#include "inproc/thread_discovery.h"
#include "inproc/timer_signals.h"
#include "inproc/worker_thread.h"

#include <errno.h>
#include <unistd.h>

#define PAGES_SIZE (RBL_NATIVE_RING_SIZE + RBL_STACK_CACHES * RBL_STACK_CACHE_SIZE)

rbl_engine_state rbl_engine = {.drain = PTHREAD_MUTEX_INITIALIZER, .registry = PTHREAD_MUTEX_INITIALIZER};

static void on_job(void *unused) {
    (void)unused;
    int saved_errno = errno;
    if (rbl_engine.active && !rbl_stack_has_room()) {
        rbl_self_sample_on_full_stack();
    } else {
        if (!rbl_fork_resume() && rbl_engine.active && !rbl_engine.paused) rbl_self_sample_on_safe_point();
        rbl_allocations_on_safe_point();
        rbl_memory_on_safe_point();
    }
    errno = saved_errno;
}

static void finish(rbl_recording *recording);

static void on_exit_of_ruby(void) {
    rbl_engine.ruby_runs = false;
    while (rbl_engine.recordings) finish(rbl_engine.recordings);
    (void)rbl_io_wait_for_all(rbl_now() + RBL_IO_TIMEOUT);
}

static void start_in_child(rbl_recording *recording) {
    (void)rbl_sampler_start(recording, rb_ary_new_from_args(1, rb_thread_current()), Qnil, NULL);
}

rbl_status rbl_sampler_prepare(const rbl_sampler_setup *setup, rbl_error *error) {
    if (rbl_engine.own_code) return RBL_OK;
    rbl_engine.ruby_runs = true;
    if (!rbl_job_install(on_job)) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "Ruby's table of postponed jobs is full. Load fewer profilers at once.");
    }
    if (!setup->public_only) rbl_layout_check(&rbl_engine.vm, setup->caller);
    if (!rbl_engine.vm.layout) rbl_job_prepare_without_layout();
    if (!rbl_engine.vm.layout) rbl_fallback_frames_prepare();
    /* Ruby 3.2's GVL events do not name their thread, which only a layout can find. */
    rbl_engine.hooks = RBL_RUBY >= 303 || (RBL_RUBY == 302 && rbl_engine.vm.layout);
    rbl_engine.own_code = strdup(setup->own_code);
    if (!rbl_engine.own_code || !rbl_fork_install(start_in_child, setup->on_restart)) return rbl_fail_memory(error);
    rbl_gc_install(on_exit_of_ruby);
    rbl_memory_prepare();
    return RBL_OK;
}

bool rbl_sampler_is_active(void) {
    return rbl_engine.active;
}

void rbl_sampler_give_up_signal(int number) {
    pthread_mutex_lock(&rbl_engine.drain);
    if (rbl_engine.active) rbl_signals_give_up(number);
    pthread_mutex_unlock(&rbl_engine.drain);
}

static bool allocate(bool native) {
    uint8_t *pages = rbl_engine.ring_in_use ? rbl_engine.ring.bytes : rbl_os_pages(PAGES_SIZE);
    if (pages && rbl_engine.vm.layout) {
        rbl_engine.resolver = rbl_resolver_new(&rbl_engine.vm, &rbl_engine.tables, rbl_is_own_frame);
    }
    if (!rbl_engine.ring_in_use)
        rbl_engine.ring = (rbl_ring){.bytes = pages, .size = native ? RBL_NATIVE_RING_SIZE : RBL_RING_SIZE};
    for (size_t i = 0; pages && i < RBL_STACK_CACHES; i++) {
        rbl_stack_cache *cache = &rbl_engine.caches[i];
        if (!rbl_engine.ring_in_use)
            rbl_stack_cache_init(cache, pages + RBL_NATIVE_RING_SIZE + i * RBL_STACK_CACHE_SIZE);
        cache->named = 0;
        cache->broken = true;
    }
    return pages && (rbl_engine.resolver || !rbl_engine.vm.layout);
}

void rbl_engine_release(bool abandon) {
    rbl_engine.active = rbl_engine.signals = rbl_engine.timers = rbl_engine.wants_cpu = false;
    rbl_native_stop(abandon);
    rbl_drain_reset(abandon);
    rbl_allocations_reset(abandon);
    rbl_poll_reset(abandon);
    rbl_fallback_reset(abandon);
    if (abandon) rbl_lock_waits_forget();
    if (abandon) rbl_engine.ring_in_use = false;
    if (rbl_engine.ring_in_use) return;
    rbl_os_pages_free(rbl_engine.ring.bytes, PAGES_SIZE);
    rbl_engine.ring.bytes = NULL;
    rbl_guard_remove();
}

static void switch_off(void) {
    rbl_worker_stop();
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_engine.signals = rbl_engine.timers = false;
    if (!rbl_threads_clear()) rbl_engine.ring_in_use = true;
    rbl_signals_update_timers();
    rbl_engine_release(false);
    pthread_mutex_unlock(&rbl_engine.drain);
    if (rbl_engine.ruby_runs) rbl_hooks_remove();
    if (rbl_engine.ruby_runs) rbl_raises_remove();
}

/* The sampler starts paused, until a recording is added. */
static rbl_status switch_on(const rbl_recording *first, rbl_error *error) {
    if (!allocate(first->native)) {
        rbl_engine_release(false);
        return rbl_fail_memory(error);
    }
    rbl_guard_install();
    rbl_wakeup_init(&rbl_engine.wakeup);
    rbl_engine.interval = first->interval;
    rbl_engine.paused = true;
    rbl_engine.compacting_gc = rb_gc_count() + 1;
    rbl_engine.grid = rbl_now();
    int failure = rbl_worker_start();
    if (failure) {
        rbl_engine_release(false);
        return rbl_fail(error, RBL_UNSUPPORTED, "cannot start the sampler's thread: %s. Raise the limit on processes.",
                        strerror(failure));
    }
    if (rbl_engine.hooks) rbl_hooks_install();
    return RBL_OK;
}

/* The threads' states during a pause are unknown, so all threads are discovered again. */
static int64_t resume(VALUE listed) {
    if (!rbl_threads_clear()) rbl_engine.ring_in_use = true;
    rbl_poll_reset(false);
    rbl_gvl_waits_reset();
    rbl_fiber_waits_reset(false);
    rbl_request_drain_reset(false);
    rbl_engine.grid = rbl_now();
    rbl_engine.active = true;
    rbl_engine.paused = false;
    rbl_discover_all(listed, rbl_engine.grid);
    rbl_hooks_note_holders();
    if (rbl_engine.hooks) rbl_lock_waits_notice_all();
    return rbl_engine.grid;
}

/* The caller holds the `drain` lock. */
static void add(rbl_recording *recording, VALUE listed, VALUE chosen) {
    if (rbl_engine.active && rbl_engine.paused) rbl_drain();
    bool anew = rbl_engine.paused;
    int64_t start = anew ? resume(listed) : rbl_flush_catch_up(rbl_threads_current(), false);
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->live) rbl_drain_announce(thread);
        thread->drained.on_time.stack = 0; /* a sample from before this recording must not get its late ticks */
    }
    rbl_recording **link = recording->owner ? &recording->owner->next : &rbl_engine.recordings;
    recording->next = *link;
    *link = recording;
    recording->open = recording->running = true;
    recording->cost = rbl_engine.cost;
    recording->start = start;
    recording->rotates_at = start + recording->period;
    if (recording->period) recording->series = rbl_recorder_new_id(rbl_clock_read(CLOCK_REALTIME)) | 1;
    if (recording->overhead.shortest)
        recording->interval = recording->overhead.shortest; /* a forked child starts again at the requested interval */
    recording->overhead = rbl_overhead_begin(recording->max_overhead, recording->interval, start, rbl_engine.cost);
    /* Only a thread with the GVL can find the survivors, so a retained recording has no deadline. */
    if (recording->duration && !recording->deadline && recording->mode != RBL_MODE_RETAINED)
        recording->deadline = start + recording->duration;
    rbl_flush_reconfigure(anew);
    if (recording->deadline || recording->period || recording->max_overhead > 0) rbl_wakeup_notify(&rbl_engine.wakeup);
    recording->running = rbl_recorder_setup(recording, start, chosen);
    if (recording->owner) rbl_io_add_companion(recording->io, recording->recorder);
    rbl_memory_copy();
    rbl_memory_record(recording, start);
    /* The first chunk is cut now, so that the file is readable however soon the process is killed. */
    if (recording->path || recording->period) rbl_flush_cut(recording, start, false);
}

static rbl_status open_recording(rbl_recording *recording, VALUE listed, VALUE chosen, rbl_error *error) {
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_status status = recording->native ? rbl_native_start(recording->native, error) : RBL_OK;
    if (status == RBL_OK) add(recording, listed, chosen);
    pthread_mutex_unlock(&rbl_engine.drain);
    return status == RBL_OK && !recording->recorder ? rbl_fail_memory(error) : status;
}

/* It borrows its owner's texts and I/O thread. */
static rbl_status start_companion(rbl_recording *owner, VALUE listed, VALUE chosen, rbl_error *error) {
    rbl_recording *companion = owner->companion;
    *companion = (rbl_recording){.mode = RBL_MODE_ALLOC,
                                 .interval = RBL_MAX_INTERVAL,
                                 .duration = owner->duration,
                                 .every = owner->every,
                                 .shortest = owner->shortest,
                                 .track_new_threads = owner->track_new_threads && !owner->own_objects,
                                 .focus = owner->focus,
                                 .path = owner->path,
                                 .attributes = owner->attributes,
                                 .metadata = owner->metadata,
                                 .owner = owner,
                                 .deadline = owner->deadline,
                                 .io = owner->io};
    rbl_status status = open_recording(companion, listed, owner->own_objects ? rb_thread_current() : chosen, error);
    return status == RBL_OK && !rbl_allocations_begin(companion) ? rbl_fail_memory(error) : status;
}

/* A Ruby or a CPU that is new to rblens is recorded without native frames, and the recording says so. */
static void drop_unknown_native(rbl_recording *recording) {
    if (!RBL_LINUX || !recording->native || (rbl_engine.vm.layout && RBL_HOST_ARCH != RBL_ARCHES)) return;
    recording->native = RBL_NATIVE_NONE;
    rbl_put_attribute(&recording->attributes, "note",
                      RBL_HOST_ARCH == RBL_ARCHES ? "C frames were left out: they are read only on x86-64 and arm64."
                                                  : "C frames were left out: no layout table fits this Ruby.");
}

rbl_status rbl_sampler_start(rbl_recording *recording, VALUE listed, VALUE chosen, rbl_error *error) {
    rbl_fork_resume();
    int64_t cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    drop_unknown_native(recording);
    rbl_status status = recording->native ? rbl_native_prepare(recording, error) : RBL_OK;
    bool objects = rbl_mode_counts_objects(recording->mode);
    if (recording->companion) recording->companion->open = false;
    if (status != RBL_OK) return status;
    recording->counts_raises = !objects && rbl_raises_install();
    recording->io = rbl_io_new(recording);
    if (!recording->io) return rbl_fail_memory(error);
    if (!rbl_engine.recordings) status = switch_on(recording, error);
    if (status != RBL_OK) return rbl_io_finish(recording->io, NULL, true), status;
    status = open_recording(recording, listed, chosen, error);
    if (status == RBL_OK && objects && !rbl_allocations_begin(recording)) status = rbl_fail_memory(error);
    if (status == RBL_OK && recording->companion) status = start_companion(recording, listed, chosen, error);
    rbl_add_cost(rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
    if (status != RBL_OK && recording->open) {
        finish(recording);
    } else if (status != RBL_OK) {
        rbl_io_finish(recording->io, NULL, true);
        if (!rbl_engine.recordings) switch_off();
    }
    return status;
}

bool rbl_sampler_renew(rbl_recording *source) {
    pthread_mutex_lock(&rbl_engine.drain);
    bool renewed = rbl_deferred_renew(source, rbl_now());
    pthread_mutex_unlock(&rbl_engine.drain);
    return renewed;
}

bool rbl_sampler_defer(rbl_recording *recording, rbl_recording *source) {
    if (!source->open) return false;
    drop_unknown_native(recording);
    rbl_inproc_thread *self = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    bool deferred = rbl_deferred_begin(recording, source, self);
    pthread_mutex_unlock(&rbl_engine.drain);
    return deferred;
}

static void close_recording(rbl_recording *recording, bool discarded) {
    rbl_inproc_thread *self = rbl_engine.ruby_runs ? rbl_threads_current() : NULL;
    pthread_mutex_lock(&rbl_engine.drain);
    if (recording->keeps_history && recording->running) rbl_deferred_trim(recording, true);
    bool last = rbl_engine.recordings == recording && !recording->next;
    int64_t started = rbl_now();
    recording->discarded = discarded;
    int64_t until = recording->discarded && !last ? started : rbl_flush_catch_up(self, last);
    rbl_add_cost(rbl_now() - started);
    if (rbl_engine.ruby_runs && !recording->discarded) rbl_memory_copy();
    rbl_allocations_end(recording);
    if (!recording->discarded) rbl_flush_cut(recording, until, true);
    rbl_recording **link = &rbl_engine.recordings;
    while (*link != recording) link = &(*link)->next;
    *link = recording->next;
    recording->open = recording->running = false;
    rbl_flush_reconfigure(false);
    pthread_mutex_unlock(&rbl_engine.drain);
    if (!recording->owner)
        rbl_io_finish(recording->io, recording->recorder, recording->discarded || !recording->recorder);
    recording->recorder = NULL;
    if (last) switch_off();
    if (rbl_engine.ruby_runs && rbl_mode_counts_objects(recording->mode)) rbl_allocations_update_hooks();
}

static void finish(rbl_recording *recording) {
    bool discarded = rbl_now() - recording->start < recording->shortest;
    if (recording->companion && recording->companion->open) close_recording(recording->companion, discarded);
    close_recording(recording, discarded);
}

/* False if the recording is not deferred, or is no longer. */
static bool end_deferred(rbl_recording *recording, bool slow) {
    rbl_inproc_thread *self = slow ? rbl_threads_current() : NULL;
    pthread_mutex_lock(&rbl_engine.drain);
    bool deferred = recording->deferred.source != NULL;
    if (deferred && !slow) rbl_deferred_discard(recording);
    if (deferred && slow && !recording->deferred.end) {
        int64_t started = rbl_now();
        rbl_memory_copy();
        int64_t until = rbl_flush_catch_up(self, false);
        rbl_add_cost(rbl_now() - started);
        rbl_deferred_end(recording, until);
        rbl_wakeup_notify(&rbl_engine.wakeup);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
    return deferred;
}

typedef struct {
    rbl_recording *recording;
    bool slow;
} ending;

static VALUE look_once_more(VALUE argument) {
    rbl_recording *recording = ((const ending *)rbl_pointer(argument))->recording;
    if (recording->open && !rbl_engine.vm.layout && !rbl_engine.paused) rbl_fallback_scan_threads();
    rbl_allocations_collect(recording);
    return Qnil;
}

static VALUE end_now(VALUE argument) {
    const ending *end = rbl_pointer(argument);
    if (!end_deferred(end->recording, end->slow) && end->recording->open) finish(end->recording);
    return Qnil;
}

/* Without a layout the last look calls methods, in which Ruby may raise another thread's exception. */
void rbl_sampler_end(rbl_recording *recording) {
    rbl_fork_resume();
    ending end = {recording, rbl_now() - recording->start >= recording->shortest};
    if (end.slow) {
        rb_ensure(look_once_more, (VALUE)&end, end_now, (VALUE)&end);
    } else {
        end_now((VALUE)&end);
    }
}

void rbl_sampler_await_replay(void) {
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_deferred_replay_ended();
    pthread_mutex_unlock(&rbl_engine.drain);
}

void rbl_sampler_stop(rbl_recording *recording) {
    rbl_sampler_end(recording);
    if (recording->open) rbl_sampler_await_replay();
}

void rbl_sampler_checkpoint(void) {
    rbl_fork_resume();
    rbl_allocations_collect_all();
    if (!rbl_engine.active) return;
    rbl_inproc_thread *self = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_memory_copy();
    int64_t until = rbl_flush_catch_up(self, false);
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next)
        rbl_flush_cut(recording, until, true);
    pthread_mutex_unlock(&rbl_engine.drain);
}
