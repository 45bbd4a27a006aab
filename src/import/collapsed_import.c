/* Collapsed stacks: `root;...;leaf WEIGHT` on each line. The file does not say what its weights are. */
#include "import/importers.h"

#include <math.h>

/* Other tools write counts of samples. Weights this large are rblens's microseconds, and count as one sample per 1,000.
 */
enum { TIMES_TOTAL = 100000, TIMES_MEDIAN = 50, TIMES_PER_SAMPLE = 1000 };

static bool split_line(rbl_text line, rbl_text *frames, double *weight) {
    size_t at = line.len;
    while (at > 0 && line.bytes[at - 1] != ' ' && line.bytes[at - 1] != '\t') at--;
    rbl_text number = rbl_text_after(line, at);
    *frames = rbl_text_trim((rbl_text){line.bytes, at});
    return at > 0 && rbl_text_number(&number, weight) && number.len == 0;
}

/* A lone CR ends a line too, or such a file would read as one stack. */
static rbl_text take_line(rbl_text *rest) {
    rbl_text line = {rest->bytes, 0};
    while (line.len < rest->len && line.bytes[line.len] != '\r' && line.bytes[line.len] != '\n') line.len++;
    *rest = rbl_text_after(*rest, line.len);
    *rest = rbl_text_after(*rest, rbl_text_starts(*rest, "\r\n") ? 2 : rest->len > 0);
    return line;
}

/* A name can begin with `#` too, as in `#<Class:Shop>#price`. */
static bool holds_no_stack(rbl_text line) {
    rbl_text frames;
    double weight = 0;
    if (!rbl_text_starts(line, "#")) return line.len == 0;
    return rbl_text_starts(line, "# ") || rbl_text_starts(line, "##") ||
           (!rbl_text_starts(line, "#<") && !split_line(line, &frames, &weight));
}

/* A later line may settle it, so that the error for a stray first line can name that line. */
bool rbl_looks_like_collapsed(rbl_text start, bool whole) {
    for (bool first = true; start.len > 0;) {
        rbl_text line = rbl_text_trim(take_line(&start));
        if (holds_no_stack(line)) continue;
        bool nested = memchr(line.bytes, ';', line.len) != NULL;
        double weight = 0;
        if (!whole && start.len == 0) return first && nested;
        if ((first || nested) && split_line(line, &line, &weight)) return true;
        first = false;
    }
    return false;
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

/* rbspy writes a frame as `NAME - FILE:LINE`, and a C method as `NAME [c function] - (unknown)`. */
static bool split_place(rbl_text *name, rbl_text *file, double *line) {
    size_t at = 0;
    while (at < name->len && !rbl_text_starts(rbl_text_after(*name, at), " - ")) at++;
    if (at == name->len) return false;
    rbl_text place = rbl_text_after(*name, at + strlen(" - "));
    size_t digits = place.len;
    while (digits > 0 && rbl_is_digit(place.bytes[digits - 1])) digits--;
    bool numbered = digits > 0 && digits < place.len && place.bytes[digits - 1] == ':';
    if (!numbered && !rbl_text_is(place, "(unknown)")) return false;
    *line = (double)rbl_text_count(rbl_text_after(place, digits), INT32_MAX);
    *file = (rbl_text){place.bytes, numbered ? digits - 1 : 0};
    name->len = at;
    return true;
}

static rbl_stack_id read_stack(rbl_builder *in, rbl_text frames, rbl_buf *plain) {
    rbl_stack_id stack = 0;
    while (frames.len > 0 && rbl_builder_ok(in)) {
        rbl_text name = unescape(rbl_text_split(&frames, ';'), plain);
        rbl_text file = rbl_text_of("");
        double line = 0;
        split_place(&name, &file, &line);
        stack = rbl_builder_push(in, stack, rbl_builder_frame(in, rbl_builder_function(in, name, file, 0), line));
    }
    rbl_builder_allocated(in, !plain->failed);
    return stack;
}

typedef struct {
    rbl_text rest, frames;
    size_t number;
    double weight;
} line_reader;

static bool next_line(rbl_builder *in, line_reader *lines) {
    while (lines->rest.len > 0 && rbl_builder_ok(in)) {
        rbl_text line = rbl_text_trim(take_line(&lines->rest));
        lines->number++;
        if (holds_no_stack(line)) continue;
        if (split_line(line, &lines->frames, &lines->weight) && lines->weight >= 0) return true;
        in->status = rbl_fail(in->error, RBL_BAD_INPUT,
                              "%s cannot be read as collapsed stacks: line %zu does not end in a space and a weight. "
                              "Write it like 'main;work 12', or take it out.",
                              in->name, lines->number);
    }
    return false;
}

/* A count is whole, so weights with fractions cannot be shown as counts. */
static bool holds_times(rbl_builder *in, rbl_text text, double *total) {
    RBL_VEC(double) weights = {0};
    bool placed = false;
    bool fractions = false;
    for (line_reader lines = {.rest = text}; next_line(in, &lines);) {
        rbl_text root = rbl_text_split(&lines.frames, ';');
        placed |= split_place(&root, &(rbl_text){0}, &(double){0});
        fractions |= lines.weight != floor(lines.weight);
        *total += lines.weight;
        rbl_builder_allocated(in, RBL_VEC_PUSH(&weights, lines.weight));
    }
    bool large = *total >= TIMES_TOTAL && rbl_median(weights.items, weights.len) >= TIMES_MEDIAN;
    RBL_VEC_FREE(&weights);
    return fractions || (large && !placed);
}

void rbl_import_collapsed(rbl_builder *in, rbl_text text) {
    in->format = "collapsed stacks";
    in->fileless = true;
    double total = 0;
    bool times = holds_times(in, text, &total);
    rbl_builder_open(in, times ? RBL_MODE_WALL : RBL_MODE_SAMPLES, 0);
    uint32_t thread = rbl_builder_thread(in, rbl_text_of(""), 0, 0, true);
    rbl_buf plain = {0};
    for (line_reader lines = {.rest = text}; next_line(in, &lines);) {
        rbl_builder_sample(in, (rbl_sample){.thread = thread, .stack = read_stack(in, lines.frames, &plain)},
                           times ? lines.weight * (double)RBL_US : lines.weight);
    }
    rbl_builder_ticks(in, times ? total / TIMES_PER_SAMPLE : total, 0);
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    if (times) {
        rbl_builder_attribute(in, "ticks", rbl_text_of("estimated"));
        rbl_builder_attribute(in, "note",
                              rbl_text_of("Collapsed stacks have no unit. These weights do not look like counts, so "
                                          "they are shown as microseconds, "
                                          "as rblens writes them. If they are not, only shares mean much."));
    }
    rbl_buf_free(&plain);
}
