#include "remote/bpf/syscall_samples.h"

#include "record/synthetic_frames.h"
#include "remote/bpf/syscall_names.h"

void rbl_call_begin(rbl_slice_builder *builder, rbl_member *thread, const rbl_bpf_event *event) {
    char room[RBL_SYSCALL_NAME_SIZE];
    rbl_sched *pace = &thread->pace;
    if (!thread->accounted || thread->thread_sample.own) return;
    /* Ruby makes some calls of its own, under no frame. */
    bool frameless = thread->thread_sample.loss == RBL_LOSS_NO_FRAMES ||
                     (!thread->thread_sample.loss && !thread->thread_sample.bare);
    if (frameless && !thread->thread_sample.gc && !rbl_is_foreign_thread(thread)) {
        thread->thread_sample.stack = 0;
        thread->thread_sample.loss = RBL_LOSS_NONE;
    }
    rbl_frame_id call = rbl_intern_named_frame(builder->tables, rbl_syscall_name(event->call, room), RBL_KIND_SYSCALL);
    thread->thread_sample.stack = rbl_intern_stack(builder->tables, thread->thread_sample.stack, call);
    /* The copy is our time, not the call's. */
    thread->accounted = pace->heard = (int64_t)(event->time + event->cost);
    pace->calling = pace->uncounted = thread->thread_sample.stack != 0;
    pace->sleeps = event->sleeps;
}

void rbl_call_extend(rbl_slice_builder *builder, rbl_member *thread, int64_t until, bool slept) {
    const rbl_thread_sample *thread_sample = &thread->thread_sample;
    if (!thread->pace.calling) return;
    rbl_slice slice = {.start = thread->accounted,
                       .end = rbl_max(until, thread->accounted),
                       .cpu = !slept,
                       .stack = thread_sample->stack,
                       .fiber = thread_sample->fiber,
                       .gvl_state = thread_sample->gvl_state,
                       .loss = thread_sample->loss,
                       .gc = thread_sample->gc};
    rbl_recorder_calls(builder->recorder, thread->slot, &slice, thread->pace.uncounted);
    thread->accounted = slice.end;
    thread->pace.uncounted = false;
}

void rbl_call_end(rbl_slice_builder *builder, rbl_member *thread, const rbl_bpf_event *event) {
    rbl_call_extend(builder, thread, event ? (int64_t)event->time : 0, event && event->sleeps != thread->pace.sleeps);
    thread->pace.calling = false;
}

void rbl_calls_lose(rbl_slice_builder *builder, const rbl_member *thread, int64_t time, int64_t count,
                    rbl_loss_reason why) {
    rbl_slice slice = {.start = time, .end = time, .stack = rbl_push_lost(builder->tables, 0), .loss = (uint8_t)why};
    rbl_recorder_calls(builder->recorder, thread->slot, &slice, count);
}
