/* A request for a profile, and its progress. The binding owns it; sampler.h starts and stops it. */
#ifndef RBL_INPROC_RECORDING_H
#define RBL_INPROC_RECORDING_H

#include "record/overhead_controller.h"
#include "record/recorder.h"
#include "record/recording_store.h"

/* docs/engine.md describes each. */
typedef enum { RBL_SCHEDULER_AUTO, RBL_SCHEDULER_SIGNAL, RBL_SCHEDULER_THREAD } rbl_scheduler;

typedef struct rbl_io rbl_io;

typedef struct rbl_recording {
    /* The request. */
    rbl_mode mode;
    rbl_native native;
    rbl_scheduler scheduler;
    int64_t interval;
    int64_t duration;    /* 0 for no limit */
    int64_t every;       /* in the memory modes, a sample stands for this many objects */
    int64_t shortest;    /* one that ends sooner is thrown away */
    bool regular;        /* exactly every so many objects, and not at random */
    double max_overhead; /* 0 for no limit */
    int64_t period;      /* of a continuous recording's pieces, which go into `store`; else 0 */
    rbl_store store;
    bool track_new_threads;
    bool subprocesses;
    bool focus;                   /* the thread that starts it is what the profile is about */
    bool append;                  /* other processes share the file */
    char *path;                   /* absolute; NULL for memory */
    char *child_marker;           /* a file to create when a forked Ruby is left alone, or NULL */
    rbl_buf attributes, metadata; /* as rbl_origin has them */

    /* The sampler's. */
    struct rbl_recording *next;
    int64_t deadline; /* 0 for none; a forked child keeps its parent's */
    bool followed;    /* this is a forked child, which adds to its parent's file */
    bool open;        /* started by this process, and not stopped */
    rbl_io *io;       /* outlives the recorder, for the binding to wait for and release */
    rbl_recorder *recorder;
    struct rbl_tracker *tracker; /* in the memory modes */
    int64_t start;
    bool discarded;
    bool failed, timed_out; /* the binding's: its start did; the wait for its last chunk did */
    rbl_overhead overhead;
    int64_t next_interval; /* what that has chosen */
    uint64_t series;
    int64_t rotates_at;
    bool rotation_failed; /* so it waits for the next */
    bool running;         /* open, and short of its deadline */
    int64_t cost;         /* the engine's, at the last cut */
} rbl_recording;

#endif
