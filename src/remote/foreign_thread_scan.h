/* Adds to a thread table the OS threads that the VM does not list. Their native stacks later show whether each belongs
 * to a library or is one of Ruby's own helpers. */
#ifndef RBL_REMOTE_FOREIGN_THREAD_SCAN_H
#define RBL_REMOTE_FOREIGN_THREAD_SCAN_H

#include "remote/os_threads.h"
#include "remote/thread_table.h"

/* Call after rbl_thread_table_count. `tasks` is not used for a core. */
void rbl_foreign_threads_count(rbl_thread_table *table, const rbl_target *target, rbl_tasks *tasks, rbl_tables *tables);

/* Reads the thread's name from /proc. A thread starts with its parent's name, and can change it at any time. */
void rbl_foreign_thread_read_name(rbl_remote_thread *thread, const rbl_target *target, rbl_tables *tables);

#endif
