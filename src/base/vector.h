/* Growable arrays. A zeroed vector is empty; the holder frees it with RBL_VEC_FREE. Not signal-safe. */
#ifndef RBL_BASE_VECTOR_H
#define RBL_BASE_VECTOR_H

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

#define RBL_VEC(type)                                                                                                  \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t len, cap;                                                                                               \
    }

/* Each of these is false when memory runs out, and then leaves the vector as it was. */
#define RBL_VEC_RESERVE(vec, count)                                                                                    \
    ((count) <= (vec)->cap || rbl_vec_grow(&(vec)->items, &(vec)->cap, (count), sizeof *(vec)->items))
#define RBL_VEC_PUSH(vec, item) (RBL_VEC_RESERVE(vec, (vec)->len + 1) && ((vec)->items[(vec)->len++] = (item), true))
#define RBL_VEC_APPEND(vec, other)                                                                                     \
    (!(other)->len || (RBL_VEC_RESERVE(vec, (vec)->len + (other)->len) &&                                              \
                       (memcpy((vec)->items + (vec)->len, (other)->items, (other)->len * sizeof *(vec)->items),        \
                        (vec)->len += (other)->len, true)))
/* Lengthens the vector to at least `count` items; new ones are zero. */
#define RBL_VEC_EXTEND(vec, count)                                                                                     \
    ((count) <= (vec)->len ||                                                                                          \
     (RBL_VEC_RESERVE(vec, count) && rbl_vec_zero((vec)->items, &(vec)->len, (count), sizeof *(vec)->items)))

#define RBL_VEC_FREE(vec) (free((vec)->items), (vec)->items = NULL, (vec)->len = (vec)->cap = 0)

typedef RBL_VEC(uint32_t) rbl_ids;

bool rbl_vec_grow(void *items_address, size_t *cap, size_t count, size_t item_size);
bool rbl_vec_zero(void *items, size_t *len, size_t count, size_t item_size);

#endif
