#include "inproc/stack_overflow_check.h"

#include "base/fault_guard.h"
#include "inproc/engine_state.h"
#include "inproc/ruby_compat.h"

enum { ROOM = 32 << 10, SMALLEST_PAGE = 4096 };

/* Faults on the guard page if the stack ends within ROOM bytes. */
__attribute__((no_sanitize("address"))) static bool touch_pages(void *unused) {
    (void)unused;
    const volatile char *frame = __builtin_frame_address(0);
    for (size_t below = SMALLEST_PAGE; below <= ROOM; below += SMALLEST_PAGE) (void)*(frame - below);
    return true;
}

/* ruby_stack_check is quick, and passes only with 16 KB to spare. But it also fails for the last fifth of a thread's
 * stack, so there the pages are probed. */
bool rbl_stack_has_room(void) {
    return !ruby_stack_check() || rbl_guarded(touch_pages, NULL);
}
