/* Tells which processes are Rubies, from their names and the files that they map. It reads no process's memory. */
#ifndef RBL_REMOTE_RUBY_PROCESS_LIST_H
#define RBL_REMOTE_RUBY_PROCESS_LIST_H

#include "remote/procfs.h"

/* Whether the process seems to be Ruby. Where we may not see its files, its title decides. */
bool rbl_seems_ruby(int directory);

/* Appends the pids of the visible Ruby processes, except our own. */
void rbl_list_rubies(rbl_ids *out);

#endif
