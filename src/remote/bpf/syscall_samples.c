#include "remote/bpf/syscall_samples.h"

#include "record/synthetic_frames.h"
#include "remote/bpf/syscall_names.h"

void rbl_call_begin(rbl_ledger *ledger, rbl_member *thread, const rbl_bpf_event *event) {
    char room[RBL_SYSCALL_NAME_SIZE];
    rbl_pace *pace = &thread->pace;
    if (!thread->accounted || thread->sight.own) return;
    /* Ruby makes some calls of its own, under no frame. */
    bool frameless = thread->sight.loss == RBL_LOSS_NO_FRAMES || (!thread->sight.loss && !thread->sight.bare);
    if (frameless && !thread->sight.gc && !rbl_is_stranger(thread)) {
        thread->sight.stack = 0;
        thread->sight.loss = RBL_LOSS_NONE;
    }
    rbl_frame_id call = rbl_intern_named_frame(ledger->tables, rbl_syscall_name(event->call, room), RBL_KIND_SYSCALL);
    thread->sight.stack = rbl_intern_stack(ledger->tables, thread->sight.stack, call);
    /* The copy is our time, not the call's. */
    thread->accounted = pace->heard = (int64_t)(event->time + event->cost);
    pace->calling = pace->uncounted = thread->sight.stack != 0;
    pace->sleeps = event->sleeps;
}

void rbl_call_extend(rbl_ledger *ledger, rbl_member *thread, int64_t until, bool slept) {
    const rbl_sight *sight = &thread->sight;
    if (!thread->pace.calling) return;
    rbl_span span = {.start = thread->accounted,
                     .end = rbl_max(until, thread->accounted),
                     .cpu = !slept,
                     .stack = sight->stack,
                     .fiber = sight->fiber,
                     .standing = sight->standing,
                     .loss = sight->loss,
                     .gc = sight->gc};
    rbl_recorder_calls(ledger->recorder, thread->slot, &span, thread->pace.uncounted);
    thread->accounted = span.end;
    thread->pace.uncounted = false;
}

void rbl_call_end(rbl_ledger *ledger, rbl_member *thread, const rbl_bpf_event *event) {
    rbl_call_extend(ledger, thread, event ? (int64_t)event->time : 0, event && event->sleeps != thread->pace.sleeps);
    thread->pace.calling = false;
}

void rbl_calls_lose(rbl_ledger *ledger, const rbl_member *thread, int64_t time, int64_t count, rbl_loss_reason why) {
    rbl_span span = {.start = time, .end = time, .stack = rbl_push_lost(ledger->tables, 0), .loss = (uint8_t)why};
    rbl_recorder_calls(ledger->recorder, thread->slot, &span, count);
}
