/* What every file uses: fixed-width types, small helpers, and the switches between Linux, macOS and portable calls. */
#ifndef RBL_BASE_COMMON_H
#define RBL_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__linux__) && !defined(RBL_PORTABLE)
#define RBL_LINUX 1
#else
#define RBL_LINUX 0
#endif

/* The tests set this on Linux too, with the headers in test/darwin. */
#if defined(__APPLE__) && !defined(RBL_DARWIN)
#define RBL_DARWIN 1
#elif !defined(RBL_DARWIN)
#define RBL_DARWIN 0
#endif

#define RBL_CACHE_LINE 64
#define RBL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RBL_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Bytes that someone else owns. Not NUL-terminated unless its source says so. */
typedef struct {
    const char *bytes;
    size_t len;
} rbl_text;

static inline int64_t rbl_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t rbl_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t rbl_clamp(int64_t value, int64_t low, int64_t high) {
    return rbl_min(rbl_max(value, low), high);
}

/* value * part / whole, without overflow; 0 when `whole` is not positive. */
static inline int64_t rbl_scale(int64_t value, int64_t part, int64_t whole) {
    if (whole <= 0) return 0;
    return part == whole ? value : (int64_t)((double)value * ((double)part / (double)whole));
}

/* For qsort. */
static inline int rbl_compare_signed(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static inline uint64_t rbl_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

/* Spreads a word's bits, for hash tables. */
static inline uint64_t rbl_mix(uint64_t word) {
    word *= 0x9E3779B97F4A7C15ULL;
    return word ^ (word >> 32);
}

#endif
