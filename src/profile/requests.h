/* Builds a profile's requests and jobs from the parts that its processes recorded, and removes requests. */
#ifndef RBL_PROFILE_REQUESTS_H
#define RBL_PROFILE_REQUESTS_H

#include "profile/profile.h"

/* For rbl_profile_finish, while times are UTC: joins `request_parts` into `requests`, and labels all that belongs to a
 * request with its final name. `heads` maps each process to the first segment of its series. If a process's recording
 * is a profile of one request, only that request's spans and raises stay. False when memory runs out. */
bool rbl_profile_join_requests(rbl_profile *profile, const rbl_ids *heads);

/* Takes out each request whose entry in `kept`, by index + 1, is 0. What belonged to it then belongs to none. `kept`
 * is overwritten. False when memory runs out. */
bool rbl_profile_keep_requests(rbl_profile *profile, uint32_t *kept);

/* Gives the label `key` a request's `last` name, unless it holds something other than the `first`. */
rbl_labels_id rbl_labels_rename(rbl_tables *tables, rbl_labels_id labels, rbl_string_id key, rbl_string_id first,
                                rbl_string_id last);

#endif
