/* Makes a profile's requests and jobs from what its processes recorded of them, and takes some out again. */
#ifndef RBL_PROFILE_REQUESTS_H
#define RBL_PROFILE_REQUESTS_H

#include "profile/profile.h"

/* For rbl_profile_finish, while times are UTC: joins `request_parts` into `requests`, and labels all that belongs to a
 * request with its final name. `heads` leads from each process to the first segment of its series. Of a process that
 * is about one request, only that request's spans and raises stay. False when memory runs out. */
bool rbl_profile_join_requests(rbl_profile *profile, const rbl_ids *heads);

/* Takes out each request whose entry in `kept`, by index + 1, is 0. What belonged to it then belongs to none. `kept`
 * is overwritten. */
void rbl_profile_keep_requests(rbl_profile *profile, uint32_t *kept);

#endif
