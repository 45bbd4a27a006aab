#include "report/memory_timeline_report.h"

#include "analysis/memory_timeline.h"
#include "report/finding_text.h"

enum { MAX_LINES = 4, MAX_POINTS = 250 };

static const char *const KEYS[RBL_MEMORY_COUNTERS] = {
    [RBL_MEMORY_RSS] = "rss",
    [RBL_MEMORY_HEAP_BYTES] = "heap_bytes",
    [RBL_MEMORY_HEAP_SLOTS] = "heap_slots",
    [RBL_MEMORY_LIVE_SLOTS] = "live_slots",
    [RBL_MEMORY_ALLOCATED] = "allocations",
    [RBL_MEMORY_MINOR_GCS] = "minor_gcs",
    [RBL_MEMORY_MAJOR_GCS] = "major_gcs",
};

static bool knows(const rbl_memory_track *track, rbl_memory_counter counter) {
    return track->known >> counter & 1;
}

static void put_change(rbl_out *out, const char *name, rbl_formatted first, rbl_formatted last) {
    rbl_out_printf(out, " %s %s", name, first.text);
    if (strcmp(first.text, last.text) != 0) rbl_out_printf(out, " to %s", last.text);
}

static void put_line(const rbl_page *page, const rbl_memory_track *track) {
    rbl_out *out = page->out;
    rbl_out_puts(out, "Memory");
    if (page->many_pids) rbl_out_printf(out, " of pid %u", (unsigned)track->pid);
    const char *separator = ":";
    if (knows(track, RBL_MEMORY_RSS)) {
        int64_t ends = rbl_max(track->first[RBL_MEMORY_RSS], track->last[RBL_MEMORY_RSS]);
        int64_t peak = track->peak->values[RBL_MEMORY_RSS];
        rbl_out_puts(out, separator);
        put_change(out, "RSS", rbl_format_bytes(track->first[RBL_MEMORY_RSS]),
                   rbl_format_bytes(track->last[RBL_MEMORY_RSS]));
        if (!rbl_is_at_least(ends, peak, 95))
            rbl_out_printf(out, ", and %s at %s", rbl_format_bytes(peak).text, rbl_format_time(track->peak->time).text);
        separator = ";";
    }
    if (knows(track, RBL_MEMORY_HEAP_SLOTS)) {
        rbl_out_puts(out, separator);
        put_change(out, "heap slots", rbl_format_count(track->first[RBL_MEMORY_HEAP_SLOTS]),
                   rbl_format_count(track->last[RBL_MEMORY_HEAP_SLOTS]));
        separator = ";";
    }
    if (knows(track, RBL_MEMORY_MINOR_GCS)) {
        rbl_out_printf(out, "%s %s minor and %s major GCs", separator,
                       rbl_format_count(track->totals[RBL_MEMORY_MINOR_GCS]).text,
                       rbl_format_count(track->totals[RBL_MEMORY_MAJOR_GCS]).text);
    }
    rbl_out_puts(out, ".\n");
}

bool rbl_page_memory_timeline(const rbl_page *page) {
    rbl_memory_timeline timeline = {0};
    bool done = rbl_memory_timeline_find(page->profile, &timeline);
    for (size_t i = 0; done && i < timeline.len && i < MAX_LINES; i++) put_line(page, &timeline.items[i]);
    if (done) rbl_page_more(page, timeline.len, MAX_LINES, "--json lists every process's memory");
    rbl_memory_timeline_free(&timeline);
    return done;
}

static void put_known(rbl_json *to, bool known, int64_t value) {
    if (known) rbl_json_int(to, value);
    if (!known) rbl_json_literal(to, "null");
}

/* RBL_MEMORY_COUNTERS stands for the times. */
static void put_column(rbl_json *to, const rbl_memory_track *track, rbl_memory_counter counter) {
    bool times = counter == RBL_MEMORY_COUNTERS;
    rbl_json_key(to, times ? "time" : KEYS[counter]);
    if (!times && !knows(track, counter)) return rbl_json_literal(to, "null");
    rbl_json_begin(to, '[');
    for (size_t point = 0, at = 0; (at = rbl_memory_track_point(track, point, MAX_POINTS)) < track->len; point++) {
        const rbl_memory_reading *reading = &track->items[at];
        rbl_json_separate(to);
        if (times) rbl_json_seconds(to, reading->time);
        if (!times) put_known(to, rbl_memory_knows(reading, counter), reading->values[counter]);
    }
    rbl_json_end(to, ']');
}

static void put_track(rbl_json *to, const rbl_memory_track *track) {
    rbl_json_begin_row(to);
    rbl_json_int(rbl_json_key(to, "pid"), track->pid);
    put_known(rbl_json_key(to, "peak_rss"), knows(track, RBL_MEMORY_RSS), track->peak->values[RBL_MEMORY_RSS]);
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        int64_t value = i < RBL_MEMORY_ALLOCATED ? track->last[i] : track->totals[i];
        if (KEYS[i]) put_known(rbl_json_key(to, KEYS[i]), knows(track, i), value);
    }
    rbl_json_begin(rbl_json_key(to, "timeline"), '{');
    put_column(to, track, RBL_MEMORY_COUNTERS);
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        if (KEYS[i]) put_column(to, track, i);
    }
    rbl_json_end(to, '}');
    rbl_json_end(to, '}');
}

bool rbl_json_memory_timeline(rbl_json *to) {
    if (to->profile->memory.len == 0) return true;
    rbl_memory_timeline timeline = {0};
    bool done = rbl_memory_timeline_find(to->profile, &timeline);
    rbl_json_begin(rbl_json_top_key(to, "memory"), '[');
    for (size_t i = 0; done && i < timeline.len; i++) put_track(to, &timeline.items[i]);
    rbl_json_end(to, ']');
    rbl_memory_timeline_free(&timeline);
    return done;
}

static void put_growth(rbl_rule_context *context, uint32_t pid, rbl_rss_growth growth) {
    rbl_out *out = context->page.out;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_RSS_GROWTH});
    rbl_out_puts(out, "RSS");
    if (context->page.many_pids) rbl_out_printf(out, " of pid %u", (unsigned)pid);
    rbl_out_printf(out, " grew%s by %s between %s and %s, while Ruby's heap ", growth.steady ? " steadily" : "",
                   rbl_format_bytes(growth.rss).text, rbl_format_time(growth.start).text,
                   rbl_format_time(growth.end).text);
    if (growth.heap) rbl_out_printf(out, "grew by only %s", rbl_format_bytes(growth.heap).text);
    if (!growth.heap) rbl_out_puts(out, "did not");
    rbl_out_puts(out, growth.malloced
                          ? ". Ruby's allocator was busy, so it may be the contents of large Strings, Arrays "
                            "or Hashes"
                          : ". That points to C code (an extension or a JIT) or to fragmentation");
    rbl_finding_end(context, NULL,
                    growth.malloced
                        ? "--mode retained shows those; if it finds none, suspect C code or fragmentation."
                        : "Try MALLOC_ARENA_MAX=2 or jemalloc; if it still grows, look for the leak with heaptrack.");
}

/* Any program that reads a large file has a step in Ruby's allocator, and retained mode shows those bytes itself. */
void rbl_rule_rss_growth(rbl_rule_context *context) {
    rbl_memory_timeline timeline = {0};
    context->failed |= !rbl_memory_timeline_find(context->profile, &timeline);
    rbl_rss_growth most = {0};
    uint32_t pid = 0;
    for (size_t i = 0; !context->failed && i < timeline.len; i++) {
        rbl_rss_growth growth = rbl_rss_growth_find(context->profile, &timeline.items[i]);
        bool telling = !growth.malloced || (growth.steady && context->profile->mode != RBL_MODE_RETAINED);
        if (!telling || growth.rss <= most.rss) continue;
        most = growth;
        pid = timeline.items[i].pid;
    }
    if (most.rss) put_growth(context, pid, most);
    rbl_memory_timeline_free(&timeline);
}
