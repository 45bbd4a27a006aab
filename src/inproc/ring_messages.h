/* The records that travel through the ring, from the threads that sample to the drain. */
#ifndef RBL_INPROC_RING_MESSAGES_H
#define RBL_INPROC_RING_MESSAGES_H

#include "inproc/thread_registry.h"

typedef enum {
    RBL_MESSAGE_STACK,
    RBL_MESSAGE_SLICE,
    RBL_MESSAGE_LABELS,
    RBL_MESSAGE_MARKER,
    RBL_MESSAGE_NATIVE_STACK
} rbl_message_kind;

typedef struct {
    rbl_inproc_thread *thread;
    uint8_t kind;
    uint8_t activity, loss; /* of a span; a stack with ties has the first too */
    bool has_stack;         /* a span is under the thread's last stack, not `(lost)`; a stack has ties */
    uint32_t count;         /* of the frames or bytes that follow */
} rbl_message;

/* The thread's stack is now `kept` frames of the lane's last, and then these. */
typedef struct {
    rbl_message head;
    rbl_vm_fiber fiber;
    uint32_t moves;
    uint16_t kept;
    uint8_t stack_cache;
    bool off_cpu;
    rbl_vm_frame frames[];
} rbl_stack_message;

/* Follows the frames, to tie all the control frames to a native stack. */
typedef struct {
    uint8_t native_stack; /* an rbl_native_stack_kind */
    uint32_t number;      /* among the thread's stacks */
    uint64_t signature;
    rbl_vm_entry entries[];
} rbl_frame_anchors;

static inline const rbl_frame_anchors *rbl_frame_anchors_of(const rbl_stack_message *message) {
    return (const void *)(message->frames + message->head.count);
}

/* The loader's first `count` libraries. */
typedef struct {
    uint64_t digest;
    uint32_t count;
} rbl_library_list;

/* A native stack, for the thread's next Ruby stack. Without a thread it is a task's that Ruby does not know. */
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
    int64_t start, end, cpu, clock_cpu, counted[RBL_GVL_STATES];
} rbl_slice_message;

/* A thread's new labels, as keys and values in turn; or the name of an RbLens.span. */
typedef struct {
    rbl_message head;
    int64_t start, end;
    char bytes[];
} rbl_text_message;

/* Room in the ring, or NULL. The worker is woken before the ring can fill. Signal-safe. */
static inline void *rbl_message_reserve(size_t len) {
    rbl_ring *ring = &rbl_engine.ring;
    void *room = rbl_ring_reserve(ring, len);
    if (rbl_ring_head(ring) - rbl_ring_tail(ring) > RBL_RING_SIZE / 4) rbl_wakeup_ring_from_handler(&rbl_engine.wakeup);
    return room;
}

#endif
