/* A whole profile in memory: what the reader fills, filters narrow, and reports and exports show.
 * A zeroed profile is empty; its holder frees it with rbl_profile_free. */
#ifndef RBL_PROFILE_PROFILE_H
#define RBL_PROFILE_PROFILE_H

#include "base/error.h"
#include "base/text_log.h"
#include "profile/heap_summary.h"
#include "profile/limits.h"
#include "profile/memory_reading.h"
#include "profile/source_fingerprint.h"
#include "profile/span_cursor.h"

/* What a cgroup's CPU limit did: its periods, those in which it stopped the group, and for how long. */
typedef struct {
    int64_t periods, stopped, time;
} rbl_throttling;

/* One process, for as long as one recorder watched it. An exec begins a new one with the same pid. */
typedef struct {
    int64_t start, end;
    int64_t interval;
    int64_t longest_interval; /* under --max-overhead; 0 if it never changed */
    int64_t cost;             /* the profiler's own CPU time */
    rbl_throttling throttling;
    rbl_walk_summary walk;
    int64_t peak_bytes; /* in retained mode: of the objects in the heap at its peak */
    uint32_t pid, parent_pid;
    uint32_t execs_from; /* index + 1 of the process with which its run of execs began; 0 for that process itself */
    rbl_labels_id attributes; /* docs/internals/recording-format.md lists them */
    rbl_labels_id metadata;   /* the user's */
    bool finished;            /* false when the recording stops without its end, as after kill -9 */
} rbl_process;

typedef struct {
    int64_t start, end;
    /* Wall time in each state, in every mode. Counted at each change where the engine can, so it is more exact than
     * the sum of the samples. */
    int64_t states[RBL_STATES];
    uint32_t process;    /* an index */
    uint32_t tid;        /* the OS's id, or 0 */
    uint32_t id;         /* from 1, in the order that the process's threads were seen */
    uint32_t ractor;     /* 1 for the main Ractor */
    rbl_string_id name;  /* never 0 in a finished profile: the last name given, else main or thread-N */
    rbl_string_id place; /* "FILE:LINE" of the block that an unnamed thread was made with, if a sample shows it */
    uint32_t unfiltered; /* its index among the threads of `locks`, if that has waits */
    bool main;
    bool fiber_waits; /* it is no thread, but holds the waits of one request's fibers at a time */
    bool stuck;       /* it was blocked in the app's work, and did not only wait for work: see stuck_threads.h */
    bool focus;       /* it started the profile */
    bool has_root;    /* while reading: a sample that shows its `place` has been kept */
    bool was_busy;    /* it was busy before filtering, so it is not reported as idle throughout */
} rbl_thread;

typedef struct {
    rbl_string_id reason;
    int64_t ticks;
} rbl_loss;

/* What one range of a process's time added to the counters, so that a time filter can recompute them. */
typedef struct {
    int64_t start, end;
    int64_t cost, expected, recorded;
    rbl_loss loss;
    rbl_throttling throttling;
    uint32_t process;
} rbl_tally;

/* How long one thread waited for the GVL while another held it, counted at each change. */
typedef struct {
    uint32_t waiter, holder;
    int64_t time;
} rbl_wait;

/* The holders that the counters had no room for. */
#define RBL_OTHER_HOLDERS UINT32_MAX

/* For an imported file that has totals but no stacks: the weight of a function's callees, or of one line's. */
typedef struct {
    uint32_t thread;
    rbl_frame_id frame;
    bool of_line;
    int64_t weight;
} rbl_callee_weight;

/* What one process, or one segment of it, recorded of a request. Here `request.outer` is a `number`, not an index. */
typedef struct {
    rbl_request request;
    uint32_t process;
    uint32_t number; /* it means the same in every segment of the process */
    uint32_t joined; /* for requests.c: its index + 1 among the joined requests, before they are sorted */
    bool described;  /* false if only samples or spans refer to it */
    bool began, ended;
} rbl_request_part;

/* Filters leave this whole, so it has its own copies of the threads and of the holders' samples. See lock_log.h. */
typedef struct {
    RBL_VEC(rbl_lock_wait) waits; /* by waiter, then by start */
    RBL_VEC(rbl_thread) threads;
    RBL_VEC(rbl_sample) holds; /* by thread, then by start */
} rbl_lock_log;

/* How recordings are read into a profile, and how much has been. With zeros, no thread is started. */
typedef struct rbl_reading {
    size_t helpers; /* threads that may unpack chunks */
    void (*progress)(void *context, const struct rbl_reading *reading);
    void *context;
    uint64_t bytes, samples, spans;
    bool skips; /* samples and spans that lie outside these UTC times may be left out */
    int64_t from, to;
} rbl_reading;

/* Every time in it is nanoseconds since `epoch`. Samples, events and raises name their thread by index. */
typedef struct {
    rbl_tables tables;
    rbl_mode mode;
    rbl_mode chosen_mode; /* see mode_choice.h */
    bool has_chosen_mode;
    bool by_bytes;    /* see rbl_profile_by_bytes */
    int64_t epoch;    /* UTC nanoseconds at which the first process began */
    int64_t duration; /* the time during which any process was watched */
    RBL_VEC(rbl_process) processes;
    RBL_VEC(rbl_thread) threads;
    rbl_sample_list samples;       /* by thread, then by start; but only their sums if there is a `log` */
    RBL_VEC(rbl_event) events;     /* by thread, then by start; but none if there is a `span_log` */
    RBL_VEC(rbl_request) requests; /* by start */
    RBL_VEC(rbl_raise) raises;     /* in no order; the same thread, class, stack and labels can come many times */
    int64_t expected, recorded;    /* ticks */
    /* Only until the profile is finished. Until then each `request` is an index + 1 into these. */
    RBL_VEC(rbl_request_part) request_parts;
    RBL_VEC(rbl_loss) lost;
    RBL_VEC(rbl_tally) tallies;
    RBL_VEC(rbl_memory_reading) memory; /* in no order; only a filter on time removes any */
    rbl_ids warnings;        /* strings: what the reader had to leave out, and filters that matched nothing */
    RBL_VEC(rbl_wait) waits; /* a pair comes once; filters on time or content leave none */
    rbl_lock_log locks;
    RBL_VEC(rbl_peak_row) peak_rows;
    RBL_VEC(rbl_fingerprint) fingerprints;
    RBL_VEC(rbl_callee_weight) callee_weights;
    /* See folding.h. Set `fold_above` before reading; with 0 there is never a log. */
    size_t fold_above;
    rbl_sample_log *log, *span_log;
    rbl_text_log request_ids; /* of those that are read once there is a `log` */
    rbl_reading reading;
    bool filtered;
    bool partial; /* filters took out some states, so the rest do not say how a thread spent its time */
    /* What filters took out, kept only to say who held the GVL while the rest waited. The indexes of these threads
     * continue after those of `threads`.  */
    RBL_VEC(rbl_thread) hidden_threads;
    rbl_sample_log *hidden_holds; /* or NULL */
    /* Copies of `samples` and `raises` from before --app-only shortened their stacks; else NULL. */
    rbl_sample *whole_samples;
    rbl_raise *whole_raises;
    rbl_stack_id *short_stacks; /* by stack: what --app-only made of it; else NULL */
    /* Running sums of each value, the lengths and the counters, kept while reading. They are capped so that no total
     * can overflow. */
    int64_t sums[RBL_SUMS];
} rbl_profile;

/* Call once, after the last source is read. Until then times are UTC. It sets `epoch` and `duration`, sorts, and
 * names unnamed threads. False when memory runs out. */
bool rbl_profile_finish(rbl_profile *profile);

/* Adds a tally's numbers to the profile's counters. False when memory runs out. */
bool rbl_profile_count(rbl_profile *profile, const rbl_tally *tally);

void rbl_profile_warn(rbl_profile *profile, const char *format, ...) RBL_PRINTF(2);

/* The value of `key` in a label set, or 0. */
rbl_string_id rbl_labels_find(const rbl_tables *tables, rbl_labels_id labels, const char *key);

/* The attribute `key` of the first process that has it, or an empty text. */
rbl_text rbl_profile_attribute(const rbl_profile *profile, const char *key);

bool rbl_profile_has_attribute(const rbl_profile *profile, const char *key, const char *value);

/* A path relative to its gem's directory, the standard library, or the process's working directory. */
rbl_text rbl_short_path(const rbl_profile *profile, rbl_string_id file);

bool rbl_has_several_pids(const rbl_profile *profile);

/* How many objects a sample stands for; 0 if that is not known. */
int64_t rbl_profile_every(const rbl_profile *profile);

/* False if some samples were imported without their times. */
static inline bool rbl_profile_has_timeline(const rbl_profile *profile) {
    return !rbl_profile_has_attribute(profile, "timeline", "none");
}

/* True if an engine counted raises, so that a profile with none means that there were none. */
static inline bool rbl_profile_counts_raises(const rbl_profile *profile) {
    return rbl_profile_has_attribute(profile, "raises", "counted");
}

/* The time, between `from` and `to`, during which any process was watched. -1 when memory runs out. */
int64_t rbl_profile_covered(const rbl_profile *profile, int64_t from, int64_t to);

/* The time at which the last process ends. */
int64_t rbl_profile_end(const rbl_profile *profile);

typedef struct {
    const rbl_sample *items;
    size_t len;
} rbl_samples;

/* The samples of one thread, or of RBL_EVERY_THREAD, in a profile without a `log`. */
rbl_samples rbl_profile_samples_of(const rbl_profile *profile, uint32_t thread);

static inline rbl_sample_cursor rbl_list_cursor(const rbl_sample_list *list) {
    return (rbl_sample_cursor){.items = list->items, .len = list->len};
}

/* The same in any profile. */
rbl_sample_cursor rbl_timeline_cursor(const rbl_profile *profile, uint32_t thread);

/* The same for code that only adds weights up, and looks at no time, thread, fiber or single request. It can be much
 * shorter. */
static inline rbl_sample_cursor rbl_sum_cursor(const rbl_profile *profile, uint32_t thread) {
    return thread == RBL_EVERY_THREAD ? rbl_list_cursor(&profile->samples) : rbl_timeline_cursor(profile, thread);
}

static inline bool rbl_profile_has_samples(const rbl_profile *profile, uint32_t thread) {
    rbl_sample_cursor cursor = rbl_timeline_cursor(profile, thread);
    return rbl_next_sample(&cursor) != NULL;
}

static inline rbl_span_cursor rbl_profile_spans(const rbl_profile *profile) {
    return (rbl_span_cursor){profile->events.items, profile->events.len,
                             .logged = rbl_sample_log_cursor(profile->span_log, RBL_EVERY_THREAD)};
}

static inline size_t rbl_count_spans(const rbl_profile *profile) {
    return profile->events.len + rbl_sample_log_len(profile->span_log);
}

/* True if a cursor ended early, so that what was made from the profile is wrong. */
static inline bool rbl_profile_failed(const rbl_profile *profile) {
    return rbl_sample_log_failed(profile->log) || rbl_sample_log_failed(profile->span_log) ||
           rbl_sample_log_failed(profile->hidden_holds);
}

/* The index of the thread that started the profile, else of the busiest. The profile must have a thread. */
uint32_t rbl_profile_focus(const rbl_profile *profile);

/* The thread's place without its directories; empty if it has none. */
rbl_text rbl_thread_short_place(const rbl_profile *profile, const rbl_thread *thread);

/* Whether it is one of the Ruby threads on which rblens saves and sends profiles. */
bool rbl_thread_is_own(const rbl_profile *profile, const rbl_thread *thread);

/* A thread's time on a CPU: running, native or collecting garbage. */
int64_t rbl_thread_busy(const rbl_thread *thread);

/* A thread's time in all states. */
int64_t rbl_thread_time(const rbl_thread *thread);

/* True when the thread did almost nothing but sleep or wait for I/O or a lock. */
bool rbl_thread_only_waited(const rbl_thread *thread);

/* The same, unless it was stuck. */
static inline bool rbl_thread_was_idle(const rbl_thread *thread) {
    return !thread->stuck && rbl_thread_only_waited(thread);
}

/* Gives `status`, unless that is RBL_OK and rbl_profile_failed. */
rbl_status rbl_profile_check(const rbl_profile *profile, rbl_status status, rbl_error *error);

/* A view of a memory profile whose weights are bytes, if it has any, for what people read. It owns nothing. */
rbl_profile rbl_profile_by_bytes(const rbl_profile *profile);

/* The mode by which to weigh a profile's samples, and to format those weights. */
static inline rbl_mode rbl_weight_mode(const rbl_profile *profile) {
    return profile->by_bytes ? RBL_MODE_BYTES : profile->mode;
}

/* A view of the profile without --app-only, for code that needs the leaf of each stack. It owns nothing. */
static inline rbl_profile rbl_profile_with_whole_stacks(const rbl_profile *profile) {
    rbl_profile whole = *profile;
    if (profile->whole_samples) whole.samples.items = profile->whole_samples;
    if (profile->whole_raises) whole.raises.items = profile->whole_raises;
    whole.short_stacks = NULL;
    return whole;
}

void rbl_profile_free(rbl_profile *profile);

#endif
