/* Says what a receiver's response means, by Pyroscope's source and by the OTLP specification. */
#ifndef RBL_PUSH_RESPONSE_H
#define RBL_PUSH_RESPONSE_H

#include "base/common.h"

/* No more of a response's body is read. */
enum { RBL_RESPONSE_SIZE = 4096, RBL_REASON_SIZE = 512 };

typedef enum {
    RBL_RESPONSE_ACCEPTED,
    RBL_RESPONSE_TOO_LARGE,
    RBL_RESPONSE_OVER_RATE, /* it may pass later, but never if it is larger than the receiver's burst */
    RBL_RESPONSE_RETRY,
    RBL_RESPONSE_REFUSED,     /* this payload must not be sent again */
    RBL_RESPONSE_REFUSED_ALL, /* nor would any other be accepted now */
} rbl_response_kind;

typedef struct {
    rbl_response_kind kind;
    char reason[RBL_REASON_SIZE]; /* one printable line; empty if it was accepted without a remark */
    const char *cure;             /* sentences, each followed by a space; or empty */
} rbl_response;

/* `status` is HTTP's. It is 0 if there was no response, and then `body` says why. */
rbl_response rbl_response_read(bool otlp, int status, rbl_text body);

#endif
