/* The harness of the C tests. A test is a function; a failed check is printed and the test goes on.
 *
 *     int main(void) {
 *         RUN(empty_text_is_id_zero);
 *         return check_summary();
 *     }
 */
#ifndef RBL_TEST_CHECK_H
#define RBL_TEST_CHECK_H

#include "base/text.h"

/* Each is true when the check passed. */
#define CHECK(condition) check_true((condition), #condition, __FILE__, __LINE__)
#define CHECK_INT(actual, expected) check_int((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
/* `actual` is an rbl_text, and the other a C string. */
#define CHECK_TEXT(actual, expected) check_text((actual), (expected), #actual, __FILE__, __LINE__)
#define CHECK_CONTAINS(actual, part) check_contains((actual), (part), #actual, __FILE__, __LINE__)

/* A test that checks nothing fails. */
#define RUN(test) check_run(test, #test)

/* The test goes on, and counts as skipped unless a check fails. */
void check_skip(const char *reason);

/* Prints "N passed, N failed, N skipped", and returns the exit status. */
int check_summary(void);

/* The same numbers from the same seed, on every machine. */
uint64_t check_random(uint64_t *seed);

static inline uint32_t check_below(uint64_t *seed, uint64_t limit) {
    return (uint32_t)(check_random(seed) % limit);
}

bool check_has(rbl_text text, const char *part);

bool check_true(bool passed, const char *source, const char *file, int line);
bool check_int(int64_t actual, int64_t expected, const char *source, const char *file, int line);
bool check_text(rbl_text actual, const char *expected, const char *source, const char *file, int line);
bool check_contains(rbl_text actual, const char *part, const char *source, const char *file, int line);
void check_run(void (*test)(void), const char *name);

#endif
