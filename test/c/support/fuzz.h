/* What the fuzzers share. */
#ifndef RBL_TEST_FUZZ_H
#define RBL_TEST_FUZZ_H

#include "profile/profile.h"

/* A number from the environment. */
uint64_t fuzz_setting(const char *name, uint64_t otherwise);

/* Calls `run` with each seed that FUZZ_SEED and FUZZ_RUNS give, and `count`. Returns the number of runs, or 0 after
 * printing the seed of one that failed. */
uint64_t fuzz_each_seed(uint64_t default_runs, bool (*run)(uint64_t seed, uint64_t *count), uint64_t *count);

/* Makes one small change. */
void fuzz_mutate(rbl_buf *bytes, uint64_t *seed);

/* Checks what reports and exports rely on. */
bool fuzz_is_sound(const rbl_profile *profile);

/* Runs every report and export. */
bool fuzz_show(rbl_profile *profile, bool all_threads);

#endif
