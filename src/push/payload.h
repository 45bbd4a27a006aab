/* Turns a recording into HTTP requests, for Grafana Pyroscope or an OpenTelemetry collector. docs/continuous.md has
 * their rules. */
#ifndef RBL_PUSH_PAYLOAD_H
#define RBL_PUSH_PAYLOAD_H

#include "base/byte_buffer.h"
#include "base/error.h"

/* Within Pyroscope's default limits; a collector's are higher. The size is before compression, and is half of the 2 MiB
 * burst, which all of a tenant's senders share. */
enum { RBL_PAYLOAD_SAMPLES = 16000, RBL_PAYLOAD_SIZE = 1 << 20 };

/* How much of a recording has been sent. */
typedef struct {
    size_t samples, payloads;
} rbl_sent;

typedef struct {
    const char *receiver, *path;
    int64_t time; /* for Pyroscope: UTC, at which no other profile of the series is */
    rbl_text pid; /* for Pyroscope: a tag that makes a series of its own; or empty */
} rbl_upload;

/* Zeroed at first; its holder frees the buffers. */
typedef struct {
    rbl_buf url; /* ended by a NUL */
    rbl_buf body;
    size_t count, left; /* of the recording's merged samples: those in this payload, and those after it */
    bool early;         /* empty because a request's name may still come; try again shortly */
} rbl_payload;

/* Replaces `payload` with at most `most` samples, those after `sent`. It is empty if there are none. */
rbl_status rbl_payload_pack(rbl_payload *payload, const rbl_upload *upload, rbl_sent sent, size_t most,
                            rbl_error *error);

void rbl_payload_free(rbl_payload *payload);

#endif
