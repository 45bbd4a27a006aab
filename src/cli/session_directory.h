/* Makes every Ruby under a command load lib/rblens/boot.rb. Those Rubies answer through files in a temporary directory:
 *
 *   owner              the first Ruby's pid
 *   inside, outside    it has started the in-process engine; or it has none, and waits for "attached"
 *   handshake, waiting-PID
 *                      see cli/remote/handshake.h
 *   others             there were more Rubies
 *   failure, warning   why the first Ruby, or a later one, was not profiled */
#ifndef RBL_CLI_SESSION_DIRECTORY_H
#define RBL_CLI_SESSION_DIRECTORY_H

#include "base/byte_buffer.h"
#include "base/error.h"

#include <dirent.h>
#include <limits.h>
#include <sys/types.h>

typedef struct {
    char directory[PATH_MAX]; /* empty until it is made */
    int fd;                   /* used for all access, since under sudo the command can replace the path with a link */
} rbl_session;

/* Finds the directory of our Ruby files. `program` is our own argv[0]. */
bool rbl_find_lib(const char *program, char lib[PATH_MAX]);

/* Makes the directory and sets the variables. Whatever this returns, end with rbl_session_end. */
rbl_status rbl_session_begin(rbl_session *session, const char *lib, rbl_error *error);

/* Whether the file `name` is there. `text` may be NULL. */
bool rbl_session_received(const rbl_session *session, const char *name, rbl_buf *text);

/* The first Ruby's pid, or 0 while there is none. */
pid_t rbl_session_owner(const rbl_session *session);

void rbl_session_send(const rbl_session *session, const char *name);

/* Opens the directory for listing, or returns NULL. The caller closes it. */
DIR *rbl_session_list(const rbl_session *session);

void rbl_session_end(rbl_session *session);

#endif
