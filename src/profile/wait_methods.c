#include "profile/wait_methods.h"

/* Some Rubies name these with the prefix "Thread::". */
static const struct {
    const char *method;
    rbl_wait_kind kind;
} WAITS[] = {
    {"Mutex#lock", RBL_WAIT_LOCK},
    {"Mutex#synchronize", RBL_WAIT_LOCK},
    {"Monitor#enter", RBL_WAIT_LOCK},
    {"Monitor#synchronize", RBL_WAIT_LOCK},
    {"Monitor#mon_enter", RBL_WAIT_LOCK},
    {"Monitor#mon_synchronize", RBL_WAIT_LOCK},
    {"File#flock", RBL_WAIT_LOCK},
    {"Mutex#sleep", RBL_WAIT_SIGNAL},
    {"ConditionVariable#wait", RBL_WAIT_SIGNAL},
    {"Monitor#wait_for_cond", RBL_WAIT_SIGNAL},
    {"Queue#pop", RBL_WAIT_SIGNAL},
    {"Queue#shift", RBL_WAIT_SIGNAL},
    {"Queue#deq", RBL_WAIT_SIGNAL},
    {"SizedQueue#pop", RBL_WAIT_SIGNAL},
    {"SizedQueue#shift", RBL_WAIT_SIGNAL},
    {"SizedQueue#deq", RBL_WAIT_SIGNAL},
    {"SizedQueue#push", RBL_WAIT_SIGNAL},
    {"SizedQueue#<<", RBL_WAIT_SIGNAL},
    {"SizedQueue#enq", RBL_WAIT_SIGNAL},
    {"Ractor.receive", RBL_WAIT_SIGNAL},
    {"Ractor::Port#receive", RBL_WAIT_SIGNAL},
    {"Thread#join", RBL_WAIT_JOIN},
    {"Thread#value", RBL_WAIT_JOIN},
    {"Ractor#take", RBL_WAIT_JOIN},
    {"Ractor#join", RBL_WAIT_JOIN},
    {"Ractor#value", RBL_WAIT_JOIN},
};

rbl_wait_kind rbl_wait_kind_of(rbl_text method) {
    if (rbl_text_starts(method, "Thread::")) method = rbl_text_after(method, strlen("Thread::"));
    for (size_t i = 0; i < RBL_COUNT(WAITS); i++) {
        if (rbl_text_is(method, WAITS[i].method)) return WAITS[i].kind;
    }
    return RBL_WAIT_OTHER;
}
