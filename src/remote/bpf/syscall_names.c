#include "remote/bpf/syscall_names.h"

#include "base/text.h"
#include "remote/bpf/embedded_program.h"

#include <stdio.h>
#include <stdlib.h>

#define UNNAMED "syscall_"

static const struct {
    long number;
    const char *name;
} CALLS[] = {RBL_SYSCALLS};

static long number_of(rbl_text name) {
    for (size_t i = 0; i < RBL_COUNT(CALLS); i++) {
        if (rbl_text_is(name, CALLS[i].name)) return CALLS[i].number;
    }
    if (!rbl_text_starts(name, UNNAMED)) return -1;
    const char *digits = name.bytes + strlen(UNNAMED);
    size_t len = strspn(digits, "0123456789");
    return len > 0 && digits + len == name.bytes + name.len ? strtol(digits, NULL, 10) : -1;
}

/* Suggests a system call for an unknown name, since many of the C library's names differ from the kernel's. */
static const char *likeliest(rbl_text name) {
    const char *best = NULL;
    for (size_t i = 0; name.len > 2 && i < RBL_COUNT(CALLS); i++) {
        const char *other = CALLS[i].name;
        bool alike = memmem(other, strlen(other), name.bytes, name.len) || rbl_text_starts(name, other);
        if (alike && (!best || strlen(other) < strlen(best))) best = other;
    }
    return best;
}

rbl_status rbl_syscalls_parse(const char *list, rbl_syscalls *set, rbl_error *error) {
    static const char SEPARATORS[] = ", \t\r\n";
    const char *at = list + strspn(list, SEPARATORS);
    do {
        rbl_text name = {at, strcspn(at, SEPARATORS)};
        long number = number_of(name);
        if (number < 0 || number >= RBL_BPF_CALLS) {
            const char *other = likeliest(name);
            return rbl_fail(error, RBL_USAGE, "--syscall cannot be '%.*s'. Give the kernel's names, such as %s.",
                            (int)name.len, name.bytes, other ? other : "read,write,openat");
        }
        set->bits[number / 64] |= UINT64_C(1) << number % 64;
        at += name.len + strspn(at + name.len, SEPARATORS);
    } while (*at);
    return RBL_OK;
}

const char *rbl_syscall_name(uint32_t number, char room[RBL_SYSCALL_NAME_SIZE]) {
    for (size_t i = 0; i < RBL_COUNT(CALLS); i++) {
        if (CALLS[i].number == number) return CALLS[i].name;
    }
    (void)snprintf(room, RBL_SYSCALL_NAME_SIZE, UNNAMED "%lu", (unsigned long)number);
    return room;
}
