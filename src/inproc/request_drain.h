/* Passes the requests and jobs in the ring buffer to the recorders: each when it ends, and at a cut those that are
 * open. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_REQUEST_DRAIN_H
#define RBL_INPROC_REQUEST_DRAIN_H

#include "inproc/ring_messages.h"

void rbl_request_drain_message(const rbl_request_message *message);

bool rbl_request_drain_is_open(uint32_t number);

/* For a recording that keeps no requests: `labels` with the name that the request has now. */
rbl_labels_id rbl_request_drain_rename(uint32_t number, rbl_labels_id labels);

/* Before a cut: describes the open requests that the recording's stream does not know yet. */
void rbl_request_drain_flush(const rbl_recording *recording);

/* Forgets the open requests, when the sampler stops or resumes. A forked child passes `abandon`. */
void rbl_request_drain_reset(bool abandon);

#endif
