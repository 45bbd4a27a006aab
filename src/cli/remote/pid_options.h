/* What the commands that take --pid share. */
#ifndef RBL_CLI_REMOTE_PID_OPTIONS_H
#define RBL_CLI_REMOTE_PID_OPTIONS_H

#include "base/output_stream.h"
#include "cli/sampling_options.h"
#include "remote/sampling_loop.h"

/* Writes the Ruby processes that we can see, with their titles. */
void rbl_put_rubies(rbl_out *out);

/* Prints the error and then the visible Ruby processes on stderr. Returns the exit status. */
int rbl_offer_rubies(rbl_status status, const rbl_error *error);

/* For a command that takes no operand, and one pid (or more, with `several`). Returns 0, or prints why not and returns
 * the exit status. */
int rbl_require_pids(const rbl_command *command, const rbl_sampling *sampling, char **operands, bool several);

rbl_remote_options rbl_remote_options_for(const rbl_sampling *sampling);

/* Attaches to each pid and starts sampling, until Ctrl-C, SIGTERM or SIGHUP. Returns 0, or prints why not and returns
 * the exit status. After a success, end with rbl_detach. */
int rbl_attach(const rbl_ids *pids, const rbl_remote_options *options, rbl_remote_sampler **out);
void rbl_detach(rbl_remote_sampler *remote);

/* Prints the notes, and empties them. */
void rbl_say_notes(rbl_buf *notes);

#endif
