/* The threads of a target process: the identity and the last sample of each. */
#ifndef RBL_REMOTE_THREAD_TABLE_H
#define RBL_REMOTE_THREAD_TABLE_H

#include "base/hash_map.h"
#include "record/time_slice.h"
#include "remote/vm_stack_copy.h"

/* More threads than this are not followed. */
enum { RBL_MAX_REMOTE_THREADS = 1 << 17 };

typedef struct {
    rbl_stack_id stack; /* with `(lost)` for what is unknown, and the GC's frames */
    rbl_stack_id bare;  /* without those frames; 0 unless the stack is complete */
    uint32_t fiber;
    uint8_t gvl_state; /* an rbl_gvl_state */
    uint8_t loss;      /* an rbl_loss_reason */
    bool gc;
    bool native_uncertain;        /* the native frames may be wrong or cut short, so it should be read again */
    bool own;                     /* it is in our own Ruby code, whose frames are left out */
    bool locking;                 /* it is in a method that takes a lock */
    bool stackless;               /* the thread is starting, or has died */
    int64_t again;                /* unless 0, when to unwind it again: it is blocked in a library not yet listed */
    uint64_t signature, markings; /* identify the stack during a compaction */
    rbl_addr fiber_context;
} rbl_thread_sample;

/* The eBPF backend's accounting of one thread: see bpf/sched_accounting.h. */
typedef struct {
    int64_t known, last_event; /* when it was first listed, and the time of its last event */
    int64_t slept;             /* when it last left a CPU */
    int64_t runtime;           /* the CPU time of the OS thread `tid` at `slept` */
    pid_t tid;
    int64_t lag;               /* time on a CPU that no tick has claimed yet */
    int64_t woke, early, late; /* the estimated wake-up, and how early or late that may be */
    rbl_thread_sample busy;    /* the sample of its last tick */
    bool asleep;
    bool parked;             /* it has left its native thread */
    uint8_t unconfirmed;     /* 1 if read while waiting for the GVL, with no event since; 2 once it has run */
    bool blank;              /* its events may have been dropped */
    bool unread;             /* its stack is to be read from user space, if it still sleeps */
    uint8_t missed;          /* an rbl_loss_reason for ticks that were left out */
    bool calling, uncounted; /* it is in a system call; that call has no sample yet */
    uint32_t sleeps;
} rbl_sched;

typedef struct {
    rbl_stack_address where;
    uint32_t id, ractor;
    bool main;
    bool listed;  /* it was found when the threads were last listed */
    bool changed; /* its name or tid has changed since the caller last cleared this */
    rbl_addr native, name_object;
    pid_t inner; /* its native thread's id within its own namespace, or 0 */
    rbl_string_id name;
    uint64_t holding, queued; /* the last poll that found it holding, or queued for, the GVL */
    rbl_thread_sample sample;
    rbl_addr native_top; /* where its native stack last ended */
    uint8_t owner;       /* an rbl_thread_owner, for a foreign thread: one that the VM does not list */

    /* The process sampler and its backend own the fields below. */
    uint32_t slot;
    pid_t tid, asked;
    uint8_t attempts; /* attempts to pause it for this tick; 0 when no pause is wanted */
    bool on_cpu;
    bool transfers; /* it makes calls with the GVL that a pause can cut short, so it is read without one */
    int64_t accounted;
    int64_t due;          /* the tick for which it is being sampled */
    uint64_t last_change; /* the last poll at which its stack had changed */
    uint32_t lock_holder; /* the id of the thread whose lock it waits for, or 0 */
    int64_t held_since;
    rbl_sched sched;
} rbl_remote_thread;

/* Zeroed at first. */
typedef struct {
    RBL_VEC(rbl_remote_thread) threads;
    rbl_map by_address; /* an index + 1 */
    uint32_t last_id;
    uint64_t polls, lock_polls;
    rbl_addr newest; /* the sum of each Ractor's last thread address, which a new thread changes */
} rbl_thread_table;

static inline bool rbl_is_foreign_thread(const rbl_remote_thread *thread) {
    return !thread->where.thread;
}

/* Adds the threads that are new, and clears `listed` of those that are gone. False when the lists kept changing. */
bool rbl_thread_table_count(rbl_thread_table *table, rbl_target *target, rbl_tables *tables);

/* NULL for a thread that is not known. */
rbl_remote_thread *rbl_thread_table_find(const rbl_thread_table *table, rbl_addr address);

/* Adds a thread that is, or was, in `ractor_addr`. Pointers to the other threads become invalid. */
rbl_remote_thread *rbl_thread_table_add(rbl_thread_table *table, const rbl_vm *vm, rbl_addr address,
                                        rbl_addr ractor_addr);

/* Removes the threads that are not `listed`. */
void rbl_thread_table_prune(rbl_thread_table *table);

/* Notes who holds each GVL and who queues for it. False when threads have come or gone, and should be counted. */
bool rbl_thread_table_read_states(rbl_thread_table *table, rbl_target *target);

/* Whether no thread holds the GVL of the first thread's Ractor. It takes one system call. */
bool rbl_thread_table_gvl_is_free(const rbl_thread_table *table, rbl_target *target);

void rbl_thread_table_free(rbl_thread_table *table);

/* A value that changes when the thread moves to another OS thread. */
rbl_addr rbl_remote_thread_native(const rbl_remote_thread *thread, const rbl_vm *vm);

/* Reads the thread's name and tid again. Without `thorough`, a name that has kept its address is not read. */
void rbl_remote_thread_identify(rbl_remote_thread *thread, const rbl_target *target, rbl_tables *tables, bool thorough);

#endif
