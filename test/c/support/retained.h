/* A small retained recording that has every section of that mode. */
#ifndef RBL_TEST_RETAINED_H
#define RBL_TEST_RETAINED_H

#include "record/recorder.h"

/* Feeds a recorder that watches the thread with id 1, and began at time 0. Without `stops` the process is killed. A
 * spike of 50 MB in `export` is gone at the end, 100 Strings of 1,000 bytes from `leak` are held by SEEN, and an older
 * Array, held by IDS, has grown by 800,000 bytes. */
void retained_feed(rbl_recorder *recorder, rbl_tables *tables, bool stops);

/* The same, as a whole file. */
void retained_record(rbl_buf *file, bool stops);

#endif
