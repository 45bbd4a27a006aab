/* Native frames, as the rest of the engine sees them. A thread copies its native stack into the ring buffer just before
 * its Ruby stack, and the drain merges the two; see docs/internals/native-frames.md. The caller holds the `drain` lock,
 * except for rbl_native_send, rbl_native_signal and rbl_native_prepare. */
#ifndef RBL_INPROC_NATIVE_FRAMES_H
#define RBL_INPROC_NATIVE_FRAMES_H

#include "inproc/ring_messages.h"

/* Copies the native stack that a signal interrupted, or without a `context` the caller's. `thread` is the caller's
 * own, and locked. Signal-safe. */
void rbl_native_send(rbl_inproc_thread *thread, const void *context);

/* The signal that CPU clocks send, or 0. */
int rbl_native_signal(void);

/* Call with the GVL. Fails with a hint if this process cannot have native frames. */
rbl_status rbl_native_prepare(const rbl_recording *recording, rbl_error *error);

/* Both are idempotent. A forked child passes `abandon`. */
rbl_status rbl_native_start(rbl_native native, rbl_error *error);
void rbl_native_stop(bool abandon);

/* Sets the CPU timers to the engine's interval, or deletes them if no signal is allowed. */
void rbl_native_reconfigure(void);

/* Gives new threads their CPU timers now. It is rate-limited to a 50th of the time. */
void rbl_native_find_threads(void);

/* Whether a native thread is blocked in the kernel, and not just waiting for a CPU. */
bool rbl_native_is_asleep(uint32_t tid);

/* Runs `work`, which drains messages, on the unwinder thread if there is one. */
void rbl_native_run(void (*work)(void *), void *argument);

/* Called by the `work` of rbl_native_run for each message. `stacks` has the interned Ruby stack up to each control
 * frame, or is NULL if naming failed. */
void rbl_native_on_native_stack(const rbl_native_stack_message *message);
void rbl_native_on_stack(const rbl_stack_message *message, const rbl_resolved *stacks);

/* Gives native frames to a slice that is under the thread's last stack. */
void rbl_native_add_frames(const rbl_inproc_thread *thread, rbl_activity activity, rbl_native native, rbl_slice *slice);

/* For foreign threads: emits their time, and announces them to a new recording. */
void rbl_native_catch_up(int64_t until);
void rbl_native_watch(const rbl_recording *recording);

/* Call when the tables have been replaced, and the recorders restarted. */
void rbl_native_carry_over(const rbl_tables *old);

#endif
