/* The tables of one thread in the Firefox Profiler's processed format, where each thread has its own. Ids count from
 * 1 here and from 0 in the file. */
#ifndef RBL_EXPORT_FIREFOX_THREAD_H
#define RBL_EXPORT_FIREFOX_THREAD_H

#include "base/hash_map.h"
#include "export/frame_category.h"
#include "profile/profile.h"

/* A leaf frame off the GVL takes its category from the thread's state, since that is what colours the timeline. */
enum { RBL_FIREFOX_NO_GVL = RBL_CATEGORIES, RBL_FIREFOX_WAITING, RBL_FIREFOX_IDLE, RBL_FIREFOX_CATEGORIES };

typedef struct {
    int64_t stack, time, weight;
} rbl_firefox_sample;

typedef struct {
    int64_t name, start, end, category;
    const char *type;     /* its schema */
    rbl_labels_id labels; /* shown as its detail */
} rbl_firefox_marker;

typedef struct {
    uint32_t prefix, frame;
} rbl_firefox_stack;

typedef struct {
    uint32_t function;
    int32_t line;
    uint32_t category, unused;
} rbl_firefox_frame;

typedef struct {
    uint32_t name, file; /* in `strings`, where 0 is the empty string, as in the file */
    int32_t line;
    uint32_t kind;
} rbl_firefox_function;

/* Caches a stack's id, in the running state, in the stack table of the thread that used it last. */
typedef struct {
    uint32_t thread, id;
} rbl_firefox_known;

typedef struct {
    const rbl_profile *profile;
    int64_t interval;
    int64_t split_length;       /* longer samples are split into parts of this length */
    uint32_t number;            /* from 1 */
    rbl_firefox_known *running; /* by stack id; all threads share it */
    RBL_VEC(rbl_firefox_sample) samples;
    RBL_VEC(rbl_firefox_marker) markers;
    rbl_pool stacks, frames, functions;
    rbl_strings strings;
    rbl_map known_stacks; /* in the other states */
    rbl_map known_frames;
    rbl_ids chain;
    bool failed;
} rbl_firefox_thread;

/* Set `profile`, `interval`, `split_length`, `number` and `running` first, and zero the rest. `events` are the thread's
 * own. False when memory runs out. */
bool rbl_firefox_thread_fill(rbl_firefox_thread *thread, rbl_samples samples, const rbl_event *events,
                             size_t event_count);

void rbl_firefox_thread_free(rbl_firefox_thread *thread);

#endif
