#include "cli/remote/handshake.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WAITER_PREFIX "waiting-"

/* Anyone may write to the FIFO, since under sudo the Ruby runs as another user. Only the directory's owner can reach
 * the FIFO. */
rbl_handshake rbl_handshake_open(const rbl_session *session) {
    rbl_handshake handshake = {.session = session, .fd = -1};
    if (!session) return handshake;
    mode_t mask = umask(0);
    bool made = mkfifoat(session->fd, "handshake", S_IRUSR | S_IWUSR | S_IWGRP | S_IWOTH) == 0;
    umask(mask);
    struct stat entry;
    handshake.fd = made ? openat(session->fd, "handshake", O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW) : -1;
    if (handshake.fd >= 0 && (fstat(handshake.fd, &entry) != 0 || !S_ISFIFO(entry.st_mode)))
        handshake.fd = (close(handshake.fd), -1);
    return handshake;
}

static void list_waiters(rbl_handshake *handshake) {
    DIR *directory = rbl_session_list(handshake->session);
    if (!directory) return;
    for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, WAITER_PREFIX, strlen(WAITER_PREFIX)) != 0) continue;
        (void)RBL_VEC_PUSH(&handshake->waiting, (uint32_t)strtoul(entry->d_name + strlen(WAITER_PREFIX), NULL, 10));
    }
    closedir(directory);
}

static void release_waiters(rbl_handshake *handshake) {
    char name[32];
    for (size_t i = 0; i < handshake->waiting.len; i++) {
        (void)snprintf(name, sizeof name, WAITER_PREFIX "%lu", (unsigned long)handshake->waiting.items[i]);
        (void)unlinkat(handshake->session->fd, name, 0);
    }
    handshake->waiting.len = 0;
    handshake->ticket = 0;
}

void rbl_handshake_serve(rbl_handshake *handshake, rbl_remote_sampler *remote, const rbl_remote_notices *notices) {
    char wakeups[256];
    if (handshake->ticket && notices->polls_served >= handshake->ticket) release_waiters(handshake);
    if (handshake->fd < 0 || handshake->ticket || notices->ended || read(handshake->fd, wakeups, sizeof wakeups) <= 0)
        return;
    list_waiters(handshake);
    handshake->ticket = rbl_remote_sampler_poll_now(remote);
}

void rbl_handshake_close(rbl_handshake *handshake) {
    if (handshake->fd < 0) return;
    close(handshake->fd);
    handshake->fd = -1;
    list_waiters(handshake);
    release_waiters(handshake);
    RBL_VEC_FREE(&handshake->waiting);
}
