/* The requests and jobs that have begun and not ended, so that every recorder and segment can describe them. It holds
 * no id of the tables, which may be replaced. A zeroed one is empty. Not signal-safe. */
#ifndef RBL_RECORD_OPEN_REQUESTS_H
#define RBL_RECORD_OPEN_REQUESTS_H

#include "format/encoder.h"

/* A request beyond this limit is recorded only when it ends. */
enum { RBL_MAX_OPEN_REQUESTS = 16384 };

/* A request as the program describes it. Times are monotonic. */
typedef struct {
    int64_t start, end; /* `end` is 0 while it is open */
    int64_t objects;    /* once it has ended, if `counted` */
    uint8_t counted;    /* an rbl_object_count */
    uint32_t number, outer;
    uint32_t kind;         /* an rbl_request_kind */
    uint32_t slot, thread; /* where it began, and that thread's id */
    rbl_text id, name, status;
    rbl_text labels; /* keys and values in turn */
} rbl_request_notice;

typedef struct {
    uint64_t number; /* the notice's, as the key of a binary search */
    rbl_request_notice notice;
    uint64_t change; /* the value of `changes` when it was last put */
    char *texts;
} rbl_open_request;

typedef struct {
    RBL_VEC(rbl_open_request) list; /* by number */
    uint64_t changes;
} rbl_open_requests;

/* Adds or replaces a copy of `notice`; or removes it, if it has ended. Without memory the list stays as it was. */
void rbl_open_requests_put(rbl_open_requests *open, const rbl_request_notice *notice);

bool rbl_open_requests_has(const rbl_open_requests *open, uint32_t number);

/* `labels` with the request's latest name, if it is open. */
rbl_labels_id rbl_open_requests_rename(const rbl_open_requests *open, uint32_t number, rbl_tables *tables,
                                       rbl_labels_id labels);

void rbl_open_requests_free(rbl_open_requests *open);

/* Interns what a recorder needs. The record's id is the notice's. */
rbl_request_record rbl_request_notice_intern(rbl_tables *tables, const rbl_request_notice *notice);

/* Interns a label set from alternating keys and values. */
rbl_labels_id rbl_intern_label_pairs(rbl_tables *tables, rbl_text pairs);

#endif
