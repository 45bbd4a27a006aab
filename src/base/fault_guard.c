#include "base/fault_guard.h"

#include "base/os.h"

#include <sched.h>

/* The most rbl_guarded calls in progress at once, on all threads; more fail. A table is used instead of thread-local
 * storage, whose first use from a signal handler may allocate. */
enum { SLOTS = 64 };

typedef struct {
    _Atomic uintptr_t owner;
    _Atomic uint64_t order; /* 0 until `escape` is set; higher for inner work */
    sigjmp_buf *escape;
} slot;

static const int FAULTS[] = {SIGSEGV, SIGBUS};

static struct {
    _Atomic uint64_t entries;
    slot slots[SLOTS];
    struct sigaction previous[RBL_COUNT(FAULTS)];
    bool installed[RBL_COUNT(FAULTS)];
} guard;

static uintptr_t self(void) {
    return (uintptr_t)pthread_self();
}

static slot *innermost(void) {
    slot *found = NULL;
    for (slot *each = guard.slots; each < guard.slots + SLOTS; each++) {
        if (each->owner == self() && each->order > (found ? found->order : 0)) found = each;
    }
    return found;
}

static void on_fault(int number, siginfo_t *info, void *context) {
    bool sent = !rbl_os_may_be_fault(info);
    slot *work = sent ? NULL : innermost();
    if (work) {
        rbl_os_leave_handler(number, context, work->escape);
        return;
    }
    const struct sigaction *previous = &guard.previous[number == FAULTS[0] ? 0 : 1];
    if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN) {
        sigaction(number, previous, NULL);
        if (sent || RBL_DARWIN) (void)raise(number); /* a real fault repeats by itself, but macOS cannot tell */
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

void rbl_guard_install(void) {
    struct sigaction action = {.sa_flags = SA_SIGINFO | SA_ONSTACK};
    action.sa_sigaction = on_fault;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < RBL_COUNT(FAULTS); i++) {
        if (guard.installed[i] || sigaction(FAULTS[i], NULL, &guard.previous[i]) != 0) continue;
        guard.installed[i] = sigaction(FAULTS[i], &action, NULL) == 0;
    }
}

/* A handler that was installed after ours may forward faults to ours, so then ours stays installed. */
void rbl_guard_remove(void) {
    for (size_t i = 0; i < RBL_COUNT(FAULTS); i++) {
        struct sigaction current;
        if (!guard.installed[i] || sigaction(FAULTS[i], NULL, &current) != 0) continue;
        if (current.sa_sigaction == on_fault) guard.installed[i] = sigaction(FAULTS[i], &guard.previous[i], NULL) != 0;
    }
}

static slot *claim(void) {
    uintptr_t owner = self();
    for (slot *each = guard.slots; each < guard.slots + SLOTS; each++) {
        uintptr_t unowned = 0;
        if (atomic_compare_exchange_strong(&each->owner, &unowned, owner)) return each;
    }
    return NULL;
}

static bool release(slot *claimed, bool result) {
    atomic_store_explicit(&claimed->order, 0, memory_order_release);
    atomic_store_explicit(&claimed->owner, 0, memory_order_release);
    return result;
}

bool rbl_guarded(bool (*work)(void *), void *argument) {
    slot *volatile claimed = claim();
    if (!claimed) return false;
    sigjmp_buf escape;
    if (sigsetjmp(escape, 0)) return release(claimed, false);
    claimed->escape = &escape;
    /* Sequentially consistent, so that either rbl_guard_await_others sees it, or the work sees what that caller set. */
    claimed->order = atomic_fetch_add(&guard.entries, 1) + 1;
    return release(claimed, work(argument));
}

void rbl_guard_await_others(void) {
    uint64_t begun = guard.entries;
    for (slot *each = guard.slots; each < guard.slots + SLOTS; each++) {
        while (each->order && each->order <= begun && each->owner != self()) sched_yield();
    }
}

void rbl_guard_forget(void) {
    for (slot *each = guard.slots; each < guard.slots + SLOTS; each++) release(each, false);
}
