/* Derives the tree of loaded files and Rails initializers from the stacks, and the gem that each stack is charged to.
 * docs/internals/analysis.md has the rules. */
#ifndef RBL_ANALYSIS_REQUIRE_TREE_H
#define RBL_ANALYSIS_REQUIRE_TREE_H

#include "analysis/app_frames.h"
#include "profile/profile.h"

/* RBL_LOAD_CALL is a line outside any loaded file, for its time in finding and compiling files that are not known. */
typedef enum { RBL_LOAD_FILE, RBL_LOAD_INITIALIZER, RBL_LOAD_LOCALES, RBL_LOAD_CALL } rbl_load_kind;

typedef struct {
    int64_t objects, bytes;
} rbl_allocations;

static inline void rbl_allocations_add(rbl_allocations *sum, rbl_allocations more) {
    *sum = (rbl_allocations){sum->objects + more.objects, sum->bytes + more.bytes};
}

static inline rbl_allocations rbl_allocations_of(const rbl_sample *sample) {
    return (rbl_allocations){sample->values[RBL_VALUE_OBJECTS], sample->values[RBL_VALUE_BYTES]};
}

typedef struct {
    rbl_load_kind kind;
    uint32_t parent; /* always a lower index */
    uint32_t depth;  /* 0 for a child of the root */
    uint32_t name;   /* in the tree's `names` */
    uint32_t gem;    /* whose file it is; in `names` */
    rbl_function_id function;
    int64_t self, total;
    rbl_allocations self_made, made;
    int64_t end;         /* of its last sample */
    uint32_t thread;     /* of that sample */
    bool labelled;       /* an initializer's name is known */
    bool may_be_program; /* it is the app's, or an executable loaded it */
    bool encloses;       /* it was running when the recording began */
    bool program;        /* its top level runs the program, so its own time is not loading */
} rbl_load;

typedef struct {
    uint32_t load;        /* an index, or 0 */
    uint32_t gem;         /* that is charged; in `names` */
    rbl_stack_id call;    /* ends in a `require` that is finding or compiling a file; or 0 */
    rbl_frame_id caller;  /* the innermost Ruby line outside the wrappers of `require` */
    rbl_stack_id line;    /* ends in the innermost line of the gem that is charged */
    rbl_function_id step; /* the block of its Rails initializer, or the outermost function of the app's; or 0 */
    bool later;           /* the gem caused it, but outside its own `require` */
    bool undecided;       /* it is in Rails's own initializer or load hook, so a callee of another gem is charged */
    bool starts_step;     /* the next Ruby frame is an initializer's block */
    bool in_block;        /* since the load began, so a `require` may run several times */
    bool mechanical;      /* it finds, compiles or defines code, and is not in a method that a file calls */
} rbl_load_stack;

/* Zeroed at first; its holder frees it with rbl_require_tree_free. */
typedef struct {
    const rbl_profile *profile;
    const rbl_app_frames *app_frames;
    RBL_VEC(rbl_load) loads; /* item 0 is the root */
    RBL_VEC(rbl_load_stack) stacks;
    rbl_ids gem_of; /* by function: its gem, its standard library or `app`, in `names`; 0 if it is not Ruby code */
    rbl_map children;
    rbl_strings names;
    uint32_t app;
    struct {
        rbl_labels_id labels;
        rbl_string_id locale, example;
    } last; /* neighbouring samples mostly have the same labels */
    bool failed;
} rbl_require_tree;

/* Both arguments must outlive the tree. False when memory runs out. */
bool rbl_require_tree_find(rbl_require_tree *tree, const rbl_profile *profile, const rbl_app_frames *app_frames);

/* Gives each load what the same load allocated in another profile of the same run. False when memory runs out. */
bool rbl_require_tree_add_allocations(rbl_require_tree *tree, const rbl_profile *allocations);

/* Where one of the profile's samples belongs. Reading a locale file is a load of its own, of the file's gem. */
rbl_load_stack rbl_load_of_sample(rbl_require_tree *tree, const rbl_sample *sample);

static inline bool rbl_is_loading(const rbl_require_tree *tree, rbl_load_stack at) {
    return at.load && (at.call || !tree->loads.items[at.load].program);
}

/* The words that come before the name of a load of this kind. */
const char *rbl_load_prefix(rbl_load_kind kind);

const char *rbl_load_kind_name(rbl_load_kind kind);

/* Whether a load that is in the thread's first sample began within the recording. */
bool rbl_recorded_from_start(const rbl_profile *profile, uint32_t thread);

/* Whether a function is in the app's config/initializers. */
bool rbl_is_app_initializer(const rbl_require_tree *tree, rbl_function_id function);

/* Fills `order`, which is zeroed and which the caller frees, with the loads that have weight: each before its children,
 * and siblings by falling total. False when memory runs out. */
bool rbl_require_tree_order(const rbl_require_tree *tree, rbl_ids *order);

void rbl_require_tree_free(rbl_require_tree *tree);

#endif
