/* Caches the unwind rule, symbol and frames of each program counter, so that a sample costs one lookup per frame. Not
 * signal-safe. */
#ifndef RBL_UNWIND_PC_CACHE_H
#define RBL_UNWIND_PC_CACHE_H

#include "base/hash_map.h"
#include "elf/loaded_libraries.h"
#include "profile/tables.h"

typedef struct {
    rbl_addr address, function, only_return_address;
    rbl_mapped_region *region;
    rbl_cfi_rule rule;
    const char *symbol;                /* or NULL */
    bool plumbing;                     /* part of the interpreter's call dispatch */
    bool collects;                     /* a part of the GC */
    bool executes;                     /* it is rb_vm_exec or, in a stripped Ruby, a candidate for it */
    bool code_followed;                /* a rule has been looked for in the machine code */
    bool callers_known;                /* `only_return_address` has been looked for */
    uint32_t first_frame, frame_count; /* in `frames`, once it has been named */
    rbl_stack_id parent, stack;        /* the parent and result of the last push, which the next push likely repeats */
} rbl_pc_entry;

/* Set `mappings.process_view` and `tables`; zero the rest. */
typedef struct {
    rbl_mappings mappings;
    rbl_tables *tables;
    rbl_map by_address; /* an index + 1 */
    RBL_VEC(rbl_pc_entry) all;
    rbl_ids frames;
    RBL_VEC(rbl_addr) executors;
    bool executors_known;
    uint64_t round;
    uint64_t era;             /* changes whenever indexes into `all` become invalid */
    bool outdated;            /* an address was in no region, or in an unmapped one */
    bool has_unloaded;        /* the process has unloaded a library */
    bool distrust_unloadable; /* set by the caller: libraries may have been replaced since the stack was copied */
    int64_t copied;           /* when the stack was copied, or 0; libraries first listed later are not used */
} rbl_pc_cache;

/* Call before each stack. */
void rbl_pc_cache_begin(rbl_pc_cache *cache);

/* The index + 1 of the entry for `address`, or 0 if the address is in no known code. */
uint32_t rbl_pc_cache_find(rbl_pc_cache *cache, rbl_addr address);

/* On arm64, where the entry's function returns to if it is called from one place only; else 0. Its rule must be known.
 */
rbl_addr rbl_pc_cache_only_return_address(const rbl_pc_cache *cache, rbl_pc_entry *entry);

/* On x86-64, gives an entry in a C library without unwind data the rule that its code implies. `called` says that the
 * entry is for the last byte of a call. */
void rbl_pc_cache_complete_rule(const rbl_pc_cache *cache, rbl_pc_entry *entry, bool called);

/* Pushes the entry's function, and the functions inlined there, onto `stack`. */
rbl_stack_id rbl_pc_cache_push(rbl_pc_cache *cache, rbl_pc_entry *entry, rbl_stack_id stack);

/* Call when the tables' contents have been replaced. */
void rbl_pc_cache_forget(rbl_pc_cache *cache);

void rbl_pc_cache_free(rbl_pc_cache *cache);

#endif
