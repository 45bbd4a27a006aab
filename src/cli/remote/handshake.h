/* Our side of lib/rblens/handshake.rb: a Ruby writes to a FIFO, and waits until the sampler has caught up with it. */
#ifndef RBL_CLI_REMOTE_HANDSHAKE_H
#define RBL_CLI_REMOTE_HANDSHAKE_H

#include "cli/session_directory.h"
#include "remote/sampling_loop.h"

typedef struct {
    const rbl_session *session;
    int fd;          /* the FIFO, or -1 */
    uint64_t ticket; /* from rbl_remote_sampler_poll_now, for the Rubies in `waiting`; or 0 */
    rbl_ids waiting;
} rbl_handshake;

/* `session` may be NULL. Without a FIFO no Ruby waits, which is not a failure. */
rbl_handshake rbl_handshake_open(const rbl_session *session);

/* The descriptor to poll, or -1 while a request is being served. */
static inline int rbl_handshake_fd(const rbl_handshake *handshake) {
    return handshake->ticket ? -1 : handshake->fd;
}

/* Call when rbl_handshake_fd is readable, and after each rbl_remote_sampler_take. */
void rbl_handshake_serve(rbl_handshake *handshake, rbl_remote_sampler *remote, const rbl_remote_notices *notices);

void rbl_handshake_close(rbl_handshake *handshake);

#endif
