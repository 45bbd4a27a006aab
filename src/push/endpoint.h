/* Builds and checks the URL and the headers of an upload request. */
#ifndef RBL_PUSH_ENDPOINT_H
#define RBL_PUSH_ENDPOINT_H

#include "base/byte_buffer.h"
#include "base/error.h"
#include "profile/profile.h"

/* Whether the receiver is an OTLP collector. Any other is taken to be Pyroscope. */
bool rbl_receiver_is_otlp(const char *receiver);

/* Checks the receiver's URL, and the credentials in the environment. */
rbl_status rbl_receiver_check(const char *receiver, rbl_error *error);

/* These append a URL, and lines of "Name: value", each ended by a NUL. rbl_put_headers reads the environment. */
void rbl_put_url(rbl_buf *url, const char *receiver, rbl_text pid, const rbl_profile *profile);
void rbl_put_headers(rbl_buf *headers, const char *receiver);

/* Appends a label's name as Pyroscope allows it. */
void rbl_put_label_name(rbl_buf *out, rbl_text name);

#endif
