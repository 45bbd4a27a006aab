/* Preloaded, it fails the allocations, writes and new threads that rblens itself asks for, and nobody else's.
 *
 * A site is a call together with its nearest callers. Lines are appended to the file STARVE_LOG: "seen SITE" for each
 * site, "struck SITE" for the failure, and at exit "kept SITE" for each block not freed. STARVE_SITE fails its first
 * call, and with STARVE_LASTING every later call of that kind fails too. It needs glibc 2.35. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CALLERS = 3, OWN_FRAMES = 3, SLOTS = 1 << 16, PROBES = 32, LINE = 80 };

typedef struct {
    char name[LINE - 16];
} site;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc chose these names
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const char *log_path, *doomed;
static bool lasting, in_command;
static atomic_int struck; /* the error that was given */
static _Atomic uint64_t seen[SLOTS];
static _Atomic(void *) blocks[SLOTS];
static site origins[SLOTS];

static void say(const char *word, const site *where) {
    char line[LINE];
    int len = snprintf(line, sizeof line, "%s %s\n", word, where->name);
    int fd = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || syscall(SYS_write, fd, line, len) != len) abort();
    close(fd);
}

/* Its offset in the command or in the extension, or 0. */
static uintptr_t own_offset(void *address) {
    struct dl_find_object found;
    if (!log_path || _dl_find_object(address, &found) != 0) return 0;
    const char *file = found.dlfo_link_map->l_name;
    bool own = *file ? strstr(file, "/rblens.so") != NULL : in_command;
    return own ? (uintptr_t)address - found.dlfo_link_map->l_addr : 0;
}

static bool is_new(const site *where) {
    uint64_t hash = 1;
    for (const char *at = where->name; *at; at++) hash = (hash ^ (uint8_t)*at) * 0x100000001b3U;
    for (size_t i = 0; i < PROBES; i++) {
        uint64_t there = 0;
        if (atomic_compare_exchange_strong(&seen[(hash + i) % SLOTS], &there, hash)) return true;
        if (there == hash) return false;
    }
    return true;
}

/* Leaves `where` empty if the caller is not rblens. */
static bool strikes(void *caller, int code, site *where) {
    where->name[0] = 0;
    if (!own_offset(caller)) return false;
    void *frames[OWN_FRAMES + CALLERS];
    int count = backtrace(frames, OWN_FRAMES + CALLERS);
    int len = snprintf(where->name, sizeof where->name, "%s", in_command ? "command" : "extension");
    for (int i = 0, taken = 0; i < count && taken < CALLERS; i++) {
        uintptr_t offset = own_offset(frames[i]);
        if (!offset) continue;
        len += snprintf(where->name + len, sizeof where->name - (size_t)len, ":%lx", (unsigned long)offset - 1);
        taken++;
    }
    if (is_new(where)) say("seen", where);
    int none = 0;
    bool first = doomed && strcmp(where->name, doomed) == 0 && atomic_compare_exchange_strong(&struck, &none, code);
    if (first) say("struck", where);
    if (!first && !(lasting && struck == code)) return false;
    errno = code;
    return true;
}

static size_t slot_of(const void *block, size_t probe) {
    return (size_t)((((uintptr_t)block * 0x9e3779b97f4a7c15U) >> 40) + probe) % SLOTS;
}

static void *note(void *block, const site *where) {
    for (size_t i = 0; block && where->name[0] && i < PROBES; i++) {
        void *none = NULL;
        if (!atomic_compare_exchange_strong(&blocks[slot_of(block, i)], &none, block)) continue;
        origins[slot_of(block, i)] = *where;
        break;
    }
    return block;
}

static void forget(const void *block) {
    for (size_t i = 0; block && i < PROBES; i++) {
        if (blocks[slot_of(block, i)] == block) blocks[slot_of(block, i)] = NULL;
    }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names
void *malloc(size_t size) {
    site where;
    return strikes(__builtin_return_address(0), ENOMEM, &where) ? NULL : note(__libc_malloc(size), &where);
}

void *calloc(size_t count, size_t size) {
    site where;
    return strikes(__builtin_return_address(0), ENOMEM, &where) ? NULL : note(__libc_calloc(count, size), &where);
}

void *realloc(void *block, size_t size) {
    site where;
    if (strikes(__builtin_return_address(0), ENOMEM, &where)) return NULL;
    forget(block);
    return note(__libc_realloc(block, size), &where);
}

char *strdup(const char *text) {
    site where;
    size_t size = strlen(text) + 1;
    char *copy = strikes(__builtin_return_address(0), ENOMEM, &where) ? NULL : note(__libc_malloc(size), &where);
    return copy ? memcpy(copy, text, size) : NULL;
}

void free(void *block) {
    forget(block);
    __libc_free(block);
}

ssize_t write(int fd, const void *bytes, size_t len) {
    site where;
    return strikes(__builtin_return_address(0), ENOSPC, &where) ? -1 : syscall(SYS_write, fd, bytes, len);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    site where;
    if (strikes(__builtin_return_address(0), EAGAIN, &where)) return EAGAIN;
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return real(thread, attributes, run, argument);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

__attribute__((constructor)) static void begin(void) {
    void *frame = NULL;
    backtrace(&frame, 1); /* its first call allocates */
    in_command = strcmp(program_invocation_short_name, "rblens") == 0;
    doomed = getenv("STARVE_SITE");
    lasting = getenv("STARVE_LASTING") != NULL;
    log_path = getenv("STARVE_LOG");
}

__attribute__((destructor)) static void end(void) {
    for (size_t i = 0; i < SLOTS; i++) {
        if (blocks[i]) say("kept", &origins[i]);
    }
}
