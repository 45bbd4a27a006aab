/* The interface between label scopes and requests. A fiber works for the request of its innermost open scope that has
 * one. All of these run with the GVL. */
#ifndef RBL_EXT_LABEL_SCOPES_H
#define RBL_EXT_LABEL_SCOPES_H

#include "ext_common.h"

/* A frozen String for any object, and its bytes, truncated to the recorded length. */
VALUE rbl_label_string(VALUE object);
rbl_text rbl_label_text(VALUE string);

/* Opens a scope in which the calling fiber works for `request`. `changes` are its labels, keys and values in turn.
 * `all_labels`, unless NULL, gets all the labels that the fiber then has, before they are sent to the sampler. */
void rbl_scopes_enter_request(VALUE request, VALUE changes, VALUE *all_labels);
void rbl_scopes_leave_request(VALUE request);

/* Removes an ended request from the calling thread, and with `shared` from all others. */
void rbl_scopes_drop_request(bool shared);

/* Adds the hook on fiber switches to the current Ractor, unless it is installed already. */
void rbl_watch_switches(void);

/* The request that the calling fiber works for, or nil. */
VALUE rbl_scopes_request(void);

bool rbl_request_has_ended(VALUE request);

/* Makes sure that the sampler knows of a request for which `thread` works, and returns its number. 0 for a request of
 * the process that forked this one. */
uint32_t rbl_request_announce(VALUE request, VALUE thread);

#endif
