/* Where `record` puts its result, and the summary with which it ends. */
#ifndef RBL_CLI_RECORD_OUTPUT_H
#define RBL_CLI_RECORD_OUTPUT_H

#include "base/byte_buffer.h"
#include "base/error.h"

#include <limits.h>
#include <sys/types.h>

/* A stream that is longer than this gets no summary. */
enum { RBL_STREAM_KEPT = 32 << 20 };

/* Set `output` and `quiet`, and zero the rest. */
typedef struct {
    const char *output; /* NULL for the default */
    bool quiet;
    char named[PATH_MAX];     /* the default output */
    char recording[PATH_MAX]; /* absolute: the output itself, or the file that it is made from; empty for a stream */
    bool begun;
    int fd;
    size_t written;
    rbl_buf streamed;
} rbl_record_output;

bool rbl_record_output_is_stdout(const rbl_record_output *destination);

/* Names the files, and fails if they cannot be written. A recording for stdout is first written to the directory
 * `spool`; with NULL it is streamed. */
rbl_status rbl_record_output_choose(rbl_record_output *destination, pid_t pid, const char *spool, rbl_error *error);

/* For an engine that runs in this process. The first call truncates the output. */
rbl_status rbl_record_output_append(rbl_record_output *destination, rbl_text chunks, rbl_error *error);

/* Makes the output from the recording, and prints the summary. */
rbl_status rbl_record_output_conclude(rbl_record_output *destination, rbl_error *error);

void rbl_record_output_free(rbl_record_output *destination);

#endif
