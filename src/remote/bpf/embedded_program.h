/* Includes the output of embed_program.sh. RBL_BPF_PROGRAM is undefined without clang or libbpf's headers. */
#ifndef RBL_REMOTE_BPF_EMBEDDED_PROGRAM_H
#define RBL_REMOTE_BPF_EMBEDDED_PROGRAM_H

#include <sys/syscall.h>

#include "rblens_bpf.h"

#endif
