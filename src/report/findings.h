/* Which changes would save the most time, in plain words. docs/reports.md gives the rule for each. */
#ifndef RBL_REPORT_FINDINGS_H
#define RBL_REPORT_FINDINGS_H

#include "analysis/shared_analysis.h"
#include "analysis/source_finder.h"
#include "base/output_stream.h"

/* RBL_MAX_FINDING_TEXT is in bytes. */
enum { RBL_MAX_FINDINGS = 64, RBL_MAX_FINDING_TEXT = 690 };

typedef enum {
    RBL_FINDING_FEW_SAMPLES,
    RBL_FINDING_CPU_THROTTLED,
    RBL_FINDING_CPU_STARVED,
    RBL_FINDING_GVL_CONTENTION,
    RBL_FINDING_LOCK_WAIT,
    RBL_FINDING_IO_WAIT,
    RBL_FINDING_POOL_WAIT,
    RBL_FINDING_N_PLUS_ONE,
    RBL_FINDING_SLOW_QUERY,
    RBL_FINDING_SEQUENTIAL_IO,
    RBL_FINDING_REPEATED_RENDER,
    RBL_FINDING_TAIL_LATENCY,
    RBL_FINDING_EXCEPTIONS,
    RBL_FINDING_LOGGING,
    RBL_FINDING_SLOW_BOOT,
    RBL_FINDING_SLOW_TESTS,
    RBL_FINDING_SLOW_REGEXP,
    RBL_FINDING_GC_PRESSURE,
    RBL_FINDING_CPU_BOUND,
    RBL_FINDING_DOMINANT_METHOD,
    RBL_FINDING_MEMORY_GROWTH,
    RBL_FINDING_MEMORY_SPIKE,
    RBL_FINDING_RETENTION,
    RBL_FINDING_ALLOCATION,
    RBL_FINDING_RSS_GROWTH,
    RBL_FINDING_KINDS,
} rbl_finding_kind;

/* The parts of a finding's words, in order. Each but the first may be empty. All before the source make up its text. */
typedef enum {
    RBL_FINDING_STATEMENT,
    RBL_FINDING_PATH,
    RBL_FINDING_STEP,
    RBL_FINDING_SOURCE,
    RBL_FINDING_PARTS
} rbl_finding_part;

typedef struct {
    rbl_finding_kind kind;
    const char *name;         /* of the kind, for JSON */
    const char *title;        /* for people */
    const char *confidence;   /* high, medium or low; NULL if it does not rest on samples */
    const rbl_thread *thread; /* the profile's, or NULL */
    const rbl_thread *holder; /* the one that held the GVL at the place, or NULL; a filter may have hidden it */
    rbl_string_id group;      /* the route or job that it is about, or 0 */
    rbl_function_id function; /* the Ruby code that spends the time, or 0 */
    int32_t line;
    rbl_frame_id entry;  /* the app's line that led there, or 0 */
    int64_t part, whole; /* its share is part / whole */
    int64_t saving;      /* the most time that a fix could save */
    struct {
        size_t start, end;
    } parts[RBL_FINDING_PARTS]; /* within `words` */
} rbl_finding;

/* Zeroed at first; its holder frees `words`, which is printable UTF-8. */
typedef struct {
    rbl_finding items[RBL_MAX_FINDINGS]; /* by falling `saving` */
    size_t len;
    rbl_buf words;
} rbl_findings;

/* A problem is classified by its source line whenever the file can be read, but the line is quoted only with
 * `sources`. False when memory runs out. */
bool rbl_findings_of(const rbl_profile *profile, const rbl_source_map *sources, rbl_findings *findings);

/* The same, for a report that goes on to use `analysis`. */
bool rbl_findings_in(rbl_analysis *analysis, const rbl_source_map *sources, rbl_findings *findings);

/* Only `slow_boot` and `slow_tests`, which is much less work. */
bool rbl_boot_and_suite_findings_of(const rbl_profile *profile, rbl_findings *findings);

static inline rbl_text rbl_finding_words(const rbl_findings *findings, const rbl_finding *finding,
                                         rbl_finding_part first, rbl_finding_part last) {
    size_t start = finding->parts[first].start;
    return (rbl_text){rbl_buf_text(&findings->words).bytes + start, finding->parts[last].end - start};
}

#endif
