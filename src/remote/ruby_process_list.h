/* Tells which processes are Rubies, from their names and the files that they map. It reads no process's memory. */
#ifndef RBL_REMOTE_RUBY_PROCESS_LIST_H
#define RBL_REMOTE_RUBY_PROCESS_LIST_H

#include "remote/procfs.h"

/* For a process whose files we may not see, this goes by its title. */
bool rbl_seems_ruby(int directory);

/* Appends the pids of those that we can see, but for our own. */
void rbl_list_rubies(rbl_ids *out);

#endif
