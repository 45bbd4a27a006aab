#include "remote/core_dump.h"

#include "base/binary_search.h"
#include "base/container_file.h"
#include "base/text.h"
#include "elf/registers.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HEADERS = 1 << 20, MAX_NOTES = 256 << 20, FILE_ENTRY_SIZE = 3 * RBL_WORD };

/* Within the 64-bit kernel's elf_prstatus and elf_prpsinfo. */
enum { STATUS_TID = 32, STATUS_REGISTERS = 112, INFO_PID = 24, INFO_TITLE = 56, INFO_TITLE_SIZE = 80 };

enum { UNOPENED = -2, UNUSABLE = -1 };

/* A range of the process's memory. Its bytes are in the core, or in the file `path` if that is set. */
typedef struct {
    rbl_addr start, end;
    uint64_t offset;
    const char *path; /* within the notes */
    int fd;
    bool executable;
} extent;

typedef RBL_VEC(extent) extents;

struct rbl_core {
    const char *path, *root;
    int fd;
    bool cut;
    const char *changed; /* a file with Ruby in its name that is not what the process had */
    extents dumped, mapped;
    rbl_buf notes;
    RBL_VEC(rbl_text) threads; /* within the notes */
    pid_t pid;
    rbl_text title;
};

static bool read_at(int fd, uint64_t offset, void *out, size_t len) {
    return offset <= INT64_MAX && pread(fd, out, len, (off_t)offset) == (ssize_t)len;
}

static uint64_t number_in(rbl_text text, size_t offset, size_t size) {
    uint64_t number = 0;
    if (offset + size <= text.len) memcpy(&number, text.bytes + offset, size);
    return number;
}

/* An NT_FILE note has a count and a page size, then each file's start, end and page number, then the paths. */
static void note_files(rbl_core *core, rbl_text note) {
    uint64_t count = number_in(note, 0, RBL_WORD);
    uint64_t page = number_in(note, RBL_WORD, RBL_WORD);
    if (note.len < 2 * RBL_WORD || count > (note.len - 2 * RBL_WORD) / FILE_ENTRY_SIZE) return;
    const char *path = note.bytes + 2 * RBL_WORD + count * FILE_ENTRY_SIZE;
    for (size_t i = 0, at = 2 * RBL_WORD; i < count; i++, at += FILE_ENTRY_SIZE) {
        const char *end = memchr(path, '\0', (size_t)(note.bytes + note.len - path));
        extent file = {number_in(note, at, RBL_WORD),
                       number_in(note, at + RBL_WORD, RBL_WORD),
                       number_in(note, at + 2 * RBL_WORD, RBL_WORD) * page,
                       path,
                       UNOPENED,
                       false};
        if (!end || !RBL_VEC_PUSH(&core->mapped, file)) return;
        path = end + 1;
    }
}

static size_t aligned(uint32_t size) {
    return ((size_t)size + 3) & ~(size_t)3;
}

static void parse_notes(rbl_core *core) {
    rbl_text notes = rbl_buf_text(&core->notes);
    Elf64_Nhdr head;
    for (size_t at = 0; at + sizeof head <= notes.len; at += aligned(head.n_descsz)) {
        memcpy(&head, notes.bytes + at, sizeof head);
        at += sizeof head + aligned(head.n_namesz);
        if (at > notes.len || head.n_descsz > notes.len - at) return;
        rbl_text note = {notes.bytes + at, head.n_descsz};
        if (head.n_type == NT_FILE) note_files(core, note);
        if (head.n_type == NT_PRSTATUS) (void)RBL_VEC_PUSH(&core->threads, note);
        if (head.n_type != NT_PRPSINFO || note.len < INFO_TITLE + INFO_TITLE_SIZE) continue;
        core->pid = (pid_t)(number_in(note, INFO_PID, 4) & INT32_MAX);
        core->title = (rbl_text){note.bytes + INFO_TITLE, strnlen(note.bytes + INFO_TITLE, INFO_TITLE_SIZE)};
    }
}

static bool add_part(rbl_core *core, const Elf64_Phdr *part, uint64_t file_size) {
    uint64_t present = part->p_offset < file_size ? file_size - part->p_offset : 0;
    if (present > part->p_filesz) present = part->p_filesz;
    core->cut |= present < part->p_filesz;
    if (part->p_type == PT_NOTE && present <= MAX_NOTES - core->notes.len) {
        uint8_t *room = rbl_buf_room(&core->notes, present);
        if (room && read_at(core->fd, part->p_offset, room, present)) core->notes.len += present;
        return room != NULL;
    }
    extent memory = {part->p_vaddr, part->p_vaddr + present, part->p_offset, NULL, core->fd, part->p_flags & PF_X};
    return part->p_type != PT_LOAD || memory.end <= memory.start || RBL_VEC_PUSH(&core->dumped, memory);
}

static int by_start(const void *a, const void *b) {
    return rbl_compare(((const extent *)a)->start, ((const extent *)b)->start);
}

static rbl_status parse(rbl_core *core, rbl_error *error) {
    Elf64_Ehdr file;
    struct stat entry;
    if (fstat(core->fd, &entry) != 0 || !read_at(core->fd, 0, &file, sizeof file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_type != ET_CORE) {
        return rbl_fail(error, RBL_BAD_INPUT,
                        "%s is not the core file of a 64-bit process. If it is compressed, unpack it first; "
                        "'coredumpctl dump -o FILE' and 'gcore PID' make one.",
                        core->path);
    }
    /* Past 65,534 program headers, their count is in the first section header. */
    Elf64_Shdr first = {.sh_info = file.e_phnum};
    if (file.e_phnum == PN_XNUM) core->cut = !read_at(core->fd, file.e_shoff, &first, sizeof first);
    for (uint64_t i = 0; i < first.sh_info && i < MAX_HEADERS; i++) {
        Elf64_Phdr part;
        bool there = read_at(core->fd, file.e_phoff + i * sizeof part, &part, sizeof part);
        core->cut |= !there;
        if (!there) break;
        if (!add_part(core, &part, (uint64_t)entry.st_size)) return rbl_fail_memory(error);
    }
    parse_notes(core);
    if (core->dumped.len) qsort(core->dumped.items, core->dumped.len, sizeof(extent), by_start);
    if (core->mapped.len) qsort(core->mapped.items, core->mapped.len, sizeof(extent), by_start);
    return RBL_OK;
}

rbl_status rbl_core_open(const char *path, const char *root, rbl_core **out, rbl_error *error) {
    rbl_core *core = *out = calloc(1, sizeof *core);
    if (!core) return rbl_fail_memory(error);
    *core = (rbl_core){.path = path, .root = root, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    return core->fd < 0 ? rbl_fail_io(error, "read", path, errno) : parse(core, error);
}

void rbl_core_free(rbl_core *core) {
    if (!core) return;
    for (size_t i = 0; i < core->mapped.len; i++) {
        if (core->mapped.items[i].fd >= 0) close(core->mapped.items[i].fd);
    }
    if (core->fd >= 0) close(core->fd);
    RBL_VEC_FREE(&core->dumped);
    RBL_VEC_FREE(&core->mapped);
    RBL_VEC_FREE(&core->threads);
    rbl_buf_free(&core->notes);
    free(core);
}

static extent *extent_at(const extents *list, rbl_addr address) {
    size_t low = rbl_count_before(list->items, list->len, sizeof(extent), address);
    return low > 0 && address < list->items[low - 1].end ? &list->items[low - 1] : NULL;
}

/* A core keeps the first page of each ELF file, which has its build id. */
static bool is_same_file(const rbl_core *core, const extent *file, int fd) {
    const extent *first = file;
    while (first->offset != 0 && first > core->mapped.items && strcmp(first[-1].path, file->path) == 0) first--;
    const extent *dumped = extent_at(&core->dumped, first->start);
    uint8_t then[RBL_PAGE];
    uint8_t now[RBL_PAGE];
    struct stat entry;
    return first->offset == 0 && dumped && fstat(fd, &entry) == 0 && S_ISREG(entry.st_mode) &&
           read_at(core->fd, dumped->offset + (first->start - dumped->start), then, sizeof then) &&
           read_at(fd, 0, now, sizeof now) && memcmp(then, now, sizeof now) == 0;
}

static void open_file(rbl_core *core, extent *file) {
    char path[PATH_MAX];
    size_t len = strlen(file->path);
    if (rbl_text_ends(rbl_text_of(file->path), " (deleted)")) len -= strlen(" (deleted)");
    bool fits = snprintf(path, sizeof path, "%.*s", (int)len, file->path) < PATH_MAX;
    file->fd = fits ? rbl_open_within(*core->root ? core->root : "/", path) : UNUSABLE;
    if (file->fd >= 0 && is_same_file(core, file, file->fd)) return;
    if (file->fd >= 0) close(file->fd);
    file->fd = UNUSABLE;
    const char *name = strrchr(file->path, '/');
    if (name && strstr(name, "ruby") && (!core->changed || strstr(name, "libruby"))) core->changed = file->path;
}

/* A truncated core may lack pages that the process had written to, so files cannot stand in for those. */
static bool read_range(rbl_core *core, rbl_range range) {
    for (size_t done = 0, part = 0; done < range.len; done += part) {
        rbl_addr address = range.address + done;
        extent *region = extent_at(&core->dumped, address);
        if (!region && !core->cut) region = extent_at(&core->mapped, address);
        if (region && region->fd == UNOPENED) open_file(core, region);
        if (!region || region->fd < 0) return false;
        part = region->end - address < range.len - done ? (size_t)(region->end - address) : range.len - done;
        if (!read_at(region->fd, region->offset + (address - region->start), (uint8_t *)range.bytes + done, part))
            return false;
    }
    return true;
}

bool rbl_core_gather(void *core, const rbl_range *ranges, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!read_range(core, ranges[i])) return false;
    }
    return true;
}

pid_t rbl_core_describe(const rbl_core *core, rbl_buf *title, rbl_loaded_files *loaded) {
    size_t len = core->title.len;
    while (len > 0 && core->title.bytes[len - 1] == ' ') len--;
    if (len > 0) rbl_buf_put(title, core->title.bytes, len);
    uint8_t *end = rbl_buf_room(title, 1);
    if (end) *end = '\0';
    for (size_t i = 0; i < core->mapped.len; i++) {
        const extent *region = &core->mapped.items[i];
        if (region->offset != 0 || !RBL_VEC_RESERVE(loaded, loaded->len + 1)) continue;
        rbl_loaded_file file = {region->start, region->end, strdup(region->path)};
        if (file.path) loaded->items[loaded->len++] = file;
    }
    return core->pid;
}

pid_t rbl_core_tid(const rbl_core *core, size_t index) {
    return index < core->threads.len ? (pid_t)(number_in(core->threads.items[index], STATUS_TID, 4) & INT32_MAX) : 0;
}

rbl_text rbl_core_registers(const rbl_core *core, pid_t tid) {
    for (size_t i = 0; tid && i < core->threads.len; i++) {
        rbl_text note = core->threads.items[i];
        if (rbl_core_tid(core, i) != tid || note.len <= STATUS_REGISTERS) continue;
        return (rbl_text){note.bytes + STATUS_REGISTERS, note.len - STATUS_REGISTERS};
    }
    return (rbl_text){"", 0};
}

size_t rbl_core_read_some(rbl_core *core, rbl_range range) {
    const extent *region = extent_at(&core->dumped, range.address);
    range.len = region ? rbl_distance_up(range.address, region->end, range.len) : 0;
    return read_range(core, range) ? range.len : 0;
}

static void put_map(const extent *region, uint64_t offset, const char *path, rbl_buf *out) {
    char line[128];
    (void)snprintf(line, sizeof line, "%llx-%llx r-xp %llx 0:0 0 ", (unsigned long long)region->start,
                   (unsigned long long)region->end, (unsigned long long)offset);
    rbl_buf_puts(out, line);
    rbl_buf_put(out, path, strcspn(path, "\n"));
    rbl_buf_puts(out, "\n");
}

/* A core need not say which parts of a file hold code, so every mapping is listed as executable. */
const char *rbl_core_maps(rbl_core *core, rbl_buf *out) {
    for (size_t i = 0; i < core->mapped.len; i++) {
        put_map(&core->mapped.items[i], core->mapped.items[i].offset, core->mapped.items[i].path, out);
    }
    for (size_t i = 0; i < core->dumped.len; i++) {
        const extent *region = &core->dumped.items[i];
        char magic[SELFMAG] = "";
        if (!region->executable || extent_at(&core->mapped, region->start)) continue;
        read_at(core->fd, region->offset, magic, sizeof magic);
        put_map(region, 0, memcmp(magic, ELFMAG, SELFMAG) == 0 ? "[vdso]" : "", out);
    }
    return core->root;
}

bool rbl_core_explain(const rbl_core *core, rbl_error *error) {
    if (core->cut) {
        rbl_fail(error, RBL_BAD_INPUT, "%s is cut short. Make room on the disk, raise 'ulimit -c', and dump it again.",
                 core->path);
    } else if (core->changed) {
        rbl_fail(error, RBL_BAD_INPUT,
                 "%s%s is missing, or is not the file that the process ran, and a core leaves out its constants. Put "
                 "that file under a directory, at the same path, and give the directory as --root.",
                 core->root, core->changed);
    }
    return core->cut || core->changed;
}
