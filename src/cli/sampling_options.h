/* The options that say what to sample and how, which several commands share. */
#ifndef RBL_CLI_SAMPLING_OPTIONS_H
#define RBL_CLI_SAMPLING_OPTIONS_H

#include "base/vector.h"
#include "cli/cli.h"
#include "profile/sample.h"
#include "record/time_slice.h"

/* Zeroed at first; its holder frees `pids`. */
typedef struct {
    rbl_ids pids;
    bool nonblocking, subprocesses;
    rbl_mode mode;
    bool mode_given;
    bool with_alloc; /* allocations are recorded beside the time of `mode` */
    rbl_native native;
    double max_overhead;        /* 0 when not given */
    int64_t interval, duration; /* 0 when not given */
} rbl_sampling;

/* --pid */
rbl_option_group rbl_pid_option(rbl_sampling *sampling);

/* --pid, --nonblocking, --native and --native-all. */
rbl_option_group rbl_target_options(rbl_sampling *sampling);

/* The target options, and --mode, --interval, --duration, --max-overhead and --subprocesses. */
rbl_option_group rbl_sampling_options(rbl_sampling *sampling);

#endif
