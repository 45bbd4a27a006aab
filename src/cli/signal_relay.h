/* Passes the signals that we are sent on to the command, unless it was sent them too.
 *
 * A signal does not say whether it went to one process, to a group, or to each process of a service in turn. So a
 * helper process runs in the command's process group. A signal that reaches both us and the helper has reached the
 * command as well. */
#ifndef RBL_CLI_SIGNAL_RELAY_H
#define RBL_CLI_SIGNAL_RELAY_H

#include "base/common.h"

#include <sys/types.h>

/* Forks the helper, so no other thread may be running. `words` is the command, within our own arguments, and `unwanted`
 * a descriptor that the helper must close. False, with errno set, on failure. */
bool rbl_relay_start(pid_t command, char **words, int unwanted);

/* Call this before reaping the command, whose pid could otherwise be reused before it is signalled. */
void rbl_relay_stop(void);

#endif
