/* The core methods in which a thread waits for another. */
#ifndef RBL_PROFILE_WAIT_METHODS_H
#define RBL_PROFILE_WAIT_METHODS_H

#include "base/text.h"

typedef enum {
    RBL_WAIT_OTHER, /* I/O, sleep, or any other method */
    RBL_WAIT_LOCK,
    RBL_WAIT_SIGNAL, /* a queue or a condition variable */
    RBL_WAIT_JOIN,
} rbl_wait_kind;

rbl_wait_kind rbl_wait_kind_of(rbl_text method);

#endif
