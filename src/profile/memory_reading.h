/* A process's memory counters at one moment. The enum's numbers are in recordings. */
#ifndef RBL_PROFILE_MEMORY_READING_H
#define RBL_PROFILE_MEMORY_READING_H

#include "base/common.h"

/* Those from RBL_MEMORY_ALLOCATED on are running totals, which mean something only as differences. */
typedef enum {
    RBL_MEMORY_RSS,        /* bytes */
    RBL_MEMORY_FILE_RSS,   /* the part of the RSS that is files and shared memory */
    RBL_MEMORY_HEAP_BYTES, /* the pages that hold Ruby's slots */
    RBL_MEMORY_HEAP_SLOTS,
    RBL_MEMORY_LIVE_SLOTS, /* in use, by garbage too */
    RBL_MEMORY_ALLOCATED,  /* objects */
    RBL_MEMORY_MALLOCED,   /* about the most bytes that Ruby's allocator had out since the last reading */
    RBL_MEMORY_MINOR_GCS,
    RBL_MEMORY_MAJOR_GCS,
    RBL_MEMORY_COUNTERS,
} rbl_memory_counter;

/* No counter may pass this, so that sums of their differences cannot overflow unnoticed. */
#define RBL_MAX_MEMORY_COUNTER (INT64_C(1) << 53)

typedef struct {
    int64_t time;
    int64_t values[RBL_MEMORY_COUNTERS];
    uint32_t known;   /* a bit for each counter that could be read; the others are 0 */
    uint32_t process; /* an index */
} rbl_memory_reading;

static inline bool rbl_memory_knows(const rbl_memory_reading *reading, rbl_memory_counter counter) {
    return reading->known >> counter & 1;
}

static inline void rbl_memory_set(rbl_memory_reading *reading, rbl_memory_counter counter, int64_t value) {
    if (value < 0 || value > RBL_MAX_MEMORY_COUNTER) return;
    reading->values[counter] = value;
    reading->known |= 1U << counter;
}

#endif
