/* A request for a profile, and its progress. The binding owns it; sampler.h starts and stops it. */
#ifndef RBL_INPROC_RECORDING_H
#define RBL_INPROC_RECORDING_H

#include "record/overhead_controller.h"
#include "record/recorder.h"
#include "record/recording_store.h"

/* docs/internals/in-process.md describes each. */
typedef enum { RBL_SCHEDULER_AUTO, RBL_SCHEDULER_SIGNAL, RBL_SCHEDULER_THREAD } rbl_scheduler;

typedef struct rbl_io rbl_io;

/* See recordings_from_history.h. */
typedef struct {
    struct rbl_recording *source; /* whose history it is in; NULL once it has been replayed or discarded */
    struct rbl_recording *next, **link;
    uint64_t from, to; /* its positions in the history */
    int64_t end;       /* 0 until it has ended */
    uint32_t focus;    /* a thread's id, or 0 */
} rbl_deferral;

typedef struct rbl_recording {
    /* The options, set by the binding. */
    rbl_mode mode;
    rbl_native native;
    rbl_scheduler scheduler;
    int64_t interval;
    int64_t duration;    /* 0 for no limit */
    int64_t every;       /* in the memory modes, a sample stands for this many objects */
    int64_t shortest;    /* a recording that ends sooner is discarded */
    bool regular;        /* sample exactly each `every`th object, not at random */
    double max_overhead; /* 0 for no limit */
    int64_t period;      /* of a continuous recording's segments, which go into `store`; else 0 */
    rbl_store store;
    bool keeps_history; /* for deferred recordings, each of which renews its `duration`; it has no output */
    bool track_new_threads;
    bool subprocesses;
    bool focus;                   /* the starting thread is the subject of the profile */
    bool append;                  /* other processes share the file */
    char *path;                   /* absolute; NULL for memory */
    char *child_marker;           /* a file to create when a forked Ruby is not profiled, or NULL */
    rbl_buf attributes, metadata; /* as rbl_origin has them */
    /* Room for an alloc recording that begins and ends with this one, and shares its output; or NULL. */
    struct rbl_recording *companion;
    bool own_objects; /* the companion counts only the starting thread's objects, as for one request */

    /* The progress, set by the sampler. */
    struct rbl_recording *next;
    struct rbl_recording *owner; /* of a companion, which follows its owner in the list */
    int64_t deadline;            /* 0 for none; a forked child keeps its parent's */
    bool followed;               /* this is a forked child, which adds to its parent's file */
    _Atomic bool open;           /* started by this process, and not stopped */
    rbl_io *io;                  /* outlives the recorder, for the binding to wait for and release */
    rbl_recorder *recorder;
    struct rbl_tracker *tracker; /* in the memory modes */
    int64_t start;
    rbl_deferral deferred;
    bool discarded;
    bool counts_raises;
    bool failed, timed_out; /* the start or the replay failed; the wait for the last chunk timed out */
    rbl_overhead overhead;
    int64_t next_interval; /* chosen by the overhead controller */
    uint64_t series;
    int64_t rotates_at;
    bool rotation_failed; /* no new attempt is made before `rotates_at` */
    bool running;         /* open, and its deadline has not passed */
    int64_t cost;         /* the engine's total cost at the last cut */
} rbl_recording;

#endif
