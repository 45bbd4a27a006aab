/* The messages in the ring buffer, from the threads that sample to the drain. */
#ifndef RBL_INPROC_RING_MESSAGES_H
#define RBL_INPROC_RING_MESSAGES_H

#include "inproc/thread_registry.h"
#include "record/open_requests.h"

typedef enum {
    RBL_MESSAGE_STACK,
    RBL_MESSAGE_SLICE,
    RBL_MESSAGE_LABELS,
    RBL_MESSAGE_REQUEST,
    RBL_MESSAGE_RESUMPTION,
    RBL_MESSAGE_NATIVE_STACK
} rbl_message_kind;

typedef struct {
    rbl_inproc_thread *thread;
    uint8_t kind;
    uint8_t activity, loss; /* of a slice; a stack with anchors also has an activity */
    bool has_stack;         /* for a slice: it has the thread's last stack, not `(lost)`; for a stack: anchors follow */
    uint32_t count;         /* of the frames or bytes that follow */
} rbl_message;

/* A thread's new stack: the first `kept` frames of the stack cache, and then `frames`. */
typedef struct {
    rbl_message head;
    rbl_vm_fiber fiber;
    uint32_t moves;
    uint16_t kept;
    uint8_t cache;
    bool off_cpu;
    bool line_sample; /* see line_samples.h; it does not replace the thread's last stack */
    bool waiting;     /* of a fiber that now waits in the scheduler; it does not replace the last stack either */
    bool in_event_loop;
    rbl_vm_frame frames[];
} rbl_stack_message;

/* The fiber with this context waits no longer; with 0, none of the thread's fibers waits. */
typedef struct {
    rbl_message head;
    rbl_addr ec;
} rbl_resumption_message;

/* Follows a stack message's frames, to match each control frame with a native frame. */
typedef struct {
    uint8_t native_stack; /* an rbl_native_stack_kind */
    uint32_t number;      /* a sequence number among the thread's stacks */
    uint64_t signature;
    rbl_vm_entry entries[];
} rbl_frame_anchors;

static inline const rbl_frame_anchors *rbl_frame_anchors_of(const rbl_stack_message *message) {
    return (const void *)(message->frames + message->head.count);
}

/* A digest of the dynamic loader's first `count` libraries. */
typedef struct {
    uint64_t digest;
    uint32_t count;
} rbl_library_list;

/* A native stack that belongs with the thread's next Ruby stack. For a foreign thread `head.thread` is NULL. */
typedef struct {
    rbl_message head;
    rbl_timed_thread *task;
    int64_t time, cpu;
    uint32_t tid;
    bool rooted;
    rbl_library_list loads;
    rbl_registers registers;
    char bytes[];
} rbl_native_stack_message;

typedef struct {
    rbl_message head;
    int64_t start, end, cpu, clock_cpu, counted[RBL_GVL_STATES], counted_until;
    bool delayed;  /* the worker waited for the thread's own CPU */
    bool released; /* the thread had given up the GVL by then */
} rbl_slice_message;

/* A thread's new labels, as keys and values in turn, and the request that it now works for. */
typedef struct {
    rbl_message head;
    uint32_t request;
    char bytes[];
} rbl_labels_message;

/* The bytes of the notice's id, name, status and labels follow it in that order. Its own pointers are not valid. */
typedef struct {
    rbl_message head;
    rbl_request_notice notice;
    char bytes[];
} rbl_request_message;

/* Room in the ring, or NULL. The worker is woken before the ring can fill. Signal-safe. */
static inline void *rbl_message_reserve(size_t len) {
    rbl_ring *ring = &rbl_engine.ring;
    void *room = rbl_ring_reserve(ring, len);
    if (rbl_ring_head(ring) - rbl_ring_tail(ring) > RBL_RING_SIZE / 4)
        rbl_wakeup_notify_from_handler(&rbl_engine.wakeup);
    return room;
}

#endif
