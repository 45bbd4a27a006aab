/* Includes the output of generate_header.sh. RBL_BPF_PROGRAM is undefined without clang or libbpf's headers. */
#ifndef RBL_REMOTE_BPF_GENERATED_HEADER_H
#define RBL_REMOTE_BPF_GENERATED_HEADER_H

#include <sys/syscall.h>

#include "rblens_bpf.h"

#endif
