/* What a recording learns from the file system: its process's directory, its CPU limit, and what its source files held.
 * All of it may be missing, and none of it can fail a recording. Not signal-safe. */
#ifndef RBL_RECORD_PROCESS_ENV_H
#define RBL_RECORD_PROCESS_ENV_H

#include "record/cgroup.h"

typedef struct rbl_process_env rbl_process_env;

/* Adds the attributes "directory" and "cpu_limit". NULL when memory runs out; the other functions accept NULL. */
rbl_process_env *rbl_process_env_new(uint32_t pid, const rbl_cgroup *group, rbl_buf *attributes);

/* Finds our own process's cgroup, for rbl_process_env_new. */
rbl_cgroup rbl_process_env_cgroup(void);
void rbl_process_env_free(rbl_process_env *process_env);

/* The cgroup's totals now, or NULL if it has no limit. The next chunk counts from these, or from those that are set. */
const rbl_throttling *rbl_process_env_read_throttling(rbl_process_env *process_env);
void rbl_process_env_set_throttling(rbl_process_env *process_env, rbl_throttling totals);

/* Adds to a chunk's body the throttling since the last call, and fingerprints of `files`: see
 * rbl_encoder_take_files. */
void rbl_process_env_put(rbl_process_env *process_env, rbl_text files, rbl_buf *body);

#endif
