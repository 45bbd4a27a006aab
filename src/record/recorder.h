/* One profile being recorded: a window of time, a set of threads, an interval and a sink. It turns an engine's slices
 * into samples. Several recorders can be fed by one sampler, each at its own interval.
 *
 * The caller serialises all calls but those that deliver, and keeps the tables unchanged during them. Not
 * signal-safe. */
#ifndef RBL_RECORD_RECORDER_H
#define RBL_RECORD_RECORDER_H

#include "format/chunk_sink.h"
#include "record/cgroup.h"
#include "record/history.h"

#define RBL_MIN_INTERVAL INT64_C(50000)
#define RBL_MAX_INTERVAL INT64_C(3600000000000)
#define RBL_MAX_EVERY 1000000000

/* A history of more bytes makes its recorder full. */
enum { RBL_HISTORY_SIZE = 4 << 20 };

typedef struct rbl_recorder rbl_recorder;

typedef struct {
    rbl_origin origin;
    int64_t start;
    int64_t grid;            /* the time of the sampler's tick 0 */
    int64_t timeout;         /* how long after a tick its slices may arrive */
    bool with_env;           /* the origin's pid is a live process: record its process_env too */
    const rbl_cgroup *group; /* for the process_env, if it is known already */
    bool keeps_history;      /* in wall or cpu mode: it logs what it is given, and makes no chunks */
} rbl_recorder_options;

/* A new id for a process in a recording, or for a series. A reader takes streams with one id for one, so two that
 * begin at the same `epoch` differ too. */
uint64_t rbl_recorder_new_id(int64_t epoch);

/* `tables` and `sink` must outlive the recorder. NULL when memory runs out. */
rbl_recorder *rbl_recorder_new(const rbl_tables *tables, rbl_sink *sink, const rbl_recorder_options *options);
void rbl_recorder_free(rbl_recorder *recorder);

/* A slot is the engine's small number for a thread, which it may use again once the thread is unwatched. Calls for a
 * slot that is not watched are ignored. */
void rbl_recorder_watch(rbl_recorder *recorder, uint32_t slot, const rbl_thread *thread);
void rbl_recorder_rename(rbl_recorder *recorder, uint32_t slot, rbl_string_id name, uint32_t tid);
void rbl_recorder_slice(rbl_recorder *recorder, uint32_t slot, const rbl_slice *slice);
void rbl_recorder_event(rbl_recorder *recorder, uint32_t slot, const rbl_event *event);
void rbl_recorder_wait(rbl_recorder *recorder, uint32_t slot, rbl_gvl_wait wait);
/* From `since` the thread waits for a Mutex or a Monitor that the thread with the id `holder` holds; 0 ends that. */
void rbl_recorder_lock_holder(rbl_recorder *recorder, uint32_t slot, uint32_t holder, int64_t since);
void rbl_recorder_unwatch(rbl_recorder *recorder, uint32_t slot);

/* The request's start is monotonic, and its thread is the id of one that is watched. */
void rbl_recorder_request(rbl_recorder *recorder, rbl_request_record request);

/* The reading's time is monotonic. */
void rbl_recorder_memory(rbl_recorder *recorder, rbl_memory_reading reading);

/* The cgroup's totals at the start, if that was before the recorder was made. */
void rbl_recorder_count_throttling_from(rbl_recorder *recorder, rbl_throttling totals);

/* Stores the `changes` count of the open requests that the current stream has described. Returns the previous count, at
 * first 0. */
uint64_t rbl_recorder_swap_request_changes(rbl_recorder *recorder, uint64_t changes);

/* Adds to the sums of raises, which have a row for each thread, class, stack, label set and request until the next cut.
 */
void rbl_recorder_raise(rbl_recorder *recorder, uint32_t slot, rbl_raise raised);
size_t rbl_recorder_raise_rows(const rbl_recorder *recorder);

/* In place of rbl_recorder_slice, for a thread with gaps between its slices: each is one sample, whatever the ticks. It
 * is idle unless it has CPU time. In syscall mode it stands for `calls` system calls. */
void rbl_recorder_exact_slice(rbl_recorder *recorder, uint32_t slot, const rbl_slice *slice, int64_t calls);

/* In the memory modes, which ignore slices and waits. A sample names its thread by the id that it had when it was
 * watched, and its start is monotonic. */
uint32_t rbl_recorder_thread_id(const rbl_recorder *recorder, uint32_t slot); /* 0 if it is not watched */
void rbl_recorder_objects(rbl_recorder *recorder, rbl_sample sample);

/* In retained mode: see rbl_encoder_live and its rows. Times are monotonic, and `lost` is by rbl_loss_reason. */
void rbl_recorder_live(rbl_recorder *recorder, rbl_live_summary summary);
void rbl_recorder_live_row(rbl_recorder *recorder, uint32_t row, rbl_sample sample);
void rbl_recorder_peak(rbl_recorder *recorder, int64_t time, int64_t bytes, const rbl_peak_row *rows, size_t count);
void rbl_recorder_walk(rbl_recorder *recorder, const rbl_walk_summary *walk);

/* The number of the current stream. When it changes, some of what was written before may have been lost. */
uint32_t rbl_recorder_stream(const rbl_recorder *recorder);

/* Counts samples that are not timer ticks, such as objects and system calls, as recorded or as lost. */
void rbl_recorder_count(rbl_recorder *recorder, rbl_loss_reason loss, int64_t count);

/* Memory ran out for some of what it was given, so all since the last cut counts as lost. */
void rbl_recorder_fail(rbl_recorder *recorder);

/* In cpu mode: CPU time from a clock that no slice's `clock_cpu` includes. */
void rbl_recorder_clock(rbl_recorder *recorder, int64_t cpu);

/* Closes the open samples and makes a chunk of all that came before `until`. `cost` is the profiler's CPU time since
 * the last cut. `finished` says that the recording is complete if nothing follows. */
void rbl_recorder_cut(rbl_recorder *recorder, int64_t until, int64_t cost, bool finished);

/* From `until`, up to which all slices have come, ticks are this far apart. Weights are times, so they stay right. */
void rbl_recorder_change_interval(rbl_recorder *recorder, int64_t until, int64_t interval);

/* Compresses and writes the chunks that were cut: to its own sink, or to `sink`, where NULL drops them. One thread may
 * call these concurrently with all the other calls. */
void rbl_recorder_deliver(rbl_recorder *recorder);
void rbl_recorder_deliver_to(rbl_recorder *recorder, rbl_sink *sink);

/* Call right after a cut, when the tables' contents have been replaced; then rename every thread. */
void rbl_recorder_restart(rbl_recorder *recorder);

/* For a recorder that keeps one. Its owner trims it at each cut. */
rbl_history *rbl_recorder_history(rbl_recorder *recorder);

/* Whether so much is buffered that the caller should cut a chunk now. */
bool rbl_recorder_is_full(const rbl_recorder *recorder);

#endif
