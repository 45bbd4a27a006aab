/* Turns a thread's system calls into samples: one for each call, with the call as its leaf. */
#ifndef RBL_REMOTE_BPF_SYSCALL_SAMPLES_H
#define RBL_REMOTE_BPF_SYSCALL_SAMPLES_H

#include "remote/bpf/bpf_events.h"
#include "remote/time_slice_builder.h"

/* Call once `thread->sample` has the stack of the call. */
void rbl_call_begin(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event);

/* Emits the time of the current call, if there is one, up to `until`. */
void rbl_call_extend(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until, bool slept);

/* `event` is its return, or NULL if that never came. */
void rbl_call_end(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event);

/* Records `count` lost calls against `thread`. */
void rbl_calls_lose(rbl_slice_builder *builder, const rbl_remote_thread *thread, int64_t time, int64_t count,
                    rbl_loss_reason why);

#endif
