/* What is kept of one process, whichever way it is sampled: by pauses (ticker.c) or by the kernel (bpf/listener.c). */
#ifndef RBL_REMOTE_PROCESS_STATE_H
#define RBL_REMOTE_PROCESS_STATE_H

#include "remote/slice_builder.h"
#include "remote/stack_reader.h"

typedef struct rbl_listener rbl_listener;

struct rbl_observer {
    rbl_target *target;
    const rbl_vantage *vantage;
    rbl_tables tables;
    rbl_looker *looker;
    rbl_roster roster;
    rbl_tasks tasks;
    rbl_ledger ledger;
    rbl_listener *listener; /* NULL unless the kernel samples */
    int64_t tick, previous; /* the last two times at which we came */
    size_t wanted;          /* threads to ask */
    uint64_t flushes;
    bool doubt; /* a thread may have died */
};

#define RBL_EACH_THREAD(observer, it)                                                                                  \
    for (rbl_member * (it) = (observer)->roster.members.items,                                                         \
                      *end = (it) ? (it) + (observer)->roster.members.len : NULL;                                      \
         (it) != end; (it)++)

static inline rbl_task *rbl_observer_task(const rbl_observer *observer, const rbl_member *thread) {
    return rbl_tasks_known(&observer->tasks, thread->inner);
}

/* Tells the ledger of a thread that is new, as of `since`, or that has changed. */
void rbl_observer_introduce(rbl_observer *observer, rbl_member *thread, int64_t since);

/* Brings the roster up to date. Those that are gone are only marked. */
void rbl_observer_count(rbl_observer *observer);

/* That, and it introduces the new and ends those that are gone at `until`. */
void rbl_observer_recount(rbl_observer *observer, int64_t until);

#endif
