#include "cli/sudo_caller.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool id_in(const char *variable, unsigned long *id) {
    const char *text = getenv(variable);
    char *end = NULL;
    *id = text ? strtoul(text, &end, 10) : 0;
    return text && end != text && !*end && *id < UINT32_MAX;
}

rbl_owner rbl_sudo_caller(void) {
    unsigned long user = 0;
    unsigned long group = 0;
    if (geteuid() != 0 || !id_in("SUDO_UID", &user) || user == 0) return (rbl_owner){0};
    if (!id_in("SUDO_GID", &group)) {
        const struct passwd *account = getpwuid((uid_t)user);
        group = account ? account->pw_gid : user;
    }
    return (rbl_owner){true, (uid_t)user, (gid_t)group};
}

/* Follows no symbolic or hard link, which might lead to a file that must stay root's. */
void rbl_sudo_give(const char *path, rbl_owner owner) {
    int fd = owner.known ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0) return;
    struct stat file;
    bool plain = fstat(fd, &file) == 0 && (S_ISDIR(file.st_mode) || (S_ISREG(file.st_mode) && file.st_nlink == 1));
    /* Some file systems have no owners. */
    if (plain && file.st_uid == 0) (void)!fchown(fd, owner.user, owner.group);
    close(fd);
}

bool rbl_sudo_drop(void) {
    rbl_owner caller = rbl_sudo_caller();
    if (!caller.known) return true;
    const struct passwd *account = getpwuid(caller.user);
    if (account && (setenv("HOME", account->pw_dir, 1) != 0 || setenv("USER", account->pw_name, 1) != 0 ||
                    setenv("LOGNAME", account->pw_name, 1) != 0)) {
        return false;
    }
    int grouped = account ? initgroups(account->pw_name, caller.group) : setgroups(1, &caller.group);
    return grouped == 0 && setgid(caller.group) == 0 && setuid(caller.user) == 0;
}
