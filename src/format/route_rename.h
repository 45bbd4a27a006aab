/* Replaces a request's name in its finished recording, since a router finds the route after the recording began. */
#ifndef RBL_FORMAT_ROUTE_RENAME_H
#define RBL_FORMAT_ROUTE_RENAME_H

#include "base/byte_buffer.h"

/* Appends `recording` to `out`, with `to` in place of `from` at the end of each attribute and metadata value; with
 * `requests`, also as the name of each request that has `from`, which the reader then gives to its label `route`. False
 * if memory runs out, or if the recording is damaged. */
bool rbl_rename_route(rbl_text recording, rbl_text from, rbl_text to, bool requests, rbl_buf *out);

#endif
