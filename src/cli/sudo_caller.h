/* Under sudo, root's rights are only for reading other processes: files and commands belong to the calling user.
 * Without sudo none of this does anything. */
#ifndef RBL_CLI_SUDO_CALLER_H
#define RBL_CLI_SUDO_CALLER_H

#include "base/common.h"

#include <sys/types.h>

typedef struct {
    bool known;
    uid_t user;
    gid_t group;
} rbl_owner;

rbl_owner rbl_sudo_caller(void);

/* Makes `owner` the owner of a file or a directory that we made. */
void rbl_sudo_give(const char *path, rbl_owner owner);

/* Permanently drops privileges to the calling user. False, with errno set, on failure. */
bool rbl_sudo_drop(void);

#endif
