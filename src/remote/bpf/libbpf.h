/* libbpf's functions, loaded at run time so that rblens runs where the library is missing. */
#ifndef RBL_REMOTE_BPF_LIBBPF_H
#define RBL_REMOTE_BPF_LIBBPF_H

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define RBL_LIBBPF_FUNCTIONS(F)                                                                                        \
    F(libbpf_set_print)                                                                                                \
    F(bpf_object__open_mem)                                                                                            \
    F(bpf_object__load)                                                                                                \
    F(bpf_object__close)                                                                                               \
    F(bpf_object__find_program_by_name)                                                                                \
    F(bpf_object__find_map_fd_by_name)                                                                                 \
    F(bpf_object__find_map_by_name)                                                                                    \
    F(bpf_map__set_max_entries)                                                                                        \
    F(bpf_program__set_autoload)                                                                                       \
    F(bpf_program__fd)                                                                                                 \
    F(bpf_raw_tracepoint_open)                                                                                         \
    F(bpf_map_update_elem)                                                                                             \
    F(bpf_map_lookup_elem)                                                                                             \
    F(bpf_map_delete_elem)                                                                                             \
    F(ring_buffer__new)                                                                                                \
    F(ring_buffer__consume)                                                                                            \
    F(ring_buffer__free)

typedef struct {
#define RBL_LIBBPF_MEMBER(name) __typeof__(name) *(name);
    RBL_LIBBPF_FUNCTIONS(RBL_LIBBPF_MEMBER)
#undef RBL_LIBBPF_MEMBER
} rbl_libbpf;

#endif
