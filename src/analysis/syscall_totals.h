/* In syscall mode: which line makes which system call, how often and for how long. */
#ifndef RBL_ANALYSIS_SYSCALL_TOTALS_H
#define RBL_ANALYSIS_SYSCALL_TOTALS_H

#include "profile/profile.h"

typedef struct {
    rbl_function_id call; /* or `(lost)` */
    rbl_frame_id caller;  /* the innermost frame of the program's Ruby code; 0 if there is none */
    int64_t calls, time;
} rbl_syscall_row;

typedef RBL_VEC(rbl_syscall_row) rbl_syscall_rows;

/* By falling time. The caller zeroes `rows` and frees it. False when memory runs out. */
bool rbl_total_syscalls(const rbl_profile *profile, rbl_syscall_rows *rows);

#endif
