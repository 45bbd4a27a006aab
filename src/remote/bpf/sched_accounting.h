/* Turns a thread's ticks and context switches into slices. A switch gives the stack in which the thread left its CPU,
 * and the next event gives how long it was off CPU. Its time on a CPU has no stack until its CPU clock next ticks,
 * which may be several sleeps later. That time accumulates in `lag`, and the tick gets all of it: so each sleep has its
 * exact length, but is placed up to an interval early. */
#ifndef RBL_REMOTE_BPF_SCHED_ACCOUNTING_H
#define RBL_REMOTE_BPF_SCHED_ACCOUNTING_H

#include "remote/bpf/bpf_events.h"
#include "remote/time_slice_builder.h"

/* Ends the preceding sleep. Call at a tick or a switch, before the thread gets its new sample. */
void rbl_sched_catch_up(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event);

/* Call rbl_sched_tick or rbl_sched_sleep once the thread has its new sample. */
void rbl_sched_tick(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time);
void rbl_sched_sleep(rbl_remote_thread *thread, int64_t time, pid_t tid, int64_t runtime);

/* Whether a sleep that begins now and is over by `until` can have one of the recording's ticks in it. */
bool rbl_sched_would_show(const rbl_slice_builder *builder, const rbl_remote_thread *thread, int64_t until);

/* Emits a sleeping thread's time up to `until`. */
void rbl_sched_extend_sleep(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until);

/* Notes that the kernel sends none of the thread's switches before `until`, since a CPU's budget is spent. */
void rbl_sched_mute(rbl_remote_thread *thread, int64_t until);

/* Emits the time up to `until` as lost, since the thread was muted or the ring buffer was full. `cpu` of it was on a
 * CPU. */
void rbl_sched_skip(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until, int64_t cpu);

/* Notes that the Ruby thread has left its OS thread, to end or to be parked. */
void rbl_sched_park(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time);

void rbl_sched_end(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until);

#endif
