#include "base/output_stream.h"

#include "base/cancellation.h"
#include "base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* On long runs of numbers zlib's default level takes several times as long, to save a few percent. */
enum { GZIP_LEVEL = 4 };

enum { BUFFER_SIZE = 1 << 16, GZIP_WINDOW = 15 + 16, GZIP_MEMORY = 8, TEMP_SUFFIX_MAX = 64, POLL_MS = 20 };

struct rbl_out {
    int fd;
    rbl_buf *memory;
    char *path;      /* NULL for stdout and memory */
    char *temp_path; /* the file being written, when it will be renamed to `path` */
    rbl_buf held;    /* the whole output, if no temporary file can be made: cancelling keeps the old file */
    int failure;     /* an errno value */
    bool gzip;
    z_stream zlib;
    size_t len;
    uint8_t buffer[BUFFER_SIZE];
    uint8_t packed[BUFFER_SIZE];
};

/* Opens a temporary file beside the output, or returns -1. Links, devices and pipes are written in place, as is a file
 * in a directory that we may not add to. */
static int open_temp_file(rbl_out *out) {
    struct stat old;
    bool exists = lstat(out->path, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || access(out->path, W_OK) != 0)) return -1;
    size_t size = strlen(out->path) + TEMP_SUFFIX_MAX;
    char *temp_path = malloc(size);
    if (!temp_path) return -1;
    (void)snprintf(temp_path, size, "%s.%ld-%p" RBL_TEMP_ENDING, out->path, (long)getpid(), (void *)out);
    rbl_cancel_set_temp_file(temp_path);
    int fd = open(temp_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);
    if (fd < 0) {
        free(temp_path);
        return -1;
    }
    out->temp_path = temp_path;
    return fd;
}

static bool has_type(const char *path, mode_t type) {
    struct stat about;
    return stat(path, &about) == 0 && (about.st_mode & S_IFMT) == type;
}

static int open_in_place(const char *path) {
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY | (rbl_cancellable() ? O_NONBLOCK : 0);
    for (;;) {
        int fd = open(path, flags, 0666);
        if (fd >= 0 || errno != ENXIO || rbl_cancelled() || !has_type(path, S_IFIFO)) return fd;
        (void)poll(NULL, 0, POLL_MS); /* until it has a reader */
    }
}

/* Returns false, with errno set, on failure. */
static bool open_path(rbl_out *out) {
    out->fd = open_temp_file(out);
    if (out->fd >= 0) return true;
    if (rbl_cancellable() && (has_type(out->path, S_IFREG) || access(out->path, F_OK) != 0)) {
        out->memory = &out->held;
        return true;
    }
    out->fd = open_in_place(out->path);
    return out->fd >= 0;
}

rbl_status rbl_out_open(const char *path, rbl_out **out, rbl_error *error) {
    rbl_out *stream = calloc(1, sizeof *stream);
    if (!stream) return rbl_fail_memory(error);
    stream->fd = STDOUT_FILENO;
    if (strcmp(path, "-") != 0) {
        stream->path = strdup(path);
        if (!stream->path || !open_path(stream)) {
            int code = errno;
            rbl_out_abandon(stream);
            return rbl_fail_io(error, "write", path, code);
        }
    }
    *out = stream;
    return RBL_OK;
}

rbl_out *rbl_out_memory(rbl_buf *target) {
    rbl_out *out = calloc(1, sizeof *out);
    if (!out) return NULL;
    out->fd = -1;
    out->memory = target;
    return out;
}

void rbl_out_gzip(rbl_out *out) {
    out->gzip = deflateInit2(&out->zlib, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY, Z_DEFAULT_STRATEGY) == Z_OK;
    if (!out->gzip) out->failure = ENOMEM;
}

static int write_until_cancelled(int fd, const uint8_t *bytes, size_t len) {
    while (len > 0) {
        if (rbl_cancelled()) return ECANCELED;
        ssize_t written = write(fd, bytes, len);
        if (written == 0) return EIO;
        if (written < 0 && errno != EAGAIN && errno != EINTR) return errno;
        if (written < 0) {
            (void)poll(&(struct pollfd){fd, POLLOUT, 0}, 1, POLL_MS);
            continue;
        }
        bytes += written;
        len -= (size_t)written;
    }
    return 0;
}

static void deliver(rbl_out *out, const uint8_t *bytes, size_t len) {
    if (out->failure) return;
    if (!out->memory) {
        out->failure = write_until_cancelled(out->fd, bytes, len);
        return;
    }
    rbl_buf_put(out->memory, bytes, len);
    if (out->memory->failed) out->failure = ENOMEM;
}

static void flush(rbl_out *out, bool last) {
    if (!out->failure && rbl_cancelled()) out->failure = ECANCELED;
    if (out->gzip && !out->failure) {
        out->zlib.next_in = out->buffer;
        out->zlib.avail_in = (uInt)out->len;
        do {
            out->zlib.next_out = out->packed;
            out->zlib.avail_out = sizeof out->packed;
            deflate(&out->zlib, last ? Z_FINISH : Z_NO_FLUSH);
            deliver(out, out->packed, sizeof out->packed - out->zlib.avail_out);
        } while (out->zlib.avail_out == 0);
    } else {
        deliver(out, out->buffer, out->len);
    }
    out->len = 0;
}

void rbl_out_flush(rbl_out *out) {
    flush(out, false);
}

void rbl_out_put(rbl_out *out, const void *bytes, size_t len) {
    const uint8_t *at = bytes;
    while (len > 0) {
        if (out->len == BUFFER_SIZE) flush(out, false);
        size_t part = len < BUFFER_SIZE - out->len ? len : BUFFER_SIZE - out->len;
        memcpy(out->buffer + out->len, at, part);
        out->len += part;
        at += part;
        len -= part;
    }
}

void rbl_out_puts(rbl_out *out, const char *string) {
    rbl_out_put(out, string, strlen(string));
}

void rbl_out_char(rbl_out *out, char letter) {
    if (out->len == BUFFER_SIZE) flush(out, false);
    out->buffer[out->len++] = (uint8_t)letter;
}

void rbl_out_int(rbl_out *out, int64_t value) {
    rbl_out_decimal(out, value, 0);
}

void rbl_out_decimal(rbl_out *out, int64_t value, int digits) {
    char text[48];
    char *end = text + sizeof text;
    char *at = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    for (digits = (int)rbl_clamp(digits, 0, 18); digits > 0; digits--, rest /= 10) {
        if (at != end || rest % 10 != 0) *--at = (char)('0' + rest % 10);
    }
    if (at != end) *--at = '.';
    do {
        *--at = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (value < 0) *--at = '-';
    rbl_out_put(out, at, (size_t)(end - at));
}

void rbl_out_printf(rbl_out *out, const char *format, ...) {
    char small[256];
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(small, sizeof small, format, arguments);
    va_end(arguments);
    if (len >= 0 && (size_t)len < sizeof small) {
        rbl_out_put(out, small, (size_t)len);
        return;
    }
    char *large = len < 0 ? NULL : malloc((size_t)len + 1);
    if (!large) {
        out->failure = ENOMEM;
        return;
    }
    va_start(arguments, format);
    (void)vsnprintf(large, (size_t)len + 1, format, arguments);
    va_end(arguments);
    rbl_out_put(out, large, (size_t)len);
    free(large);
}

/* Writes the output that was held in memory. Once the old file is truncated, cancelling no longer stops this. */
static int write_held(rbl_out *out) {
    out->fd = open_in_place(out->path);
    return out->fd < 0 ? errno : rbl_file_write(out->fd, out->held.items, out->held.len);
}

rbl_status rbl_out_close(rbl_out *out, rbl_error *error) {
    flush(out, true);
    if (out->memory == &out->held && !out->failure) out->failure = write_held(out);
    if (out->path && out->fd >= 0) {
        if (close(out->fd) != 0 && !out->failure) out->failure = errno;
        out->fd = -1;
    }
    if (out->temp_path && !out->failure && rename(out->temp_path, out->path) != 0) out->failure = errno;

    rbl_status status = RBL_OK;
    if (out->failure == ENOMEM) {
        status = rbl_fail_memory(error);
    } else if (out->failure) {
        status = rbl_fail_io(error, "write", out->path ? out->path : "the output", out->failure);
    }
    rbl_out_abandon(out);
    return status;
}

void rbl_out_abandon(rbl_out *out) {
    if (out->gzip) deflateEnd(&out->zlib);
    if (out->path && out->fd >= 0) close(out->fd);
    if (out->temp_path) unlink(out->temp_path);
    rbl_buf_free(&out->held);
    free(out->temp_path);
    free(out->path);
    free(out);
}

bool rbl_gzip(rbl_text plain, rbl_buf *packed) {
    rbl_out *out = rbl_out_memory(packed);
    if (!out) return false;
    rbl_out_gzip(out);
    rbl_out_put(out, plain.bytes, plain.len);
    return rbl_out_close(out, NULL) == RBL_OK;
}

rbl_status rbl_out_finish(rbl_out *out, bool written, rbl_error *error) {
    if (written) return rbl_out_close(out, error);
    rbl_out_abandon(out);
    return rbl_fail_memory(error);
}
