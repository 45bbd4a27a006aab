/* Pushes an archive's pieces with libcurl, on a thread of its own. */
#ifndef RBL_CLI_REMOTE_CURL_UPLOADER_H
#define RBL_CLI_REMOTE_CURL_UPLOADER_H

#include "base/error.h"

typedef struct rbl_sender rbl_sender;

rbl_status rbl_sender_start(const char *directory, const char *receiver, rbl_sender **out, rbl_error *error);

/* There is a new piece. This and the next take NULL. */
void rbl_sender_wake(rbl_sender *sender);

/* Gives what is left a few seconds, unless the receiver is failing, and frees it. */
void rbl_sender_finish(rbl_sender *sender);

#endif
