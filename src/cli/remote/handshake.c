#include "cli/remote/handshake.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KNOCK "knock-"

/* Only the directory's owner can reach it. Under sudo that is not us. */
rbl_handshake rbl_handshake_open(const rbl_session *session) {
    rbl_handshake door = {.session = session, .fd = -1};
    if (!session) return door;
    mode_t mask = umask(0);
    bool made = mkfifoat(session->fd, "door", S_IRUSR | S_IWUSR | S_IWGRP | S_IWOTH) == 0;
    umask(mask);
    struct stat entry;
    door.fd = made ? openat(session->fd, "door", O_RDWR | O_NONBLOCK | O_CLOEXEC | O_NOFOLLOW) : -1;
    if (door.fd >= 0 && (fstat(door.fd, &entry) != 0 || !S_ISFIFO(entry.st_mode))) door.fd = (close(door.fd), -1);
    return door;
}

static void list_knocks(rbl_handshake *door) {
    DIR *directory = rbl_session_list(door->session);
    if (!directory) return;
    for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, KNOCK, strlen(KNOCK)) != 0) continue;
        (void)RBL_VEC_PUSH(&door->waiting, (uint32_t)strtoul(entry->d_name + strlen(KNOCK), NULL, 10));
    }
    closedir(directory);
}

static void let_in(rbl_handshake *door) {
    char name[32];
    for (size_t i = 0; i < door->waiting.len; i++) {
        (void)snprintf(name, sizeof name, KNOCK "%lu", (unsigned long)door->waiting.items[i]);
        (void)unlinkat(door->session->fd, name, 0);
    }
    door->waiting.len = 0;
    door->ticket = 0;
}

void rbl_handshake_serve(rbl_handshake *door, rbl_remote_sampler *attach, const rbl_remote_sampler_notices *news) {
    char knocks[256];
    if (door->ticket && news->hurried >= door->ticket) let_in(door);
    if (door->fd < 0 || door->ticket || news->ended || read(door->fd, knocks, sizeof knocks) <= 0) return;
    list_knocks(door);
    door->ticket = rbl_remote_sampler_poll_now(attach);
}

void rbl_handshake_close(rbl_handshake *door) {
    if (door->fd < 0) return;
    close(door->fd);
    door->fd = -1;
    list_knocks(door);
    let_in(door);
    RBL_VEC_FREE(&door->waiting);
}
