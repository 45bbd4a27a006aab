/* The text and the Markdown have the same rows, and differ only in how they write a cell. */
#include "report/diff_report.h"

#include "base/text.h"
#include "report/diff_summary.h"
#include "report/markdown_escape.h"

enum { MAX_NAME = 300 };

typedef struct {
    const rbl_diff *diff;
    rbl_page page;
    bool markdown;
    size_t limit;
} diff_writer;

static void put_code(const diff_writer *w, rbl_text text) {
    if (w->markdown) rbl_markdown_code(w->page.out, text);
    if (!w->markdown) rbl_page_text(&w->page, text, MAX_NAME);
}

static void put_file(const diff_writer *w, const rbl_diff_place *place) {
    put_code(w, place->short_file);
    if (place->line) rbl_out_printf(w->page.out, ":%d", (int)place->line);
}

static void begin_table(const diff_writer *w, const char *title, const char *subject) {
    rbl_out *out = w->page.out;
    if (w->markdown) {
        rbl_out_printf(out, "\n#### %s\n\n| Before | After | Change | %s | |\n|--:|--:|--:|:--|:--|\n", title, subject);
        return;
    }
    rbl_page_begin_heading(&w->page);
    rbl_out_puts(out, title);
    rbl_page_end_heading(&w->page, "     before      after     change");
}

static void begin_row(const diff_writer *w, rbl_mode mode, const double values[RBL_SIDES], rbl_text name) {
    rbl_formatted before = rbl_format_cost(mode, values[RBL_BEFORE]);
    rbl_formatted after = rbl_format_cost(mode, values[RBL_AFTER]);
    rbl_formatted rise = rbl_format_difference(mode, values[RBL_AFTER] - values[RBL_BEFORE]);
    if (w->markdown) rbl_out_printf(w->page.out, "| %s | %s | %s | ", before.text, after.text, rise.text);
    if (!w->markdown) rbl_out_printf(w->page.out, "  %9s  %9s  %9s  ", before.text, after.text, rise.text);
    put_code(w, name);
    if (w->markdown) rbl_out_puts(w->page.out, " |");
}

static void end_row(const diff_writer *w) {
    rbl_out_puts(w->page.out, w->markdown ? " |\n" : "\n");
}

static void end_table(const diff_writer *w, size_t rows) {
    if (!w->markdown) rbl_page_more(&w->page, rows, w->limit, "raise --limit");
    if (w->markdown && rows > w->limit) rbl_out_printf(w->page.out, "\n%zu more.\n", rows - w->limit);
}

/* "called by Cart#total (cart.rb:12)", on a line of its own in the text. */
static void put_related(const diff_writer *w, const char *relation, rbl_side side, rbl_frame_id frame) {
    if (!frame) return;
    rbl_diff_place place = rbl_diff_place_of(w->diff, side, frame);
    rbl_out_printf(w->page.out, w->markdown ? " %s " : "\n                                     %s ", relation);
    put_code(w, place.method);
    if (place.file.len == 0) return;
    rbl_out_puts(w->page.out, " (");
    put_file(w, &place);
    rbl_out_char(w->page.out, ')');
}

static void put_change(const diff_writer *w, const rbl_change *change) {
    const rbl_diff *diff = w->diff;
    rbl_side side = rbl_dearer_side(change->rise);
    rbl_diff_place place = rbl_diff_place_of(diff, side, change->line);
    const char *note = change->absent ? rbl_change_presence(change) : change->own ? "own code" : NULL;
    begin_row(w, diff->mode, change->costs, rbl_name_of(&diff->merged.tables, change->method));
    if (place.file.len > 0) {
        rbl_out_puts(w->page.out, w->markdown ? " " : "  ");
        put_file(w, &place);
    }
    if (note) rbl_out_printf(w->page.out, " (%s)", note);
    put_related(w, "called by", side, change->caller);
    put_related(w, "mostly in", side, change->callee);
    end_row(w);
}

static void put_count(const diff_writer *w, const rbl_count_change *count) {
    begin_row(w, RBL_MODE_ALLOC, count->counts, rbl_string_at(&w->diff->merged.tables, count->name));
    put_related(w, "raised in", rbl_dearer_side(count->counts[RBL_AFTER] - count->counts[RBL_BEFORE]), count->line);
    end_row(w);
}

static void put_groups(const diff_writer *w) {
    const rbl_diff *diff = w->diff;
    begin_table(w, diff->by_request ? "Groups, for one request of each" : "Groups", "Name");
    for (size_t i = 0; i < diff->groups.len && i < w->limit; i++) {
        const rbl_group_change *group = &diff->groups.items[i];
        begin_row(w, diff->mode, group->costs, rbl_string_at(&diff->merged.tables, group->name));
        if (!group->significant) rbl_out_puts(w->page.out, " (within noise)");
        end_row(w);
    }
    end_table(w, diff->groups.len);
}

static void put_tables(const diff_writer *w) {
    const rbl_diff *diff = w->diff;
    if (diff->by) put_groups(w);
    if (diff->changes.len > 0) begin_table(w, "Changes", "Method");
    for (size_t i = 0; i < diff->changes.len && i < w->limit; i++) put_change(w, &diff->changes.items[i]);
    end_table(w, diff->changes.len);
    if (diff->changes.len == 0) rbl_out_puts(w->page.out, "\nNo method changed beyond noise.\n");

    if (diff->counts.len > 0) begin_table(w, "Counts", "Span or exception");
    for (size_t i = 0; i < diff->counts.len && i < w->limit; i++) put_count(w, &diff->counts.items[i]);
    end_table(w, diff->counts.len);
}

static bool put_all(const diff_writer *w) {
    rbl_out *out = w->page.out;
    rbl_buf summary = {0};
    bool done = rbl_diff_summary(w->diff, &summary);
    if (w->markdown) rbl_out_puts(out, "### Profiles compared\n");
    for (rbl_text rest = rbl_buf_text(&summary); done && rest.len > 0;) {
        bool first = rest.len == summary.len;
        rbl_text line = rbl_text_line(&rest);
        if (w->markdown) {
            rbl_out_puts(out, first ? "\n**" : "\n");
            rbl_markdown_text(out, line);
            rbl_out_puts(out, first ? "**\n" : "\n");
            continue;
        }
        if (first) rbl_page_style(&w->page, RBL_STYLE_HEADING);
        rbl_out_put(out, line.bytes, line.len);
        if (first) rbl_page_style(&w->page, RBL_STYLE_PLAIN);
        rbl_out_char(out, '\n');
    }
    if (done) put_tables(w);
    rbl_buf_free(&summary);
    return done;
}

bool rbl_diff_text(const rbl_diff *diff, size_t limit, bool colour, rbl_out *out) {
    return put_all(&(diff_writer){diff, rbl_page_of(&diff->merged, out, colour), false, limit});
}

bool rbl_diff_markdown(const rbl_diff *diff, size_t limit, rbl_out *out) {
    return put_all(&(diff_writer){diff, rbl_page_of(&diff->merged, out, false), true, limit});
}
