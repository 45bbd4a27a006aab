/* The structs that the eBPF program and user space share. Both compile this file, so it includes nothing. */
#ifndef RBL_REMOTE_BPF_BPF_EVENTS_H
#define RBL_REMOTE_BPF_BPF_EVENTS_H

typedef __UINT8_TYPE__ rbl_u8;
typedef __INT32_TYPE__ rbl_s32;
typedef __UINT32_TYPE__ rbl_u32;
typedef __UINT64_TYPE__ rbl_u64;

/* The sizes of the ring buffer. System calls can come a thousand times as fast as ticks. */
enum { RBL_BPF_RING = 4 << 20, RBL_BPF_RING_FOR_CALLS = 32 << 20 };

enum { RBL_BPF_TARGETS = 4096, RBL_BPF_CALLS = 1024, RBL_BPF_WAITERS = 32 };

/* The most that is copied of a VM stack, and of a native stack. */
enum { RBL_BPF_MAX_STACK = 3 << 20, RBL_BPF_MAX_NATIVE_STACK = 512 << 10 };

typedef struct {
    rbl_u64 wake_gap;      /* the least time between two wake-ups of the reader, except for ticks */
    rbl_u32 pid_namespace; /* ours, as an inode */
    rbl_u32 register_bytes;
    rbl_u8 eager;          /* wake the reader at each event */
    rbl_u8 native, sleeps; /* copy native stacks; copy stacks at a context switch */
    rbl_u64 calls[RBL_BPF_CALLS / 64];
} rbl_bpf_control;

typedef struct {
    rbl_u32 first, len;
} rbl_bpf_window;

/* One process. Offsets are those of its layout table, so the program is independent of the Ruby version. */
typedef struct {
    rbl_u64 vm, objspace;
    rbl_u64 zjit_entry; /* while the word there is set, Ruby frames cannot be read without the native stack; or 0 */
    rbl_u64 dropped;    /* events that found no room in the ring */
    rbl_u64 skipped;    /* system calls that a CPU's budget left out */
    rbl_s32 cfp_size, cfp_ep, ec_stack, ec_stack_words, ec_cfp;
    rbl_s32 th_node, th_ec, th_vm, th_status_bit, th_blocking_region, th_wait_node, th_native, native_pthread;
    rbl_s32 ractor_threads, ractor_holder, ractor_held, ractor_waiters, ractor_node, vm_ractors;
    rbl_s32 gc_during_bit, pthread_tid;
    rbl_bpf_window ractor, gc_counters, thread, context;
} rbl_bpf_target;

/* The program searches only a process's newest threads, so the loader tells it where the others are. */
typedef struct {
    rbl_u32 pid, inner;
} rbl_bpf_hint_key;

typedef struct {
    rbl_u64 thread, ractor_addr; /* 0 for a library's thread */
} rbl_bpf_hint;

enum { RBL_BPF_BUILD_ID_CHECKS = 512 };

/* A word of the build id of each of a process's libraries. A copied stack is unwound through the libraries only if
 * these words were unchanged at the copy. */
typedef struct {
    rbl_u64 time, count;
    struct {
        rbl_u64 address, word;
    } all[RBL_BPF_BUILD_ID_CHECKS];
} rbl_bpf_build_id_checks;

enum { RBL_BPF_PART, RBL_BPF_TICK, RBL_BPF_SWITCH, RBL_BPF_CALL, RBL_BPF_RETURN };

/* The ranges of a copy, in the order that they are sent. */
enum {
    RBL_BPF_GC,
    RBL_BPF_RACTOR,
    RBL_BPF_THREAD,
    RBL_BPF_CONTEXT,
    RBL_BPF_FRAMES,
    RBL_BPF_VALUES,
    RBL_BPF_REGISTERS,
    RBL_BPF_NATIVE_STACK,
    RBL_BPF_QUEUE, /* the threads that wait for the GVL */
    RBL_BPF_RANGES,
};

/* The header of one part of a range; its bytes follow. The parts of a copy come before its event. */
typedef struct {
    rbl_u32 kind, tid;
    rbl_u64 time; /* of its event */
    rbl_u64 address;
    rbl_u32 range, len;
} rbl_bpf_part;

/* Why an event has no copy. UNIDENTIFIED: the search for the Ruby thread was cut short, so there may be one. */
enum { RBL_BPF_COPIED, RBL_BPF_UNWANTED, RBL_BPF_FULL, RBL_BPF_UNREADABLE, RBL_BPF_BACKING_OFF, RBL_BPF_UNIDENTIFIED };

enum { RBL_BPF_HELD, RBL_BPF_WAITING, RBL_BPF_RELEASED };

typedef struct {
    rbl_u32 kind, tid;
    rbl_u64 time;
    rbl_u64 runtime; /* the native thread's CPU time. It is exact at a switch, and else up to a jiffy old. */
    rbl_u64 thread, ractor_addr; /* 0 on a native thread that runs no Ruby thread */
    rbl_u64 dropped;             /* the process's dropped events so far */
    rbl_u64 checked_at;          /* the time of the build id checks, if all passed; else 0 */
    rbl_u64 muted_until;         /* the thread's switches are left out until then */
    rbl_u32 pid, inner;          /* `inner` is the tid within the process's own namespace */
    rbl_u32 cost, call;
    rbl_u32 sleeps; /* how often the native thread has gone to sleep */
    rbl_u8 fault, gvl_state;
    rbl_u8 preempted;
} rbl_bpf_event;

#endif
