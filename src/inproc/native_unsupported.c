/* Replaces the directory `native` in a portable build, since that needs Linux. */
#include "inproc/native_frames.h"

#if !RBL_LINUX

rbl_status rbl_native_prepare(const rbl_recording *recording, rbl_error *error) {
    (void)recording;
    return rbl_fail(error, RBL_UNSUPPORTED, "native frames need Linux, and a build without PORTABLE. Go without them.");
}

rbl_status rbl_native_start(rbl_native native, rbl_error *error) {
    return (void)native, rbl_native_prepare(NULL, error);
}

void rbl_native_run(void (*work)(void *), void *argument) {
    work(argument);
}

int rbl_native_signal(void) {
    return 0;
}

void rbl_native_send(rbl_inproc_thread *thread, const void *context) {
    (void)thread, (void)context;
}

void rbl_native_stop(bool abandon) {
    (void)abandon;
}

void rbl_native_reconfigure(void) {}
void rbl_native_find_threads(void) {}

bool rbl_native_is_asleep(uint32_t tid) {
    (void)tid;
    return false;
}

void rbl_native_on_native_stack(const rbl_native_stack_message *message) {
    (void)message;
}

void rbl_native_on_stack(const rbl_stack_message *message, const rbl_resolved *stacks) {
    (void)message, (void)stacks;
}

void rbl_native_add_frames(const rbl_inproc_thread *thread, rbl_activity activity, rbl_native native,
                           rbl_slice *slice) {
    (void)thread, (void)activity, (void)native, (void)slice;
}

void rbl_native_catch_up(int64_t until) {
    (void)until;
}

void rbl_native_watch(const rbl_recording *recording) {
    (void)recording;
}

void rbl_native_carry_over(const rbl_tables *old) {
    (void)old;
}

#endif
