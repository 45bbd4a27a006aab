#include "report/retained_report.h"

#include "analysis/peak_totals.h"
#include "base/text.h"

/* Of a long chain, the first FIRST_STEPS and the last LAST_STEPS are shown. MAX_STEP is in bytes. */
enum { FIRST_STEPS = 3, LAST_STEPS = 3, MAX_STEP = 80, MAX_ROWS = 8 };

/* The text report shows a peak whose spike is at least this many bytes. */
enum { LEAST_SPIKE = 1 << 20 };

static const struct {
    const char *name, *phrase;
} WALK_ENDS[RBL_WALK_ENDS] = {
    [RBL_WALK_WHOLE] = {NULL, ""},
    [RBL_WALK_TIME] = {"time",
                       " It reached its time limit, so some holders are missing; a longer recording has a higher one."},
    [RBL_WALK_MEMORY] = {"memory", " It reached its memory limit, so some holders are missing."},
    [RBL_WALK_RACTORS] = {"ractors", "Holders are missing: the heap cannot be walked while a second Ractor runs."},
};

static void put_last_step(const rbl_page *page, rbl_text class, int64_t length) {
    rbl_out_puts(page->out, class.len && class.bytes[0] && strchr("AEIOU", class.bytes[0]) ? ", an " : ", a ");
    rbl_page_text(page, class, MAX_STEP);
    if (!length) return;
    bool is_string = rbl_text_ends(class, "String") || rbl_text_ends(class, "Buffer");
    rbl_out_printf(page->out, " of %s", (is_string ? rbl_format_bytes(length) : rbl_format_count(length)).text);
}

void rbl_page_holder(const rbl_page *page, rbl_string_id id) {
    rbl_holder holder = rbl_holder_of(&page->profile->tables, id);
    size_t count = 0;
    for (size_t i = 0; i < holder.steps.len; i++) count += holder.steps.bytes[i] == RBL_HOLDER_SEPARATOR;
    for (size_t i = 0; i < count; i++) {
        rbl_text step = rbl_text_split(&holder.steps, RBL_HOLDER_SEPARATOR);
        if (i > 0 && i == count - 1 && (holder.length || count == 2) && !rbl_text_starts(step, "(")) {
            put_last_step(page, step, holder.length);
        } else if (i < FIRST_STEPS || i + LAST_STEPS >= count || count == FIRST_STEPS + LAST_STEPS + 1) {
            rbl_out_puts(page->out, i ? " > " : "");
            rbl_page_text(page, step, MAX_STEP);
        } else if (i == FIRST_STEPS) {
            rbl_out_puts(page->out, " > ...");
        }
    }
}

static void put_walk(const rbl_page *page) {
    rbl_walk_summary walk = rbl_total_walks(page->profile);
    if (!walk.count && !walk.end) return;
    rbl_page_style(page, walk.end ? RBL_STYLE_WARNING : RBL_STYLE_FAINT);
    rbl_out_puts(page->out, "  ");
    if (walk.end != RBL_WALK_RACTORS) {
        rbl_out_printf(page->out, "The walk of %s objects paused the program for %s",
                       rbl_format_count(walk.objects).text, rbl_format_time(walk.pause).text);
        if (walk.longest_pause > walk.pause)
            rbl_out_printf(page->out, "; the longest other pause was %s", rbl_format_time(walk.longest_pause).text);
        rbl_out_char(page->out, '.');
    }
    rbl_out_puts(page->out, WALK_ENDS[walk.end].phrase);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    rbl_out_char(page->out, '\n');
}

static void put_amounts(const rbl_page *page, int64_t bytes, int64_t whole, int64_t objects) {
    rbl_out_printf(page->out, "  %6s %8s %12s  ", rbl_format_percent(bytes, whole).text, rbl_format_bytes(bytes).text,
                   rbl_format_count(objects).text);
}

static void put_holders(const rbl_page *page, const rbl_holders *holders, size_t limit) {
    if (holders->chains.len == 0 && !rbl_total_walks(page->profile).end) return;
    int64_t bytes = 0;
    for (size_t i = 0; i < page->profile->samples.len; i++)
        bytes += page->profile->samples.items[i].values[RBL_VALUE_BYTES];
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, "Still alive, by what holds them");
    rbl_page_end_heading(page, "            bytes      objects  held by");
    for (size_t i = 0; i < holders->chains.len && i < limit; i++) {
        put_amounts(page, holders->chains.items[i].bytes, bytes, holders->chains.items[i].objects);
        rbl_page_holder(page, holders->chains.items[i].holder);
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, holders->chains.len, limit, "--json lists them all");
    put_walk(page);
}

static void put_peak(const rbl_page *page, const rbl_peak *peak, size_t limit) {
    if (peak->spike < LEAST_SPIKE || peak->bytes <= peak->kept) return;
    rbl_page_begin_heading(page);
    rbl_out_printf(page->out, "In the heap at its peak, %s in: %s", rbl_format_time(peak->time).text,
                   rbl_format_bytes(peak->bytes).text);
    if (page->many_pids) rbl_out_printf(page->out, " in process %u", page->profile->processes.items[peak->process].pid);
    rbl_page_end_heading(page, "            bytes      objects  at the end  made by");
    for (size_t i = 0; i < peak->lines.len && i < limit; i++) {
        const rbl_peak_line *line = &peak->lines.items[i];
        put_amounts(page, line->bytes, peak->bytes, line->objects);
        rbl_out_printf(page->out, "%10s  ", rbl_format_bytes(line->kept).text);
        const rbl_frame *frame = line->frame ? rbl_frame_at(&page->profile->tables, line->frame) : NULL;
        if (frame) rbl_page_mention(page, frame->function, frame->line);
        rbl_out_puts(page->out, frame ? "\n" : RBL_NAME_LOST "\n");
    }
    rbl_page_more(page, peak->lines.len, limit, "--json lists them all");
}

bool rbl_page_retained(const rbl_page *page, rbl_analysis *analysis, size_t limit) {
    if (!rbl_analysis_need(analysis, RBL_NEED_RETAINED)) return false;
    put_peak(page, &analysis->peak, limit ? limit : MAX_ROWS);
    put_holders(page, &analysis->holders, limit ? limit : MAX_ROWS);
    return true;
}

static void put_chain(rbl_json *to, rbl_string_id id) {
    rbl_holder holder = rbl_holder_of(&to->profile->tables, id);
    rbl_json_begin(rbl_json_key(to, "held_by"), '[');
    while (holder.steps.len) rbl_json_text(rbl_json_separate(to), rbl_text_split(&holder.steps, RBL_HOLDER_SEPARATOR));
    rbl_json_end(to, ']');
    rbl_json_int_or_null(rbl_json_key(to, "holder_length"), holder.length);
}

void rbl_json_site_holder(rbl_json *to, const rbl_holders *holders, const rbl_object_row *site) {
    if (to->profile->mode != RBL_MODE_RETAINED) return;
    rbl_site_holders found = rbl_holders_of_site(holders, site);
    put_chain(to, found.largest.holder);
    rbl_json_int(rbl_json_key(to, "held_bytes"), found.largest.bytes);
    rbl_json_int(rbl_json_key(to, "grown_bytes"), found.grown);
}

const char *rbl_walk_end_name(rbl_walk_end end) {
    return WALK_ENDS[end].name;
}

static void put_json_walk(rbl_json *to) {
    rbl_walk_summary walk = rbl_total_walks(to->profile);
    rbl_json_top_key(to, "heap_walk");
    if (!walk.count && !walk.end) {
        rbl_json_literal(to, "null");
        return;
    }
    rbl_json_begin(to, '{');
    rbl_json_int(rbl_json_key(to, "objects"), walk.objects);
    rbl_json_seconds(rbl_json_key(to, "pause"), walk.pause);
    rbl_json_seconds(rbl_json_key(to, "longest_pause"), walk.longest_pause);
    rbl_json_word(rbl_json_key(to, "stopped_by"), rbl_walk_end_name(walk.end));
    rbl_json_end(to, '}');
}

static void put_json_peak(rbl_json *to, const rbl_peak *peak) {
    rbl_json_top_key(to, "peak");
    if (peak->lines.len == 0) {
        rbl_json_literal(to, "null");
        return;
    }
    rbl_json_begin(to, '{');
    rbl_json_seconds(rbl_json_key(to, "time"), peak->time);
    rbl_json_int(rbl_json_key(to, "pid"), to->profile->processes.items[peak->process].pid);
    rbl_json_int(rbl_json_key(to, "bytes"), peak->bytes);
    rbl_json_int(rbl_json_key(to, "bytes_at_end"), peak->kept);
    rbl_json_begin(rbl_json_key(to, "sites"), '[');
    for (const rbl_peak_line *line = peak->lines.items; line < peak->lines.items + peak->lines.len; line++) {
        rbl_json_begin_row(to);
        rbl_json_string_or_null(rbl_json_key(to, "class"), line->heaviest.class_name);
        rbl_json_int(rbl_json_key(to, "objects"), line->objects);
        rbl_json_int(rbl_json_key(to, "bytes"), line->bytes);
        rbl_json_int(rbl_json_key(to, "garbage_bytes"), line->garbage);
        rbl_json_int(rbl_json_key(to, "bytes_at_end"), line->kept);
        rbl_json_frame(to, line->frame);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_json_end(to, '}');
}

void rbl_json_retained(rbl_json *to, const rbl_holders *holders, const rbl_peak *peak) {
    if (to->profile->mode != RBL_MODE_RETAINED) return;
    rbl_json_begin(rbl_json_top_key(to, "holders"), '[');
    for (size_t i = 0; i < holders->chains.len; i++) {
        rbl_json_begin_row(to);
        put_chain(to, holders->chains.items[i].holder);
        rbl_json_int(rbl_json_key(to, "objects"), holders->chains.items[i].objects);
        rbl_json_int(rbl_json_key(to, "bytes"), holders->chains.items[i].bytes);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    put_json_walk(to);
    put_json_peak(to, peak);
}
