#include "inproc/memory_counters.h"

#include "inproc/postponed_job.h"
#include "inproc/ruby_compat.h"
#include "record/resident_size.h"

#include <errno.h>

/* While threads are sampled, the copy is at most this old. */
#define COPY_PERIOD (10 * RBL_MS)

/* Ruby 2.7 has no constant for it. */
enum { OLD_PAGE_SIZE = 16 << 10 };

/* From Ruby 3.4 rb_gc_stat boxes its result, so every key here must be a count that cannot go below zero.
 * heap_live_slots can, beside Ractors, and its Bignum would be allocated inside the
 * GC. So the live slots are computed from the freed objects. */
static const char *const KEYS[RBL_MEMORY_COUNTERS] = {
    [RBL_MEMORY_HEAP_BYTES] = "heap_allocated_pages",   [RBL_MEMORY_HEAP_SLOTS] = "heap_available_slots",
    [RBL_MEMORY_LIVE_SLOTS] = "total_freed_objects",    [RBL_MEMORY_ALLOCATED] = "total_allocated_objects",
    [RBL_MEMORY_MALLOCED] = "oldmalloc_increase_bytes", [RBL_MEMORY_MINOR_GCS] = "minor_gc_count",
    [RBL_MEMORY_MAJOR_GCS] = "major_gc_count"};

static struct {
    VALUE keys[RBL_MEMORY_COUNTERS]; /* static Symbols; 0 for a counter that the GC lacks */
    int64_t page_size;
    _Atomic int64_t copies[RBL_MEMORY_COUNTERS];
    _Atomic int64_t malloced_before; /* up to the last major GC, at which Ruby's own count starts again */
    _Atomic int64_t most_malloced;   /* since the last poll, as each sweep takes it down again */
    _Atomic bool wanted;

    /* Under `drain`. */
    int64_t asked_at, polled_at, held_until;
    rbl_memory_reading resident;
} memory;

static VALUE symbol(const char *name) {
    return ID2SYM(rb_intern(name));
}

void rbl_memory_prepare(void) {
    VALUE stat = rb_hash_new();
    (void)rb_gc_stat(stat);
    for (size_t i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        VALUE key = KEYS[i] ? symbol(KEYS[i]) : Qnil;
        if (RB_STATIC_SYM_P(key) && RB_FIXNUM_P(rb_hash_lookup(stat, key))) memory.keys[i] = key;
    }
    ID name = rb_intern("INTERNAL_CONSTANTS");
    VALUE constants = rb_const_defined_at(rb_mGC, name) ? rb_const_get_at(rb_mGC, name) : Qnil;
    VALUE size = RB_TYPE_P(constants, T_HASH) ? rb_hash_lookup(constants, symbol("HEAP_PAGE_SIZE")) : Qnil;
    memory.page_size = RB_FIXNUM_P(size) ? FIX2LONG(size) : OLD_PAGE_SIZE;
}

static int64_t read_counter(size_t counter) {
    return memory.keys[counter] ? (int64_t)rb_gc_stat(memory.keys[counter]) : -1;
}

void rbl_memory_copy(void) {
    int64_t majors = memory.copies[RBL_MEMORY_MAJOR_GCS];
    int64_t malloced = memory.copies[RBL_MEMORY_MALLOCED];
    for (size_t i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        int64_t value = read_counter(i);
        if (i == RBL_MEMORY_LIVE_SLOTS) value = read_counter(RBL_MEMORY_ALLOCATED) - value;
        atomic_store_explicit(&memory.copies[i], value, memory_order_relaxed);
    }
    if (memory.copies[RBL_MEMORY_MAJOR_GCS] != majors && malloced > 0) memory.malloced_before += malloced;
    memory.most_malloced = rbl_max(memory.most_malloced, memory.malloced_before + memory.copies[RBL_MEMORY_MALLOCED]);
}

void rbl_memory_on_safe_point(void) {
    if (memory.wanted && atomic_exchange(&memory.wanted, false)) rbl_memory_copy();
}

int64_t rbl_memory_allocated(void) {
    return read_counter(RBL_MEMORY_ALLOCATED);
}

static void read_resident(int64_t now) {
    if (now < memory.held_until) return;
    int saved_errno = errno;
    memory.resident = (rbl_memory_reading){.time = now};
    rbl_resident_size_read(&memory.resident);
    errno = saved_errno;
}

void rbl_memory_hold_rss(bool held) {
    pthread_mutex_lock(&rbl_engine.drain);
    int64_t now = rbl_now();
    read_resident(now);
    memory.held_until = held ? INT64_MAX : now + RBL_MEMORY_PERIOD;
    pthread_mutex_unlock(&rbl_engine.drain);
}

static void record(const rbl_recording *recording, int64_t time) {
    rbl_memory_reading reading = memory.resident;
    reading.time = time;
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        int64_t value = memory.copies[i];
        if (i == RBL_MEMORY_HEAP_BYTES) value *= memory.page_size;
        if (i == RBL_MEMORY_MALLOCED) value = rbl_max(value + memory.malloced_before, memory.most_malloced);
        if (memory.keys[i]) rbl_memory_set(&reading, i, value);
    }
    if (recording->running) rbl_recorder_memory(recording->recorder, reading);
}

void rbl_memory_record(const rbl_recording *recording, int64_t time) {
    read_resident(time);
    record(recording, time);
}

int64_t rbl_memory_poll(int64_t now) {
    if (rbl_engine.paused) return INT64_MAX;
    if (now - memory.asked_at >= COPY_PERIOD) {
        memory.asked_at = now;
        memory.wanted = true;
    }
    if (now - rbl_max(memory.polled_at, rbl_engine.grid) >= RBL_MEMORY_PERIOD) {
        memory.polled_at = now;
        read_resident(now);
        for (const rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next)
            record(recording, now);
        memory.most_malloced = 0;
        /* No tick asks for a safe point in these cases. */
        if (rbl_engine.signals || !rbl_engine.wants_cpu) rbl_job_request_in_main_ractor();
    }
    /* Ticks wake the worker while a thread runs, and an idle process's memory does not change. */
    return rbl_engine.wants_cpu ? INT64_MAX : rbl_max(memory.polled_at, rbl_engine.grid) + RBL_MEMORY_PERIOD;
}
