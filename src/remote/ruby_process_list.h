/* Tells which processes are Rubies, from their names and the files that they map. It reads no process's memory. */
#ifndef RBL_REMOTE_RUBY_PROCESS_LIST_H
#define RBL_REMOTE_RUBY_PROCESS_LIST_H

#include "remote/procfs.h"

#include <regex.h>

/* Whether the process seems to be Ruby. Where we may not see its files, its title decides. */
bool rbl_seems_ruby(int directory);

/* Keeps in `pids` only the Rubies, other than ourselves, whose title matches `pattern`, which may be NULL. */
void rbl_keep_rubies(rbl_ids *pids, const regex_t *pattern);

#endif
