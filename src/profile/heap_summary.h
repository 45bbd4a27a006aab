/* What retained mode records of a process's heap besides its survivors. The enum's numbers are in recordings. */
#ifndef RBL_PROFILE_HEAP_SUMMARY_H
#define RBL_PROFILE_HEAP_SUMMARY_H

#include "profile/tables.h"

/* A holder is a string: the steps from a root, each followed by this, and then the last one's length, if it has one. */
#define RBL_HOLDER_SEPARATOR '\n'

/* Why a walk of the heap ended. */
typedef enum { RBL_WALK_WHOLE, RBL_WALK_TIME, RBL_WALK_MEMORY, RBL_WALK_RACTORS, RBL_WALK_ENDS } rbl_walk_end;

typedef struct {
    int64_t pause, objects; /* of the last walk */
    int64_t longest_pause;  /* of any walk or scan */
    uint32_t count;
    rbl_walk_end end;
} rbl_walk_summary;

/* What one site had in the heap at its process's peak. */
typedef struct {
    int64_t time, objects, bytes;
    int64_t garbage; /* the bytes that no GC ever found alive */
    uint32_t thread;
    rbl_stack_id stack;
    rbl_labels_id labels;
    rbl_string_id class_name;
} rbl_peak_row;

#endif
