/* Reads a process's RSS. Not signal-safe. */
#ifndef RBL_RECORD_RESIDENT_SIZE_H
#define RBL_RECORD_RESIDENT_SIZE_H

#include "base/clock.h"
#include "profile/memory_reading.h"

/* How often an engine reads the memory counters, at most. */
#define RBL_MEMORY_PERIOD (100 * RBL_MS)

/* Sets the counters of RSS from the text of /proc/PID/statm. A process that has exited has none. */
void rbl_resident_size_parse(rbl_text statm, rbl_memory_reading *reading);

/* The same for our own process. It sets nothing except on Linux and macOS. */
void rbl_resident_size_read(rbl_memory_reading *reading);

#endif
