/* Sums the loading in a profile by gem, by Rails initializer, by file, and by the line that waits. */
#ifndef RBL_ANALYSIS_BOOT_COSTS_H
#define RBL_ANALYSIS_BOOT_COSTS_H

#include "analysis/require_tree.h"
#include "analysis/wait_sites.h"

/* A gem, a Rails initializer, or a file without the files that it loads. */
typedef struct {
    uint32_t name; /* in the tree's `names` */
    uint32_t gem;  /* the same; whose it is */
    int64_t total;
    rbl_allocations made;
    int64_t later;     /* the part of a gem's total that is outside its `require` */
    int64_t locales;   /* the part of that for its locale files */
    int64_t in_used;   /* the part of its total in the files of gems that ran afterwards */
    rbl_frame_id line; /* an initializer's heaviest line in the app, or 0 */
    int64_t line_weight;
    rbl_function_id function; /* an initializer's, as in rbl_load_stack's `step` */
    bool unused;              /* the gem is costly, and no sample has its code but in its own loading */
} rbl_boot_row;

typedef RBL_VEC(rbl_boot_row) rbl_boot_rows;

/* Zeroed at first; its holder frees it with rbl_boot_free. The lists are by falling total. */
typedef struct {
    rbl_require_tree tree;
    rbl_boot_rows gems, initializers, files;
    rbl_wait_sites waits;
    int64_t total;
    int64_t whole; /* the total, and all other work of the run */
} rbl_boot;

/* Both arguments must outlive `boot`. False when memory runs out. */
bool rbl_boot_find(rbl_boot *boot, const rbl_profile *profile, const rbl_app_frames *app_frames);

/* Whether loading is a large part of the run. */
bool rbl_boot_is_large(const rbl_boot *boot);

/* Whether a stack's `step` belongs to an initializer's row. */
bool rbl_boot_is_step(const rbl_boot *boot, const rbl_boot_row *row, rbl_function_id step);

/* The line that a wait with this stack is charged to, if it is loading; or 0. */
rbl_frame_id rbl_boot_wait_line(const rbl_require_tree *tree, rbl_stack_id stack);

static inline rbl_text rbl_boot_name(const rbl_boot *boot, uint32_t name) {
    return rbl_strings_get(&boot->tree.names, name);
}

void rbl_boot_free(rbl_boot *boot);

#endif
