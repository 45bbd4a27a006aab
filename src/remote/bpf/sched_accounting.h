/* Turns a thread's ticks and switches into spans.
 *
 * A switch gives the stack in which the thread left its CPU, and with the next event how long it stayed away. Its time
 * on a CPU has no stack until its clock next ticks, which may be several sleeps later. So that time is carried along,
 * as its `lag`, and the tick claims it all: each sleep has its exact length, but lies up to an interval early. */
#ifndef RBL_REMOTE_BPF_SCHED_ACCOUNTING_H
#define RBL_REMOTE_BPF_SCHED_ACCOUNTING_H

#include "remote/bpf/bpf_events.h"
#include "remote/slice_builder.h"

/* Call at a tick or a switch, before the thread gets its new sight. It ends the sleep that came before. */
void rbl_sched_catch_up(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event);

/* Then call one of these, once it has that sight. */
void rbl_sched_tick(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time);
void rbl_sched_sleep(rbl_remote_thread *thread, int64_t time, pid_t tid, int64_t runtime);

/* Whether a sleep that begins now and is over by `until` can have one of the recording's ticks in it. */
bool rbl_sched_would_show(const rbl_slice_builder *builder, const rbl_remote_thread *thread, int64_t until);

/* The thread is known to have slept on until then. */
void rbl_sched_extend_sleep(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until);

/* The kernel sends none of its switches until then, since a CPU's budget is spent. Call after each such event. */
void rbl_sched_mute(rbl_remote_thread *thread, int64_t until);

/* What it did until then is not known, since it was muted or the ring was full. It had a CPU for `cpu` of that. */
void rbl_sched_skip(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until, int64_t cpu);

/* It has left its native thread, to end or to be parked. */
void rbl_sched_park(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time);

void rbl_sched_end(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until);

#endif
