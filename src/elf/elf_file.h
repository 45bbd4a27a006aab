/* One program or shared library, read from its file with libdw. The file is untrusted, and addresses are the file's
 * virtual addresses. */
#ifndef RBL_ELF_ELF_FILE_H
#define RBL_ELF_ELF_FILE_H

#include "elf/cfi_rule.h"
#include "elf/inline_frames.h"
#include "elf/symbols.h"

typedef struct rbl_library rbl_library;

typedef struct {
    const rbl_libdw *lib;    /* `lib`, `path` and `root` must outlive the library */
    const char *path, *root; /* debug files are searched for beside `path`, within `root` */
    bool lines;              /* whether to read DWARF, for files, lines and inlined functions */
    bool program;            /* the file may be the process's executable */
} rbl_library_options;

/* Takes ownership of `fd`. NULL if it is not ELF for x86-64 or arm64. */
rbl_library *rbl_library_open(int fd, rbl_library_options options);
void rbl_library_free(rbl_library *library);

/* The virtual address of the file's first byte. */
uint64_t rbl_library_base(const rbl_library *library);

rbl_cfi_rule rbl_library_cfi_rule(const rbl_library *library, uint64_t address);
rbl_symbol rbl_library_function(const rbl_library *library, uint64_t address);
rbl_symbol rbl_library_function_named(const rbl_library *library, const char *name);

/* The function at `address`, and those inlined there. The first call reads the DWARF, which few libraries need. */
size_t rbl_library_locations(rbl_library *library, uint64_t address, rbl_source_location out[RBL_MAX_INLINED]);

/* The bytes of the build id; empty if there is none. */
rbl_text rbl_library_build_id(const rbl_library *library);

#endif
