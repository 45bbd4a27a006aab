/* Why the program is slow, in plain words. docs/reports.md gives the rule for each. */
#ifndef RBL_REPORT_FINDINGS_H
#define RBL_REPORT_FINDINGS_H

#include "base/output_stream.h"
#include "profile/profile.h"

typedef enum {
    RBL_FINDING_FEW_SAMPLES,
    RBL_FINDING_CPU_THROTTLED,
    RBL_FINDING_GVL_CONTENTION,
    RBL_FINDING_LOCK_WAIT,
    RBL_FINDING_IO_WAIT,
    RBL_FINDING_GC_PRESSURE,
    RBL_FINDING_CPU_BOUND,
    RBL_FINDING_MEMORY_GROWTH,
    RBL_FINDING_RETENTION,
    RBL_FINDING_ALLOCATION,
    RBL_FINDING_DOMINANT_METHOD,
    RBL_FINDING_KINDS,
} rbl_finding_kind;

typedef struct {
    rbl_finding_kind kind;
    const char *name, *title; /* of the kind: for JSON, and for people */
    const rbl_thread *thread; /* the profile's, or NULL */
    rbl_function_id function; /* its location, or 0 */
    int32_t line;
    int64_t part, whole;     /* its share is part / whole */
    size_t start, step, end; /* within `words`: the statement, a space, and from `step` on what to do next */
} rbl_finding;

/* Zeroed at first; its holder frees `words`, which is printable UTF-8. */
typedef struct {
    rbl_finding items[RBL_FINDING_KINDS]; /* the gravest first */
    size_t len;
    rbl_buf words;
} rbl_findings;

static inline rbl_text rbl_finding_statement(const rbl_findings *findings, const rbl_finding *finding) {
    return (rbl_text){rbl_buf_text(&findings->words).bytes + finding->start, finding->step - finding->start - 1};
}

static inline rbl_text rbl_finding_step(const rbl_findings *findings, const rbl_finding *finding) {
    return (rbl_text){rbl_buf_text(&findings->words).bytes + finding->step, finding->end - finding->step};
}

#endif
