/* The processes of one recording: those that were named, and their descendants. It watches for them to become Rubies,
 * to exec and to exit. */
#ifndef RBL_REMOTE_PROCESS_SET_H
#define RBL_REMOTE_PROCESS_SET_H

#include "remote/process_sampler.h"

typedef struct {
    pid_t pid;
    int directory;
    bool named;  /* by the user, or as our child */
    bool chosen; /* it is recorded even without --subprocesses */
    bool given_up;
    int64_t since, next_try; /* of our attempts to read it */
    rbl_observer *observer;
} rbl_relative;

/* Set `vantage`, and zero the rest. */
typedef struct {
    const rbl_vantage *vantage;
    RBL_VEC(rbl_relative) relatives;
    pid_t child;  /* ours */
    bool seeking; /* for the first Ruby under it */
    bool others;
    int64_t began; /* when the first Ruby was found, or 0 */
    int64_t next_search, next_try;
    rbl_buf notes;
    rbl_error last_refusal;
} rbl_family;

#define RBL_EACH_OBSERVED(family, it)                                                                                  \
    for (rbl_relative * (it) = (family)->relatives.items, *end = (it) ? (it) + (family)->relatives.len : NULL;         \
         (it) != end; (it)++)                                                                                          \
        if ((it)->observer)

/* Takes over `target`, which is NULL for a process that is not known to be Ruby. */
rbl_status rbl_family_add(rbl_family *family, pid_t pid, rbl_target *target, bool chosen, rbl_error *error);

/* When rbl_family_tend next has work. */
int64_t rbl_family_due(const rbl_family *family);

/* Looks for children, tries those that may have become Rubies, and drops the dead. */
void rbl_family_tend(rbl_family *family);

/* Has the next rbl_family_tend leave nothing for later. */
void rbl_family_hasten(rbl_family *family);

/* Call when a relative's program has gone, once its observer is flushed. */
void rbl_family_lose(rbl_family *family, rbl_relative *relative);

bool rbl_family_is_over(const rbl_family *family);

void rbl_family_note(rbl_family *family, const char *format, ...) RBL_PRINTF(2);

void rbl_family_free(rbl_family *family);

#endif
