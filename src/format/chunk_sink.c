#include "format/chunk_sink.h"

#include "base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The lowest free descriptor is reused first, so if the program closes ours, a high number is the least likely to be
 * reused. From 64 up the kernel must grow its table, which takes milliseconds. */
enum { HIGH_DESCRIPTOR = 60 };

#define OUR_FLAGS (O_RDWR | O_APPEND | O_NONBLOCK)

struct rbl_sink {
    char *path;
    int fd;
    struct stat identity;
    rbl_deflater *deflater;
    rbl_buf pending; /* whole chunks; for a sink in memory, the recording */
    int failure;     /* the errno value of the last write */
    bool dropped;
};

/* A FIFO would block the program, so it is refused. */
static int open_file(rbl_sink *sink, int flags) {
    int fd = open(sink->path, flags | OUR_FLAGS | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0) return errno;
    int high = fcntl(fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high >= 0) close(fd);
    fd = high >= 0 ? high : fd;
    int failure = fstat(fd, &sink->identity) != 0 ? errno : S_ISFIFO(sink->identity.st_mode) ? ESPIPE : 0;
    if (failure) close(fd);
    sink->fd = failure ? -1 : fd;
    return failure;
}

/* The program may have closed our descriptor, and may be using its number for a file of its own, or to read this one.
 */
static bool still_ours(rbl_sink *sink) {
    struct stat now;
    if (sink->fd >= 0 && fstat(sink->fd, &now) == 0 && now.st_dev == sink->identity.st_dev &&
        now.st_ino == sink->identity.st_ino && (fcntl(sink->fd, F_GETFL) & OUR_FLAGS) == OUR_FLAGS) {
        sink->identity = now;
        return true;
    }
    sink->fd = -1;
    return false;
}

static bool fits_size_limit(const rbl_sink *sink, size_t len) {
    return !S_ISREG(sink->identity.st_mode) || rbl_file_may_reach((uint64_t)sink->identity.st_size + len);
}

/* One write appends whole chunks, so those of other processes never land inside one. After a short write all are
 * sent again, and the reader skips the fragment and the repeats. */
static int send_pending(rbl_sink *sink) {
    int failure = still_ours(sink) ? 0 : open_file(sink, 0);
    if (failure) return failure;
    if (!fits_size_limit(sink, sink->pending.len)) return EFBIG;
    ssize_t written = write(sink->fd, sink->pending.items, sink->pending.len);
    if (written < 0) return errno;
    if ((size_t)written < sink->pending.len) return ENOSPC;
    sink->pending.len = 0;
    return 0;
}

rbl_status rbl_sink_open(const char *path, bool append, rbl_sink **out, rbl_error *error) {
    rbl_sink *sink = calloc(1, sizeof *sink);
    if (!sink) return rbl_fail_memory(error);
    sink->fd = -1;
    sink->path = path ? strdup(path) : NULL;
    if (!append) rbl_header_put(&sink->pending);

    int failure = (path && !sink->path) || sink->pending.failed ? ENOMEM : 0;
    if (path && !failure) failure = open_file(sink, append ? 0 : O_CREAT | O_TRUNC);
    if (path && !failure && !append) sink->failure = send_pending(sink);
    if (failure) {
        rbl_sink_free(sink);
        return failure == ENOMEM ? rbl_fail_memory(error) : rbl_fail_io(error, "write", path, failure);
    }
    *out = sink;
    return RBL_OK;
}

bool rbl_sink_put(rbl_sink *sink, const rbl_chunk *chunk, rbl_text body) {
    if (!sink->deflater) sink->deflater = rbl_deflater_new();
    if (sink->path && sink->pending.len >= RBL_SINK_BACKLOG) sink->failure = send_pending(sink);
    bool room = !sink->path || sink->pending.len < RBL_SINK_BACKLOG;
    bool kept = room && sink->deflater && rbl_chunk_put(sink->deflater, &sink->pending, chunk, body);
    sink->dropped |= !kept;
    if (sink->path && room && sink->pending.len > 0) sink->failure = send_pending(sink);
    return kept;
}

rbl_status rbl_sink_status(const rbl_sink *sink, rbl_error *error) {
    if (sink->failure) return rbl_fail_io(error, "write", sink->path, sink->failure);
    if (!sink->dropped) return RBL_OK;
    return rbl_fail(error, RBL_IO, "part of the recording was dropped for want of disk space or memory. Free some.");
}

void rbl_sink_contents(rbl_sink *sink, rbl_buf *out) {
    if (sink->path && (still_ours(sink) || open_file(sink, 0) == 0) && S_ISREG(sink->identity.st_mode)) {
        if (lseek(sink->fd, 0, SEEK_SET) == 0) (void)rbl_file_read(sink->fd, out, (size_t)sink->identity.st_size);
    }
    rbl_buf_put(out, sink->pending.items, sink->pending.len);
}

void rbl_sink_take(rbl_sink *sink, rbl_buf *out) {
    if (sink->pending.len) rbl_buf_put(out, sink->pending.items, sink->pending.len);
    sink->pending.len = 0;
}

void rbl_sink_disown(rbl_sink *sink) {
    if (still_ours(sink)) close(sink->fd);
    sink->fd = -1;
}

void rbl_sink_free(rbl_sink *sink) {
    if (!sink) return;
    rbl_sink_disown(sink);
    rbl_deflater_free(sink->deflater);
    rbl_buf_free(&sink->pending);
    free(sink->path);
    free(sink);
}
