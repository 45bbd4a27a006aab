#include "elf/debug_files.h"
#include "base/container_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#ifdef RBL_LIBDW
#define DEBUG_DIRECTORY "/usr/lib/debug"

enum { MAX_BUILD_ID = 64, CRC_CHUNK = 1 << 14, MAX_CRC_CHUNKS = 1 << 17 };

typedef struct {
    const rbl_libdw *lib;
    const char *root;
} debug_search;

/* What matches a debug file to its ELF file: the build id, or without one the checksum. */
typedef struct {
    const void *build_id;
    ssize_t build_id_len;
    GElf_Word crc;
} identity;

typedef struct {
    char path[PATH_MAX]; /* within the root */
    int fd;
    Elf *elf;
} debug_file;

/* The file is read and not mapped, since a file that shrinks under a mapping raises SIGBUS. */
Elf *rbl_elf_begin(const rbl_libdw *lib, int fd) {
    struct stat info;
    Elf *elf = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? lib->elf_begin(fd, ELF_C_READ, NULL) : NULL;
    const char *ident = elf ? lib->elf_getident(elf, NULL) : NULL;
    if (ident && ident[EI_CLASS] == ELFCLASS64 && ident[EI_DATA] == ELFDATA2LSB) return elf;
    lib->elf_end(elf);
    return NULL;
}

static bool has_crc(int fd, GElf_Word wanted) {
    unsigned char chunk[CRC_CHUNK];
    uLong crc = 0;
    off_t offset = 0;
    for (int count = 0; count < MAX_CRC_CHUNKS; count++) {
        ssize_t len = pread(fd, chunk, sizeof chunk, offset);
        if (len <= 0) return len == 0 && crc == wanted;
        crc = crc32(crc, chunk, (uInt)len);
        offset += len;
    }
    return false;
}

static bool belongs(const rbl_libdw *lib, const debug_file *file, const identity *wanted) {
    if (wanted->build_id_len <= 0) return has_crc(file->fd, wanted->crc);
    const void *id = NULL;
    return lib->dwelf_elf_gnu_build_id(file->elf, &id) == wanted->build_id_len &&
           memcmp(id, wanted->build_id, (size_t)wanted->build_id_len) == 0;
}

static void close_file(const rbl_libdw *lib, rbl_debug_file file) {
    lib->elf_end(file.elf);
    close(file.fd);
}

RBL_PRINTF(4)
static bool open_file(const debug_search *state, const identity *wanted, debug_file *file, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(file->path, sizeof file->path, format, arguments);
    va_end(arguments);
    file->fd = len > 0 && len < (int)sizeof file->path ? rbl_open_within(state->root, file->path) : -1;
    if (file->fd < 0) return false;
    file->elf = rbl_elf_begin(state->lib, file->fd);
    if (file->elf && belongs(state->lib, file, wanted)) return true;
    close_file(state->lib, (rbl_debug_file){file->fd, file->elf});
    return false;
}

static bool open_by_build_id(const debug_search *state, const identity *wanted, debug_file *file) {
    if (wanted->build_id_len < 2 || wanted->build_id_len > MAX_BUILD_ID) return false;
    const unsigned char *id = wanted->build_id;
    char hex[2 * MAX_BUILD_ID + 1];
    for (ssize_t i = 0; i < wanted->build_id_len; i++) (void)snprintf(hex + 2 * i, 3, "%02x", id[i]);
    return open_file(state, wanted, file, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex, hex + 2);
}

/* The length of the path's directory, with its last slash. */
static int directory_len(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* dwz moves the types that a package's files have in common to one more file. We open it, since libdw would look
 * outside the root. */
static bool open_shared(const debug_search *state, const char *path, rbl_debug *out) {
    const rbl_libdw *lib = state->lib;
    const char *name = NULL;
    identity wanted = {0};
    wanted.build_id_len = lib->dwelf_dwarf_gnu_debugaltlink(out->dwarf, &name, &wanted.build_id);
    if (wanted.build_id_len <= 0) return wanted.build_id_len == 0;

    debug_file file;
    if (!open_by_build_id(state, &wanted, &file) &&
        !open_file(state, &wanted, &file, "%.*s%s", *name == '/' ? 0 : directory_len(path), path, name)) {
        return false;
    }
    out->shared_file = (rbl_debug_file){file.fd, file.elf};
    out->shared = lib->dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
    lib->dwarf_setalt(out->dwarf, out->shared);
    return out->shared != NULL;
}

static bool open_separate(const debug_search *state, Elf *elf, const char *path, debug_file *file) {
    static const struct {
        const char *before, *after; /* the directory of the ELF file */
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_DIRECTORY "/", ""}};
    identity wanted = {0};
    wanted.build_id_len = state->lib->dwelf_elf_gnu_build_id(elf, &wanted.build_id);
    if (open_by_build_id(state, &wanted, file)) return true;

    /* A debuglink may have the ELF file's own name, and then the file's own directory is skipped. */
    const char *link = state->lib->dwelf_elf_gnu_debuglink(elf, &wanted.crc);
    if (!link || strchr(link, '/')) return false;
    for (size_t i = strcmp(link, path + directory_len(path)) == 0; i < RBL_COUNT(places); i++) {
        if (open_file(state, &wanted, file, "%s%.*s%s%s", places[i].before, directory_len(path), path, places[i].after,
                      link)) {
            return true;
        }
    }
    return false;
}

bool rbl_debug_open(const rbl_libdw *lib, Elf *elf, const char *path, const char *root, rbl_debug_part part,
                    rbl_debug *out) {
    bool separate = part != RBL_DEBUG_OWN;
    const debug_search state = {lib, root};
    debug_file file;
    *out = (rbl_debug){0};
    if (separate && !open_separate(&state, elf, path, &file)) return false;
    if (separate) out->separate = (rbl_debug_file){file.fd, file.elf};
    if (part == RBL_DEBUG_SEPARATE_SYMBOLS) return true;
    out->dwarf = lib->dwarf_begin_elf(separate ? file.elf : elf, DWARF_C_READ, NULL);
    if (out->dwarf && !open_shared(&state, separate ? file.path : path, out)) {
        lib->dwarf_end(out->dwarf);
        out->dwarf = NULL;
    }
    if (!separate && !out->dwarf) rbl_debug_close(lib, out);
    return separate || out->dwarf;
}

void rbl_debug_close(const rbl_libdw *lib, rbl_debug *debug) {
    if (debug->shared) lib->dwarf_setalt(debug->dwarf, NULL);
    lib->dwarf_end(debug->shared);
    lib->dwarf_end(debug->dwarf);
    if (debug->shared_file.elf) close_file(lib, debug->shared_file);
    if (debug->separate.elf) close_file(lib, debug->separate);
    *debug = (rbl_debug){0};
}
#endif
