/* Decides which of a store's segments to upload, and when to try again. Its caller does the HTTP: libcurl in the
 * binary, and Net::HTTP in the gem. Queues in several processes may share one store. Not thread-safe. */
#ifndef RBL_PUSH_UPLOAD_QUEUE_H
#define RBL_PUSH_UPLOAD_QUEUE_H

#include "push/payload.h"
#include "push/response.h"

/* Seconds, for a connection and for a whole request. */
enum { RBL_CONNECT_TIMEOUT = 5, RBL_REQUEST_TIMEOUT = 30 };

typedef struct rbl_upload_queue rbl_upload_queue;

rbl_status rbl_upload_queue_new(const char *directory, const char *receiver, rbl_upload_queue **out, rbl_error *error);
void rbl_upload_queue_free(rbl_upload_queue *queue);

/* The next payload to send, or NULL. Segments that have failed wait behind the others, and are retried in rotation, so
 * none can block the rest. The caller must call rbl_upload_queue_on_response before it calls this again. */
const rbl_payload *rbl_upload_queue_next(rbl_upload_queue *queue);

/* `status` and `body` are as for rbl_response_read. Times are nanoseconds; `retry_after` may
 * be 0. Returns how long to wait before the next upload. Does nothing if no payload awaits a response. */
int64_t rbl_upload_queue_on_response(rbl_upload_queue *queue, int status, int64_t retry_after, rbl_text body);

/* Takes the pending warning for the user, if there is one. A failure is reported once, until uploads succeed again. */
bool rbl_upload_queue_warning(rbl_upload_queue *queue, rbl_error *out);

#endif
