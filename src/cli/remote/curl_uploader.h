/* Uploads a store's segments with libcurl, on a thread of its own. */
#ifndef RBL_CLI_REMOTE_CURL_UPLOADER_H
#define RBL_CLI_REMOTE_CURL_UPLOADER_H

#include "base/error.h"

typedef struct rbl_uploader rbl_uploader;

rbl_status rbl_uploader_start(const char *directory, const char *receiver, rbl_uploader **out, rbl_error *error);

/* Call when there is a new segment. Does nothing for NULL. */
void rbl_uploader_wake(rbl_uploader *uploader);

/* Uploads what is left for a few seconds, unless the receiver is failing, and frees the uploader, which may be NULL. */
void rbl_uploader_finish(rbl_uploader *uploader);

#endif
