/* Native frames, as the rest of the engine sees them. A thread copies its native stack into the ring just before its
 * Ruby stack, and the drain makes one of the two. docs/native.md tells how. All but the first three need the drain's
 * lock. */
#ifndef RBL_INPROC_NATIVE_FRAMES_H
#define RBL_INPROC_NATIVE_FRAMES_H

#include "inproc/ring_messages.h"

/* Copies the native stack that a signal interrupted, or without a `context` the caller's. `thread` is the caller's
 * own, and locked. Signal-safe. */
void rbl_native_send(rbl_inproc_thread *thread, const void *context);

/* The signal that CPU clocks send, or 0. */
int rbl_native_signal(void);

/* Call with the GVL. Fails, with the cure, if native frames cannot be had in this process. */
rbl_status rbl_native_prepare(const rbl_recording *recording, rbl_error *error);

/* Each does nothing the second time. A forked child passes `abandon`. */
rbl_status rbl_native_start(rbl_native native, rbl_error *error);
void rbl_native_stop(bool abandon);

/* Follows the engine's interval and its use of signals. */
void rbl_native_reconfigure(void);

/* Gives new threads their timers now, unless that has lately taken much time. */
void rbl_native_find_threads(void);

/* Whether a native thread is blocked in the kernel, and not just waiting for a CPU. */
bool rbl_native_is_asleep(uint32_t tid);

/* Runs work that takes messages, on the thread that unwinds if there is one. */
void rbl_native_run(void (*work)(void *), void *argument);

/* For that work. `stacks` has the message's Ruby frames up to each control frame, or is NULL if they were lost. */
void rbl_native_on_native_stack(const rbl_native_stack_message *message);
void rbl_native_on_stack(const rbl_stack_message *message, const rbl_resolved *stacks);

/* Gives native frames to a span that is under the thread's last stack. */
void rbl_native_add_frames(const rbl_inproc_thread *thread, rbl_activity activity, rbl_native native, rbl_slice *slice);

/* For the threads that Ruby does not know: accounts for their time, and shows them to a new recording. */
void rbl_native_catch_up(int64_t until);
void rbl_native_watch(const rbl_recording *recording);

/* Call when the tables have been replaced, and the recorders restarted. */
void rbl_native_carry_over(const rbl_tables *old);

#endif
