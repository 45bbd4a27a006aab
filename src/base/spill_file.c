#include "base/spill_file.h"

#include "base/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define IN_FILE (UINT64_C(1) << 63)

static bool make_file(rbl_spill_file *file) {
    const char *directory = getenv("TMPDIR");
    char path[PATH_MAX];
    int len = snprintf(path, sizeof path, "%s/rblens-XXXXXX", directory && *directory ? directory : "/tmp");
    file->fd = (size_t)len < sizeof path ? mkstemp(path) : -1;
    if (file->fd < 0) return false;
    unlink(path);
    (void)fcntl(file->fd, F_SETFD, FD_CLOEXEC);
    return file->has_file = true;
}

bool rbl_spill_file_append(rbl_spill_file *file, rbl_text bytes, uint64_t *offset) {
    if (file->bytes.len + bytes.len > file->memory && !file->unwritable) {
        file->unwritable = !rbl_file_may_reach(file->written + bytes.len) || !(file->has_file || make_file(file)) ||
                           rbl_file_write(file->fd, bytes.bytes, bytes.len);
        *offset = IN_FILE | file->written;
        file->written += bytes.len;
        if (!file->unwritable) return true;
    }
    *offset = file->bytes.len;
    rbl_buf_put(&file->bytes, bytes.bytes, bytes.len);
    return !file->bytes.failed;
}

const uint8_t *rbl_spill_file_in_memory(const rbl_spill_file *file, uint64_t offset) {
    return offset & IN_FILE ? NULL : file->bytes.items + offset;
}

bool rbl_spill_file_read(const rbl_spill_file *file, uint64_t offset, void *bytes, size_t len) {
    for (size_t done = 0; done < len;) {
        ssize_t got = pread(file->fd, (char *)bytes + done, len - done, (off_t)((offset & ~IN_FILE) + done));
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

void rbl_spill_file_free(rbl_spill_file *file) {
    if (file->has_file) close(file->fd);
    rbl_buf_free(&file->bytes);
    *file = (rbl_spill_file){0};
}
