/* Loads an optional library with dlopen. */
#ifndef RBL_BASE_DYNAMIC_LIBRARY_H
#define RBL_BASE_DYNAMIC_LIBRARY_H

#include "base/common.h"

/* A function's name, and where its pointer goes in a struct of them. */
typedef struct {
    const char *name;
    size_t offset;
} rbl_import;

/* Fills in `table`. Returns NULL, or why it could not. The library stays loaded. */
const char *rbl_dynamic_load(const char *library, const rbl_import *imports, size_t count, void *table);

#endif
