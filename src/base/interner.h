/* Interners: equal contents get one id. Ids count up from 1 in order of arrival, and 0 means none.
 * A zeroed interner is empty. Running out of memory returns id 0 and sets `failed`. Not signal-safe. */
#ifndef RBL_BASE_INTERNER_H
#define RBL_BASE_INTERNER_H

#include "base/byte_buffer.h"

#include <string.h>

/* The hash index that both interners share. Keeping the hash beside the id spares most probes a cache miss. */
typedef struct {
    struct {
        uint32_t hash, id;
    } * slots;
    size_t cap;
} rbl_index;

/* Records of one size: a multiple of 8 bytes, without padding. */
typedef struct {
    rbl_buf records;
    rbl_index index;
    uint32_t last; /* the highest id */
    bool failed;
} rbl_pool;

uint32_t rbl_pool_intern(rbl_pool *pool, const void *record, size_t size);

/* `id` runs from 1 to `last`. Valid until the next record is interned. */
static inline const void *rbl_pool_get(const rbl_pool *pool, uint32_t id, size_t size) {
    return pool->records.items + (size_t)(id - 1) * size;
}

void rbl_pool_free(rbl_pool *pool);

/* Strings of arbitrary bytes. The empty string is id 0. */
typedef struct {
    rbl_buf bytes;
    RBL_VEC(size_t) ends;
    rbl_index index;
    bool failed;
} rbl_strings;

/* `text` must not point into `strings`. */
uint32_t rbl_strings_intern(rbl_strings *strings, rbl_text text);

/* NUL-terminated, though it may hold NULs too. Valid until the next string is interned. */
rbl_text rbl_strings_get(const rbl_strings *strings, uint32_t id);

static inline uint32_t rbl_strings_last(const rbl_strings *strings) {
    return (uint32_t)strings->ends.len;
}

void rbl_strings_free(rbl_strings *strings);

#endif
