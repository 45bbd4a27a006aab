#include "elf/proc_maps.h"

#include "base/file_io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_MAPS = 64 << 20 };

bool rbl_maps_read(int directory, rbl_buf *text) {
    int fd = openat(directory, "maps", O_RDONLY | O_CLOEXEC);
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
