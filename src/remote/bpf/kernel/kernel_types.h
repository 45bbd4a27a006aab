/* The few fields of the kernel's structs that the program reads. libbpf relocates them by name (CO-RE). */
#ifndef RBL_REMOTE_BPF_KERNEL_KERNEL_TYPES_H
#define RBL_REMOTE_BPF_KERNEL_KERNEL_TYPES_H

#include "remote/bpf/bpf_events.h"

#include <linux/bpf.h>
#include <stdbool.h>

/* libbpf's headers need the types of linux/bpf.h. */
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct task_struct {
    unsigned int __state; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
    struct sched_entity se;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    unsigned long nvcsw;
};

#pragma clang attribute pop

/* The verifier goes through such a function once, and not once for each path that leads to it. Otherwise it can give
 * up, after a million instructions. Each must return a number, and allow for null pointers. */
#define VERIFIED_ONCE __noinline

/* A thread has an id in its own pid namespace, and in each one around that. */
enum { MAX_NAMESPACES = 8 };
#define FIRST_NAMESPACE 0xEFFFFFFCU

static __always_inline const void *pointer(rbl_u64 address) {
    return (const void *)address; // NOLINT(performance-no-int-to-ptr)
}

static __always_inline const struct upid *id_at(const struct pid *pid, rbl_u32 level) {
    return (const struct upid *)((const char *)pid + bpf_core_field_offset(pid->numbers) +
                                 (rbl_u64)level * bpf_core_type_size(struct upid));
}

/* The id of the `struct pid` at `address` in a pid namespace, or 0 if it has none there. */
VERIFIED_ONCE rbl_u32 id_within(rbl_u64 address, rbl_u32 namespace) {
    const struct pid *pid = pointer(address);
    rbl_u32 deepest = BPF_CORE_READ(pid, level);
    for (rbl_u32 level = 0; level < MAX_NAMESPACES && level <= deepest; level++) {
        const struct upid *id = id_at(pid, level);
        if (BPF_CORE_READ(id, ns, ns.inum) == namespace) return (rbl_u32)BPF_CORE_READ(id, nr);
    }
    return 0;
}

static __always_inline rbl_u32 innermost_id(const struct pid *pid) {
    const struct upid *id = id_at(pid, BPF_CORE_READ(pid, level));
    return (rbl_u32)BPF_CORE_READ(id, nr);
}

/* word_at and bits_at read the process's memory, and yield 0 where it is not mapped. */
static __always_inline rbl_u64 word_at(rbl_u64 base, long offset) {
    rbl_u64 word = 0;
    if (base) bpf_probe_read_user(&word, sizeof word, pointer(base + (rbl_u64)offset));
    return word;
}

static __always_inline rbl_u32 bits_at(rbl_u64 base, rbl_u32 bit) {
    rbl_u32 word = 0;
    if (base) bpf_probe_read_user(&word, sizeof word, pointer(base + (rbl_u64)(bit / 32) * 4));
    return word >> bit % 32;
}

#endif
