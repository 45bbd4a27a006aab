/* What an engine observes: samples, events and raises. Times are nanoseconds. The enums' numbers are in recordings. */
#ifndef RBL_PROFILE_SAMPLE_H
#define RBL_PROFILE_SAMPLE_H

#include "profile/tables.h"

typedef enum {
    RBL_MODE_WALL,
    RBL_MODE_CPU,
    RBL_MODE_ALLOC,
    RBL_MODE_RETAINED,
    RBL_MODE_SYSCALL,
    RBL_MODES,
    RBL_MODE_BYTES,   /* of no recording: a memory mode whose weights are taken to be bytes */
    RBL_MODE_SAMPLES, /* of an imported file that holds only counts. They are kept as objects are. */
    RBL_ALL_MODES,
} rbl_mode;

typedef enum {
    RBL_STATE_RUNNING, /* holds the GVL */
    RBL_STATE_NATIVE,  /* on a CPU without the GVL */
    RBL_STATE_WAITING, /* waits for the GVL */
    RBL_STATE_IDLE,    /* sleep, I/O, a lock */
    RBL_STATE_GC,      /* holds the GVL, and collects garbage */
    RBL_STATES,
} rbl_state;

typedef enum { RBL_VALUE_CPU, RBL_VALUE_OBJECTS, RBL_VALUE_BYTES, RBL_VALUE_CALLS, RBL_VALUES } rbl_value;

/* A stretch of one thread's time with one stack. Its length is its wall value. */
typedef struct {
    int64_t start, length;
    int64_t values[RBL_VALUES];
    uint32_t thread;
    rbl_stack_id stack; /* never 0: an unknown stack is `(lost)` */
    rbl_labels_id labels;
    rbl_string_id class_name; /* of the objects, in the memory modes */
    uint32_t fiber;           /* 0 for a thread's root fiber; others are numbered within their process */
    uint32_t state;           /* an rbl_state */
    uint32_t request;         /* in a finished profile: the index + 1 of the request or job that it is part of, or 0 */
    rbl_string_id holder;     /* in retained mode: what holds the objects, as heap_summary.h describes it; or 0 */
    rbl_stack_id whole_stack; /* `stack` before --app-only shortened it; else 0 */
} rbl_sample;

typedef RBL_VEC(rbl_sample) rbl_sample_list;

static inline rbl_stack_id rbl_whole_stack(const rbl_sample *sample) {
    return sample->whole_stack ? sample->whole_stack : sample->stack;
}

/* The format reserves kinds 1 to 3, which no engine writes. The decoder skips every kind but this one. */
typedef enum { RBL_EVENT_SPAN } rbl_event_kind;

/* A marker on a thread's timeline. It carries no weight. */
typedef struct {
    int64_t start, length;
    uint32_t thread;
    uint32_t kind; /* an rbl_event_kind */
    rbl_string_id name;
    rbl_labels_id labels;
    rbl_stack_id stack; /* its call site, or 0 */
    uint32_t request;   /* as a sample's */
} rbl_event;

typedef enum { RBL_REQUEST_HTTP, RBL_REQUEST_JOB, RBL_REQUEST_KINDS } rbl_request_kind;

/* Whose objects a request's count holds: none, those of its own threads and fibers, or the whole process's. */
typedef enum { RBL_OBJECTS_UNCOUNTED, RBL_OBJECTS_OWN, RBL_OBJECTS_SHARED, RBL_OBJECT_COUNTS } rbl_object_count;

/* A request or a job. Its samples and spans may be on several threads and fibers. */
typedef struct {
    int64_t start, length;
    int64_t objects; /* allocated for it and the jobs inside it; only of use if it is `whole` */
    uint32_t thread; /* on which it began */
    uint32_t kind;   /* an rbl_request_kind */
    rbl_string_id id;
    rbl_string_id name;   /* the last value of its label `route` or `job` */
    rbl_string_id status; /* "200", or the class of its error; 0 if it has none */
    rbl_labels_id labels;
    uint32_t outer;  /* as a sample's `request`: the request that it ran inside, as an inline job does */
    uint8_t counted; /* an rbl_object_count */
    bool whole;      /* it began and ended while it was recorded, so `length` is its duration */
    bool subject;    /* its process's recording profiles only this request and those nested in it */
    bool logged_id;  /* `id` is in the profile's `request_ids`, and is no string */
} rbl_request;

/* The key of the label that holds the name of a request of this rbl_request_kind. */
static inline const char *rbl_request_label(uint32_t kind) {
    return kind == RBL_REQUEST_JOB ? "job" : "route";
}

/* A stretch of time in which `waiter` waited for a Mutex or a Monitor that `holder` held. */
typedef struct {
    int64_t start, length;
    uint32_t waiter, holder;
} rbl_lock_wait;

/* The exceptions of one class that a thread raised from one stack, the first at `start` and the last at `end`. */
typedef struct {
    int64_t start, end, count;
    uint32_t thread;
    rbl_string_id class_name;
    rbl_stack_id stack; /* never 0: an unknown stack is `(lost)` */
    rbl_labels_id labels;
    uint32_t request; /* as a sample's */
} rbl_raise;

/* Which garbage collections a retained recording's rows of live objects are based on. */
typedef enum {
    RBL_LIVE_WITHDRAWN, /* nothing: the recording has its final samples */
    RBL_LIVE_RUNNING,   /* the program's own collections so far */
    RBL_LIVE_COLLECTED, /* a full GC */
    RBL_LIVE_KINDS,
} rbl_live_kind;

const char *rbl_mode_name(rbl_mode mode);
const char *rbl_state_name(rbl_state state);
bool rbl_mode_parse(const char *name, rbl_mode *out);
bool rbl_state_parse(const char *name, rbl_state *out);

/* True when weights are objects or their bytes. */
static inline bool rbl_mode_is_memory(rbl_mode mode) {
    return mode == RBL_MODE_ALLOC || mode == RBL_MODE_RETAINED || mode == RBL_MODE_BYTES;
}

/* True when weights are objects, their bytes or bare counts; otherwise they are nanoseconds. */
static inline bool rbl_mode_counts_objects(rbl_mode mode) {
    return rbl_mode_is_memory(mode) || mode == RBL_MODE_SAMPLES;
}

/* The unit of a profile's weights in JSON. */
static inline const char *rbl_mode_unit(rbl_mode mode) {
    return mode == RBL_MODE_SAMPLES ? "samples" : rbl_mode_counts_objects(mode) ? "objects" : "seconds";
}

/* The value that a profile in `mode` is about. */
static inline int64_t rbl_sample_weight(const rbl_sample *sample, rbl_mode mode) {
    if (mode == RBL_MODE_BYTES) return sample->values[RBL_VALUE_BYTES];
    if (mode == RBL_MODE_CPU) return sample->values[RBL_VALUE_CPU];
    return rbl_mode_counts_objects(mode) ? sample->values[RBL_VALUE_OBJECTS] : sample->length;
}

static inline bool rbl_state_holds_gvl(rbl_state state) {
    return state == RBL_STATE_RUNNING || state == RBL_STATE_GC;
}

#endif
