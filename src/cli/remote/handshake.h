/* Our side of lib/rblens/handshake.rb: a Ruby knocks, and waits until the sampler has caught up with it. */
#ifndef RBL_CLI_REMOTE_HANDSHAKE_H
#define RBL_CLI_REMOTE_HANDSHAKE_H

#include "cli/session_directory.h"
#include "remote/remote_sampler.h"

typedef struct {
    const rbl_session *session;
    int fd;          /* -1 when there is no door */
    uint64_t ticket; /* for those that wait, or 0 */
    rbl_ids waiting;
} rbl_door;

/* `session` may be NULL. Without a door no Ruby waits, which is no failure. */
rbl_door rbl_door_open(const rbl_session *session);

/* To be polled; -1 while there is no need. */
static inline int rbl_door_fd(const rbl_door *door) {
    return door->ticket ? -1 : door->fd;
}

/* Call when that is readable, and after each rbl_attach_take. */
void rbl_door_serve(rbl_door *door, rbl_attach *attach, const rbl_attach_news *news);

void rbl_door_close(rbl_door *door);

#endif
