#include "elf/proc_maps.h"

#include "base/file_io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_MAPS = 64 << 20 };

bool rbl_maps_read(int directory, rbl_buf *text) {
    int fd = openat(directory, directory == RBL_OWN_MAPS ? "/proc/self/maps" : "maps", O_RDONLY | O_CLOEXEC);
    bool read = fd >= 0 && rbl_file_read(fd, text, MAX_MAPS) == 0 && text->len > 0;
    if (fd >= 0) close(fd);
    rbl_buf_put(text, "", 1);
    return read && !text->failed;
}

static char *skip_field(char *at) {
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* A line is: start-end permissions offset device inode path. */
bool rbl_maps_next(char **text, rbl_maps_line *out) {
    char *line = *text;
    char *end = strchr(line, '\n');
    if (!end) return false;
    *end = '\0';
    *text = end + 1;
    char *permissions = skip_field(line);
    char *offset = skip_field(permissions);
    bool whole = offset - permissions > 3;
    char *dash = NULL;
    out->start = strtoull(line, &dash, 16);
    out->end = *dash ? strtoull(dash + 1, NULL, 16) : out->start;
    out->offset = strtoull(offset, NULL, 16);
    out->writable = whole && permissions[1] == 'w';
    out->executable = whole && permissions[2] == 'x';
    out->path = skip_field(skip_field(skip_field(offset)));
    return true;
}

static bool is_anonymous(const char *path) {
    return !*path || strncmp(path, "[anon:", strlen("[anon:")) == 0;
}

/* A JIT reserves its whole range at once, and uses it from the start. Its pages are executable, not yet in use, or a
 * few of them writable for a moment. A larger writable mapping is a neighbour's data. */
bool rbl_maps_find_jit(char *text, uint64_t *start, uint64_t *end) {
    enum { MEGABYTE = 1 << 20 };
    rbl_maps_line run = {0};
    uint64_t data_end = 0;
    bool follows_data = false;
    *start = *end = 0;
    for (rbl_maps_line line; rbl_maps_next(&text, &line);) {
        if (!is_anonymous(line.path)) continue;
        if (line.writable && line.end - line.start > RBL_JIT_WINDOW) {
            data_end = line.end;
            continue;
        }
        if (line.start != run.end || (!run.executable && !run.writable)) run = (rbl_maps_line){.start = line.start};
        run.end = line.end;
        run.writable = line.writable;
        run.executable |= line.executable && !line.writable;
        if (!run.executable || line.writable || run.end - run.start <= *end - *start) continue;
        *start = run.start;
        *end = run.end;
        follows_data = run.start == data_end;
    }
    /* Its first pages merge with data below them while they are writable. Its size is whole megabytes. */
    uint64_t missing = (*start - *end) % MEGABYTE;
    if (missing <= RBL_JIT_WINDOW && follows_data) *start -= missing;
    return *end != 0;
}
