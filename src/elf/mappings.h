/* Where a process has code: its libraries, each opened when it is first met, and what its JIT has made. */
#ifndef RBL_ELF_MAPPINGS_H
#define RBL_ELF_MAPPINGS_H

#include "base/byte_buffer.h"
#include "elf/libc_preload.h"
#include "vm/vm_memory.h"

typedef enum {
    RBL_CODE_UNKNOWN,
    RBL_CODE_JIT,
    RBL_CODE_RUBY,
    RBL_CODE_OWN,    /* rblens's extension */
    RBL_CODE_SYSTEM, /* the C library, the loader and the vDSO */
    RBL_CODE_PROGRAM,
    RBL_CODE_OTHER,
} rbl_code;

/* A word of a library's build id, by which one read tells that the library is still there. */
typedef struct {
    rbl_addr address;
    uint64_t word;
} rbl_build_id_check;

typedef struct {
    rbl_addr start, end, offset;
    rbl_addr header, header_end; /* its file's first mapping */
    char *path;
    rbl_code code;
    int64_t listed;                    /* when the map first showed it */
    rbl_build_id_check build_id_check; /* if the habitat asks for them, and it could be unloaded */
    bool opened;
    uint64_t fingerprint;  /* of its first bytes, which hold its build id */
    uint64_t checked, era; /* these three are the caller's */
    uint32_t mapping;
    rbl_addr bias;
    rbl_library *library; /* NULL when its file cannot be had */
} rbl_mapped_region;

/* What is pointed to must outlive the regions. */
typedef struct {
    const rbl_libdw *lib;
    const rbl_vm *memory;
    int directory;           /* the process's, in /proc; or -1, and then: */
    const rbl_buf *maps;     /* what its `maps` would say, */
    const char *root;        /* and where its files are */
    const char *interpreter; /* the path of the file that holds the VM */
    bool system_lines;       /* read the DWARF of Ruby and of the C library too, which is large */
    bool check_build_ids;
    rbl_preload *preload; /* or NULL */
} rbl_process_view;

/* Set `process_view`, and zero the rest. */
typedef struct {
    rbl_process_view process_view;
    RBL_VEC(rbl_mapped_region *) all;
    int64_t last_reading, next_reading;
    uint64_t openings; /* of libraries that could be unloaded */
    uint64_t unloadings;
    char root[64];
} rbl_mappings;

/* Reads the process's map again, unless that was done very lately. True if it did; regions that have gone are then
 * freed, and `*lost` is set. */
bool rbl_mappings_refresh(rbl_mappings *mappings, bool *lost);

/* NULL when `address` is in none. */
rbl_mapped_region *rbl_mappings_find(rbl_mappings *mappings, rbl_addr address);

/* False when another library, or none, has come in its place. It is then dropped at the next refresh. */
bool rbl_mapped_region_is_there(const rbl_mappings *mappings, rbl_mapped_region *region);

void rbl_mappings_free(rbl_mappings *mappings);

#endif
