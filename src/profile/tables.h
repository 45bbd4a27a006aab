/* The interned tables of the model: strings, functions, frames, stacks and label sets. A sample names each by one id,
 * and 0 means none. Zeroed tables are empty. Once memory has run out `failed` is set and every id given is 0, so that
 * nothing is built on a part that is missing. Not signal-safe. */
#ifndef RBL_PROFILE_TABLES_H
#define RBL_PROFILE_TABLES_H

#include "base/hash_map.h"
#include "base/interner.h"

typedef uint32_t rbl_string_id, rbl_mapping_id, rbl_function_id, rbl_frame_id, rbl_stack_id, rbl_labels_id;

/* These numbers are in recordings. */
typedef enum { RBL_KIND_RUBY, RBL_KIND_CFUNC, RBL_KIND_NATIVE, RBL_KIND_GC, RBL_KIND_SYSCALL, RBL_KINDS } rbl_kind;

#define RBL_NAME_GC "(garbage collection)"
#define RBL_NAME_MARKING "(marking)"
#define RBL_NAME_SWEEPING "(sweeping)"
#define RBL_NAME_COMPACTING "(compacting)"
#define RBL_NAME_TRUNCATED "(truncated)"
#define RBL_NAME_LOST "(lost)"
#define RBL_NAME_OWN "(rblens)"
#define RBL_NAME_GROWTH "(growth of older objects)"
#define RBL_NAME_COMPILED "(compiled code)"

/* An executable file as it was loaded. */
typedef struct {
    rbl_string_id path, build_id;
    uint64_t start, end, offset;
} rbl_mapping;

typedef struct {
    rbl_string_id name;
    rbl_string_id file; /* 0 for a C method or a synthetic frame */
    int32_t line;       /* the first line; eval can make it 0 or negative */
    uint32_t kind;      /* an rbl_kind */
} rbl_function;

typedef struct {
    rbl_function_id function;
    int32_t line; /* the current line, or 0 when it is not known */
    /* For native frames. */
    rbl_mapping_id mapping;
    uint32_t inlined;
    uint64_t address;
} rbl_frame;

/* A parent's id is always below its children's, so one pass in either direction replaces recursion. */
typedef struct {
    rbl_stack_id parent;
    rbl_frame_id frame;
} rbl_stack;

/* A label set is one label and the set of the others. No key appears twice. */
typedef struct {
    rbl_labels_id rest;
    rbl_string_id key, value;
    uint32_t unused;
} rbl_label;

/* Valid ids run from 1 to each pool's `last`. */
typedef struct {
    rbl_strings strings;
    rbl_pool mappings, functions, frames, stacks, labels;
    rbl_map gem_of_file; /* of string ids; only in a finished profile, and for the files of gem_files.h */
    bool failed;
} rbl_tables;

const char *rbl_kind_name(rbl_kind kind);

rbl_string_id rbl_intern_string(rbl_tables *tables, rbl_text text);
rbl_mapping_id rbl_intern_mapping(rbl_tables *tables, rbl_mapping mapping);
rbl_function_id rbl_intern_function(rbl_tables *tables, rbl_function function);
rbl_frame_id rbl_intern_frame(rbl_tables *tables, rbl_frame frame);
rbl_stack_id rbl_intern_stack(rbl_tables *tables, rbl_stack_id parent, rbl_frame_id frame);
rbl_labels_id rbl_intern_label(rbl_tables *tables, rbl_labels_id rest, rbl_string_id key, rbl_string_id value);

/* A frame with only a name, such as RBL_NAME_LOST. */
rbl_frame_id rbl_intern_named_frame(rbl_tables *tables, const char *name, rbl_kind kind);

/* What these return is valid until the same table next grows. Only a string's id may be 0. */
static inline rbl_text rbl_string_at(const rbl_tables *tables, rbl_string_id id) {
    return rbl_strings_get(&tables->strings, id);
}

static inline const rbl_mapping *rbl_mapping_at(const rbl_tables *tables, rbl_mapping_id id) {
    return rbl_pool_get(&tables->mappings, id, sizeof(rbl_mapping));
}

static inline const rbl_function *rbl_function_at(const rbl_tables *tables, rbl_function_id id) {
    return rbl_pool_get(&tables->functions, id, sizeof(rbl_function));
}

static inline const rbl_frame *rbl_frame_at(const rbl_tables *tables, rbl_frame_id id) {
    return rbl_pool_get(&tables->frames, id, sizeof(rbl_frame));
}

static inline const rbl_stack *rbl_stack_at(const rbl_tables *tables, rbl_stack_id id) {
    return rbl_pool_get(&tables->stacks, id, sizeof(rbl_stack));
}

static inline const rbl_label *rbl_label_at(const rbl_tables *tables, rbl_labels_id id) {
    return rbl_pool_get(&tables->labels, id, sizeof(rbl_label));
}

static inline rbl_text rbl_name_of(const rbl_tables *tables, rbl_function_id id) {
    return rbl_string_at(tables, rbl_function_at(tables, id)->name);
}

/* The function at a stack's leaf. */
static inline rbl_function_id rbl_stack_function(const rbl_tables *tables, rbl_stack_id id) {
    return rbl_frame_at(tables, rbl_stack_at(tables, id)->frame)->function;
}

/* Interns in `to` what `id` means in `from`. */
rbl_stack_id rbl_tables_copy_stack(rbl_tables *to, const rbl_tables *from, rbl_stack_id id);

/* The bytes that the tables' contents take, without their indexes. */
size_t rbl_tables_size(const rbl_tables *tables);

void rbl_tables_free(rbl_tables *tables);

#endif
