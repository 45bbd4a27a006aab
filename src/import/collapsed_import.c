/* Collapsed stacks: `root;...;leaf WEIGHT` on each line. Weights are taken as microseconds, as rblens writes them. */
#include "import/importers.h"

#include <stdio.h>

/* Other tools write counts of samples. Weights this large are more likely times, and count as one sample per 1,000. */
enum { TIMES_TOTAL = 100000, TIMES_MEDIAN = 50, TIMES_PER_SAMPLE = 1000 };

static bool split_line(rbl_text line, rbl_text *frames, double *weight) {
    size_t at = line.len;
    while (at > 0 && line.bytes[at - 1] != ' ' && line.bytes[at - 1] != '\t') at--;
    rbl_text number = rbl_text_after(line, at);
    *frames = rbl_text_trim((rbl_text){line.bytes, at});
    return at > 0 && rbl_text_number(&number, weight) && number.len == 0;
}

bool rbl_looks_like_collapsed(rbl_text start, bool whole) {
    rbl_text rest = rbl_text_trim(start);
    rbl_text first = rbl_text_trim(rbl_text_line(&rest));
    double weight = 0;
    if (!whole && rest.len == 0) return memchr(first.bytes, ';', first.len) != NULL;
    return split_line(first, &rest, &weight);
}

/* rblens writes a byte that would break a line as \xNN. */
static rbl_text unescape(rbl_text name, rbl_buf *plain) {
    if (!memchr(name.bytes, '\\', name.len)) return name;
    plain->len = 0;
    while (name.len > 0) {
        uint32_t code = 0;
        bool escaped =
            name.len >= 4 && rbl_text_starts(name, "\\x") && rbl_text_hex((rbl_text){name.bytes + 2, 2}, &code);
        uint8_t byte = escaped ? (uint8_t)code : (uint8_t)name.bytes[0];
        rbl_buf_put(plain, &byte, 1);
        name = rbl_text_after(name, escaped ? 4 : 1);
    }
    return rbl_buf_text(plain);
}

static rbl_stack_id read_stack(rbl_builder *in, rbl_text frames, rbl_buf *plain) {
    rbl_stack_id stack = 0;
    while (frames.len > 0 && rbl_builder_ok(in)) {
        rbl_text name = unescape(rbl_text_split(&frames, ';'), plain);
        stack =
            rbl_builder_push(in, stack, rbl_builder_frame(in, rbl_builder_function(in, name, rbl_text_of(""), 0), 0));
    }
    rbl_builder_allocated(in, !plain->failed);
    return stack;
}

void rbl_import_collapsed(rbl_builder *in, rbl_text text) {
    in->format = "collapsed stacks";
    in->fileless = true;
    rbl_builder_open(in, RBL_MODE_WALL, 0);
    uint32_t thread = rbl_builder_thread(in, rbl_text_of(""), 0, 0, true);
    RBL_VEC(double) weights = {0};
    rbl_buf plain = {0};
    double total = 0;
    for (size_t number = 1; text.len > 0 && rbl_builder_ok(in); number++) {
        rbl_text line = rbl_text_trim(rbl_text_line(&text));
        rbl_text frames;
        double weight = 0;
        if (line.len == 0) continue;
        if (!split_line(line, &frames, &weight) || weight < 0) {
            in->status =
                rbl_fail(in->error, RBL_BAD_INPUT,
                         "%s cannot be read as collapsed stacks: line %zu does not end in a space and a weight. "
                         "Write it like 'main;work 12', or take it out.",
                         in->name, number);
            break;
        }
        rbl_builder_sample(in, (rbl_sample){.thread = thread, .stack = read_stack(in, frames, &plain)},
                           weight * (double)RBL_US);
        rbl_builder_allocated(in, RBL_VEC_PUSH(&weights, weight));
        total += weight;
    }
    bool times = total >= TIMES_TOTAL && rbl_median(weights.items, weights.len) >= TIMES_MEDIAN;
    rbl_builder_ticks(in, times ? total / TIMES_PER_SAMPLE : total, 0);
    rbl_builder_attribute(in, "ticks", rbl_text_of("estimated"));
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    rbl_builder_attribute(
        in, "note",
        rbl_text_of("Collapsed stacks have no unit. Their weights are shown as microseconds; if they are "
                    "counts, only shares mean much."));
    RBL_VEC_FREE(&weights);
    rbl_buf_free(&plain);
}
