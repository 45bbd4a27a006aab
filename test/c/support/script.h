/* Makes a recording from a few lines of text, so that a test can know every answer. Fields are parted by |, those at
 * the end of a line may be left out, times are milliseconds, and %XX is any byte.
 *
 *     fact|KEY|VALUE    meta|KEY|VALUE              for the next process
 *     process|PID|MODE|START                    START is after SCRIPT_EPOCH; the interval is 1 ms
 *     thread|ID|NAME|main focus|RACTOR          its tid is PID + ID - 1
 *     sample|THREAD|START|LENGTH|STATE|STACK|KEY=VALUE,...|FIBER|CPU
 *     span|THREAD|START|LENGTH|NAME|KEY=VALUE,...|STACK
 *     request|THREAD|START|LENGTH|http or job|NAME|STATUS|KEY=VALUE,...|open|NUMBER|OBJECTS|shared
 *     work|THREAD|START|LENGTH|FIBER            more time of the last request, on any thread or fiber
 *     raise|THREAD|FIRST|LAST|COUNT|CLASS|STACK|KEY=VALUE,...
 *     lock|WAITER|HOLDER|START|LENGTH
 *     memory|TIME|RSS|FILE_RSS|HEAP_BYTES|...   the counters of memory_reading.h; an empty one is not known
 *     state|THREAD|STATE|LENGTH                 adds to a total, as each sample does
 *     flush|UNTIL|COST|EXPECTED|RECORDED|REASON|LOST
 *     end|...                                   the same, for the process's last chunk
 *
 * A request has its thread's root fiber, unless `work` follows for the same thread. It gets the samples, spans and
 * raises of its process that lie in its time, wherever their lines are; samples are split at its edges, and the request
 * that began last wins. START may be negative; `open` says that it has not ended. Its id is rNUMBER. NUMBER counts the
 * script's requests unless it is given, as for a request in two segments. `fact|request|r1` makes a profile of one
 * request.
 *
 * A stack is ROOT;...;LEAF. A frame is NAME for a C method or a synthetic frame, or NAME@FILE:FIRST_LINE:LINE. */
#ifndef RBL_TEST_SCRIPT_H
#define RBL_TEST_SCRIPT_H

#include "support/sink.h"

/* 2025-01-31T12:00:00Z */
#define SCRIPT_EPOCH INT64_C(1738324800000000000)

/* Appends a header and the script's chunks. A wrong script aborts the test. */
void script_record(const char *script, rbl_buf *file);

/* The finished profile of a script. */
rbl_profile script_profile(const char *script);

#endif
