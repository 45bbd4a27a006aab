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
} rbl_handshake;

/* `session` may be NULL. Without a door no Ruby waits, which is no failure. */
rbl_handshake rbl_handshake_open(const rbl_session *session);

/* To be polled; -1 while there is no need. */
static inline int rbl_handshake_fd(const rbl_handshake *handshake) {
    return handshake->ticket ? -1 : handshake->fd;
}

/* Call when that is readable, and after each rbl_remote_sampler_take. */
void rbl_handshake_serve(rbl_handshake *handshake, rbl_remote_sampler *remote, const rbl_remote_notices *notices);

void rbl_handshake_close(rbl_handshake *handshake);

#endif
