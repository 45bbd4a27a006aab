/* Reads an ELF core file, which is untrusted. A core leaves out the constants of the files that the process had loaded,
 * so those come from the files themselves, if they are still the same. */
#ifndef RBL_REMOTE_CORE_DUMP_H
#define RBL_REMOTE_CORE_DUMP_H

#include "base/error.h"
#include "remote/procfs.h"
#include "remote/remote_memory.h"

typedef struct rbl_core rbl_core;

/* `root` is put before the paths that the core names. Both strings must outlive the core. */
rbl_status rbl_core_open(const char *path, const char *root, rbl_core **out, rbl_error *error);
void rbl_core_free(rbl_core *core);

/* An rbl_gatherer. */
bool rbl_core_gather(void *core, const rbl_range *ranges, size_t count);

/* Fills in the process's title and files, and returns its pid. */
pid_t rbl_core_describe(const rbl_core *core, rbl_buf *title, rbl_loaded_files *loaded);

/* The tid of the thread at `index`, or 0 past the last thread. */
pid_t rbl_core_tid(const rbl_core *core, size_t index);

/* A thread's general registers, as the kernel lays them out; or an empty text. */
rbl_text rbl_core_registers(const rbl_core *core, pid_t tid);

/* Reads no further than the end of the mapping, and returns the number of bytes read. */
size_t rbl_core_read_some(rbl_core *core, rbl_range range);

/* Appends where code may be, in the form of /proc/PID/maps, and returns the root that the core was opened with. */
const char *rbl_core_maps(rbl_core *core, rbl_buf *out);

/* If the core is truncated, or Ruby's file has changed, explains that in `error` and returns true. */
bool rbl_core_explain(const rbl_core *core, rbl_error *error);

#endif
