#include "base/file.h"

#include <errno.h>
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
