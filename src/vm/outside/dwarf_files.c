#include "vm/outside/dwarf_files.h"

#ifdef RBL_LIBDW
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#if __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#endif

#define DEBUG_DIRECTORY "/usr/lib/debug"

enum { MAX_BUILD_ID = 64, CRC_CHUNK = 1 << 14, MAX_CRC_CHUNKS = 1 << 17 };

typedef struct {
    const rbl_libdw *lib;
    const char *root;
    rbl_dwarf_visitor *visit;
    void *context;
} search;

/* What tells that a debug file belongs: the build id, or without one the checksum. */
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

/* A container's links must not lead out of it. Before Linux 5.6 that cannot be asked for. */
static int open_within(const char *root, const char *path) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    if (!*root) return open(path, flags);
    int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return -1;
    int fd = -1;
    errno = ENOSYS;
#if defined(SYS_openat2) && defined(RESOLVE_IN_ROOT)
    struct open_how how = {.flags = (uint64_t)flags, .resolve = RESOLVE_IN_ROOT};
    fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
#endif
    if (fd < 0 && (errno == ENOSYS || errno == EPERM)) fd = openat(directory, path + strspn(path, "/"), flags);
    close(directory);
    return fd;
}

/* Not mapped, since a file that shrinks under a mapping ends the process. */
static Elf *begin_elf(const rbl_libdw *lib, int fd) {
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

static void close_file(const rbl_libdw *lib, debug_file *file) {
    lib->elf_end(file->elf);
    close(file->fd);
}

RBL_PRINTF(4)
static bool open_file(const search *it, const identity *wanted, debug_file *file, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(file->path, sizeof file->path, format, arguments);
    va_end(arguments);
    file->fd = len > 0 && len < (int)sizeof file->path ? open_within(it->root, file->path) : -1;
    if (file->fd < 0) return false;
    file->elf = begin_elf(it->lib, file->fd);
    if (file->elf && belongs(it->lib, file, wanted)) return true;
    close_file(it->lib, file);
    return false;
}

static bool open_by_build_id(const search *it, const identity *wanted, debug_file *file) {
    if (wanted->build_id_len < 2 || wanted->build_id_len > MAX_BUILD_ID) return false;
    const unsigned char *id = wanted->build_id;
    char hex[2 * MAX_BUILD_ID + 1];
    for (ssize_t i = 0; i < wanted->build_id_len; i++) (void)snprintf(hex + 2 * i, 3, "%02x", id[i]);
    return open_file(it, wanted, file, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex, hex + 2);
}

/* With its last slash. */
static int directory_len(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* dwz moves the types that a package's files have in common to one more file. We open it, since libdw would look
 * outside the root. */
static bool visit_with_shared(const search *it, Dwarf *dwarf, const char *path) {
    const rbl_libdw *lib = it->lib;
    const char *name = NULL;
    identity wanted = {0};
    wanted.build_id_len = lib->dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &wanted.build_id);
    if (wanted.build_id_len <= 0) return wanted.build_id_len == 0 && it->visit(it->context, dwarf, NULL);

    debug_file file;
    if (!open_by_build_id(it, &wanted, &file) &&
        !open_file(it, &wanted, &file, "%.*s%s", *name == '/' ? 0 : directory_len(path), path, name)) {
        return false;
    }
    Dwarf *shared = lib->dwarf_begin_elf(file.elf, DWARF_C_READ, NULL);
    lib->dwarf_setalt(dwarf, shared);
    bool done = shared && it->visit(it->context, dwarf, shared);
    lib->dwarf_setalt(dwarf, NULL);
    lib->dwarf_end(shared);
    close_file(lib, &file);
    return done;
}

static bool visit_elf(const search *it, Elf *elf, const char *path) {
    Dwarf *dwarf = it->lib->dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    bool done = dwarf && visit_with_shared(it, dwarf, path);
    it->lib->dwarf_end(dwarf);
    return done;
}

static bool visit_and_close(const search *it, debug_file *file) {
    bool done = visit_elf(it, file->elf, file->path);
    close_file(it->lib, file);
    return done;
}

static void visit_separate(const search *it, Elf *elf, const char *path) {
    static const struct {
        const char *before, *after; /* the directory of the ELF file */
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_DIRECTORY "/", ""}};
    debug_file file;
    identity wanted = {0};
    wanted.build_id_len = it->lib->dwelf_elf_gnu_build_id(elf, &wanted.build_id);
    if (open_by_build_id(it, &wanted, &file) && visit_and_close(it, &file)) return;

    const char *link = it->lib->dwelf_elf_gnu_debuglink(elf, &wanted.crc);
    if (!link || strchr(link, '/')) return;
    for (size_t i = 0; i < RBL_COUNT(places); i++) {
        if (open_file(it, &wanted, &file, "%s%.*s%s%s", places[i].before, directory_len(path), path, places[i].after,
                      link) &&
            visit_and_close(it, &file)) {
            return;
        }
    }
}

bool rbl_dwarf_visit_files(const rbl_libdw *lib, int fd, const char *path, const char *root, rbl_dwarf_visitor *visit,
                           void *context) {
    const search it = {lib, root, visit, context};
    Elf *elf = begin_elf(lib, fd);
    if (!elf) return false;
    if (!visit_elf(&it, elf, path)) visit_separate(&it, elf, path);
    lib->elf_end(elf);
    return true;
}
#endif
