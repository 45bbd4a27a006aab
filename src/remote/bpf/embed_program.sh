#!/bin/sh
# Prints the header that the eBPF engine is built from: this machine's system calls and, if clang and libbpf's headers are
# there, the compiled kernel program. Usage: embed_program.sh CC...
# RBLENS_CLANG names the clang; RBLENS_BPF_FLAGS adds flags, and makes a failure to compile an error.
set -eu
src=$(cd "$(dirname "$0")/../.." && pwd)
object=$(mktemp)
trap 'rm -f "$object"' EXIT

echo '#define RBL_SYSCALLS \'
echo '#include <sys/syscall.h>' | "$@" -dM -E -x c - | sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/    {SYS_\1, "\1"}, \\/p' | sort
echo

compile() {
    ${RBLENS_CLANG:-clang} -target bpf -std=gnu11 -O2 -g -fdebug-prefix-map="$src"=src -I"$src" \
        -idirafter "/usr/include/$(uname -m)-linux-gnu" ${RBLENS_BPF_FLAGS:-} -c "$src/remote/bpf/kernel/sampler_program.c" -o "$object"
}

printf '#include <bpf/libbpf.h>\n#if LIBBPF_MAJOR_VERSION < 1\n#error\n#endif\n' | "$@" -E -x c - >/dev/null 2>&1 || exit 0
if [ -n "${RBLENS_BPF_FLAGS:-}" ]; then compile; else compile 2>/dev/null || exit 0; fi
echo '#define RBL_BPF_PROGRAM \'
od -An -v -tu1 "$object" | sed 's/\([0-9]\)  */\1,/g; s/$/, \\/'
echo
