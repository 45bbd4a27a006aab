/* The categories of code by which graphs and timelines are coloured. */
#ifndef RBL_EXPORT_FRAME_CATEGORY_H
#define RBL_EXPORT_FRAME_CATEGORY_H

#include "profile/tables.h"

typedef enum {
    RBL_CATEGORY_UNKNOWN, /* (lost) and (truncated) */
    RBL_CATEGORY_RUBY,
    RBL_CATEGORY_LIBRARY, /* Ruby code of gems and of Ruby itself */
    RBL_CATEGORY_CFUNC,
    RBL_CATEGORY_NATIVE,
    RBL_CATEGORY_GC,
    RBL_CATEGORY_SYSCALL,
    RBL_CATEGORIES,
} rbl_category;

typedef struct {
    const char *name;
    const char *fill;    /* light enough for black text */
    const char *firefox; /* the Firefox Profiler has a fixed set of colours */
} rbl_category_style;

rbl_category rbl_category_of(const rbl_tables *tables, rbl_function_id function);
const rbl_category_style *rbl_style_of(rbl_category category);

#endif
