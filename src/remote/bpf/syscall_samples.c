#include "remote/bpf/syscall_samples.h"

#include "record/synthetic_frames.h"
#include "remote/bpf/syscall_names.h"

void rbl_call_begin(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event) {
    char room[RBL_SYSCALL_NAME_SIZE];
    rbl_sched *sched = &thread->sched;
    if (!thread->accounted || thread->sample.own) return;
    /* Ruby makes some calls of its own, under no frame. */
    bool frameless = thread->sample.loss == RBL_LOSS_NO_FRAMES || (!thread->sample.loss && !thread->sample.bare);
    if (frameless && !thread->sample.gc && !rbl_is_foreign_thread(thread)) {
        thread->sample.stack = 0;
        thread->sample.loss = RBL_LOSS_NONE;
    }
    rbl_frame_id call = rbl_intern_named_frame(builder->tables, rbl_syscall_name(event->call, room), RBL_KIND_SYSCALL);
    thread->sample.stack = rbl_intern_stack(builder->tables, thread->sample.stack, call);
    /* The time spent copying the stack is our overhead, and not part of the call. */
    thread->accounted = sched->last_event = (int64_t)(event->time + event->cost);
    sched->calling = sched->uncounted = thread->sample.stack != 0;
    sched->sleeps = event->sleeps;
}

void rbl_call_extend(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until, bool slept) {
    const rbl_thread_sample *sample = &thread->sample;
    if (!thread->sched.calling) return;
    rbl_slice slice = {.start = thread->accounted,
                       .end = rbl_max(until, thread->accounted),
                       .cpu = !slept,
                       .stack = sample->stack,
                       .fiber = sample->fiber,
                       .gvl_state = sample->gvl_state,
                       .loss = sample->loss,
                       .gc = sample->gc};
    rbl_recorder_exact_slice(builder->recorder, thread->slot, &slice, thread->sched.uncounted);
    thread->accounted = slice.end;
    thread->sched.uncounted = false;
}

void rbl_call_end(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event) {
    rbl_call_extend(builder, thread, event ? (int64_t)event->time : 0, event && event->sleeps != thread->sched.sleeps);
    thread->sched.calling = false;
}

void rbl_calls_lose(rbl_slice_builder *builder, const rbl_remote_thread *thread, int64_t time, int64_t count,
                    rbl_loss_reason why) {
    rbl_slice slice = {.start = time, .end = time, .stack = rbl_push_lost(builder->tables, 0), .loss = (uint8_t)why};
    rbl_recorder_exact_slice(builder->recorder, thread->slot, &slice, count);
}
