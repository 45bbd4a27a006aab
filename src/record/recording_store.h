/* A directory of recordings under one cap on its size, which processes may share: rotated segments, and the profiles of
 * jobs and requests. It is also the spool: a segment that is still to be pushed has a marker in the directory `unsent`,
 * so the cap holds whatever the receiver does. Files with other names are never touched. Not signal-safe. */
#ifndef RBL_RECORD_RECORDING_STORE_H
#define RBL_RECORD_RECORDING_STORE_H

#include "base/error.h"

#include <limits.h>
#include <sys/stat.h>

#define RBL_STORE_SIZE INT64_C(100000000)

/* A marker has its segment's name, and one of these endings. Renaming it is how a process claims it. */
#define RBL_MARKERS "unsent"
#define RBL_MARK_OPEN ".open"
#define RBL_MARK_READY ".ready"
#define RBL_MARK_TAKEN ".taken"
#define RBL_MARK_RETRY ".retry"

enum { RBL_SEGMENT_NAME_SIZE = 64 };

/* Set `directory`, `max_size` and `pushed`, and zero `room`. */
typedef struct {
    const char *directory;
    int64_t max_size;
    bool pushed;
    int64_t room; /* what may be added before the directory is listed again */
} rbl_store;

/* Makes the directories, and fails if they cannot be written. */
rbl_status rbl_store_prepare(const rbl_store *store, rbl_error *error);

/* Names a segment that begins at `start`, which is UTC. The caller writes the file, and then calls rbl_store_end. */
rbl_status rbl_store_begin(const rbl_store *store, int64_t start, char path[PATH_MAX], rbl_error *error);

/* Marks a segment as complete, and deletes the oldest recordings if the store is full. */
void rbl_store_end(rbl_store *store, const char *path);

/* Deletes the recordings that ended longest ago, segments and those of jobs and requests alike, but never `newest`.
 * It sets `room`. */
void rbl_store_prune(rbl_store *store, const char *newest);

/* A file's modification time, in UTC nanoseconds. */
int64_t rbl_modified(const struct stat *about);

/* Whether a file's name is TIME-PID-RANDOM-DURATION-REASON-KIND-NAME.rbl, as lib/rblens/store.rb makes them. */
bool rbl_store_is_job_profile(rbl_text name);

/* Whether a file's name is a segment's, and when that began. */
bool rbl_store_start_of(rbl_text name, int64_t *start);

/* The id of the process that wrote the segment of this name. */
rbl_text rbl_store_pid_of(const char *name);

/* Whether another segment began in the same millisecond. True if the directory cannot be read. */
bool rbl_store_shares_start(const char *directory, const char *name);

#endif
