#include "base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_SIZE = 1 << 16 };

int rbl_file_write(int fd, const void *bytes, size_t len) {
    const char *at = bytes;
    while (len > 0) {
        ssize_t written = write(fd, at, len);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return written < 0 ? errno : EIO;
        at += written;
        len -= (size_t)written;
    }
    return 0;
}

bool rbl_file_may_reach(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || size <= limit.rlim_cur;
}

int rbl_file_read(int fd, rbl_buf *buf, size_t limit) {
    while (buf->len < limit) {
        size_t wanted = limit - buf->len < READ_SIZE ? limit - buf->len : READ_SIZE;
        uint8_t *room = rbl_buf_room(buf, wanted);
        if (!room) return ENOMEM;
        ssize_t got = read(fd, room, wanted);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) return got < 0 ? errno : 0;
        buf->len += (size_t)got;
    }
    return 0;
}

/* No program opens a file read-only with O_APPEND, so these flags distinguish our descriptor from a reuse of its
 * number. */
#define OUR_FLAGS (O_RDONLY | O_APPEND | O_NONBLOCK)

static bool is_ours(int fd) {
    return (fcntl(fd, F_GETFL) & (O_ACCMODE | OUR_FLAGS)) == OUR_FLAGS;
}

static int read_from_start(int fd, size_t limit, rbl_buf *buf) {
    for (ssize_t got = 1; got != 0;) {
        uint8_t *room = rbl_buf_room(buf, READ_SIZE);
        if (!room) return ENOMEM;
        got = pread(fd, room, READ_SIZE, (off_t)buf->len);
        if (got < 0 && errno != EINTR) return errno;
        if (got > 0) buf->len += (size_t)got;
        buf->items[buf->len] = '\0';
        if (buf->len > limit) return EFBIG;
    }
    return 0;
}

int rbl_file_load(const char *path, size_t limit, rbl_buf *buf) {
    struct stat about;
    buf->len = 0;
    if (stat(path, &about) != 0) return errno;
    if (!S_ISREG(about.st_mode)) return S_ISDIR(about.st_mode) ? EISDIR : EINVAL;
    if ((uint64_t)about.st_size > limit) return EFBIG;
    int fd = open(path, OUR_FLAGS | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) return errno;
    int failure = read_from_start(fd, limit, buf);
    if (!is_ours(fd)) return EBADF;
    close(fd);
    return failure;
}
