/* A process's executable mappings: its libraries, each opened at first use, and its JIT code. */
#ifndef RBL_ELF_LOADED_LIBRARIES_H
#define RBL_ELF_LOADED_LIBRARIES_H

#include "base/byte_buffer.h"
#include "elf/libc_debug_prefetch.h"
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

/* A word of a library's build id, so that one read can check that the library is still loaded. */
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
    rbl_build_id_check build_id_check; /* with `check_build_ids`, for a library that can be unloaded */
    bool opened;
    uint64_t fingerprint;  /* of its first bytes, which hold its build id */
    uint64_t checked, era; /* `checked`, `era` and `mapping` belong to the pc cache */
    uint32_t mapping;
    rbl_addr bias;
    rbl_library *library; /* NULL when its file cannot be opened */
} rbl_mapped_region;

/* How to reach a process's memory and files. Everything that it points to must outlive the mappings. */
typedef struct {
    const rbl_libdw *lib;
    const rbl_vm *memory;
    int directory;           /* the process's, in /proc; -1 for a core */
    const rbl_buf *maps;     /* for a core: its mappings, in the form of /proc/PID/maps */
    const char *root;        /* for a core: the directory that its files are under */
    const char *interpreter; /* the path of the file that holds the VM */
    bool own;                /* it is this process */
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

/* Reads the process's map again, unless that was done very recently. True if it did; regions that have gone are then
 * freed, and `*lost` is set. */
bool rbl_mappings_refresh(rbl_mappings *mappings, bool *lost);

/* The region that holds `address`, or NULL. */
rbl_mapped_region *rbl_mappings_find(rbl_mappings *mappings, rbl_addr address);

/* False when the region's library has been unloaded or replaced. The region is then dropped at the next refresh. */
bool rbl_mapped_region_is_there(const rbl_mappings *mappings, rbl_mapped_region *region);

void rbl_mappings_free(rbl_mappings *mappings);

#endif
