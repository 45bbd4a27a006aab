/* A flame graph as one SVG file that loads nothing. It grows downwards, so a deep one still opens at its root. */

#include "base/text.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/flamegraph_diff.h"
#include "export/flamegraph_layout.h"
#include "export/units.h"
#include "report/diff_summary.h"

/* In pixels, except LETTER, the width of a letter in a box. LETTER and all computed positions are in 1/100 pixel. */
enum { WIDTH = 1200, MARGIN = 16, ROW = 18, PADDING = 4, LINE = 20, HEADING = 64, LETTER = 665, CENTS = 100 };
enum { MAX_TITLE = 90, MAX_CHANGES = 5, MAX_FOLDED_NAMES = 3, MAX_NAME = 24, FIRST_WIDE_LETTER = 0x2E80 };

/* The script is one call of this macro, and a semicolon. */
#define rblScript(...) static const char SCRIPT[] = #__VA_ARGS__
#include "export/flamegraph_script.js"

static const char STYLE[] =
    "text{font:12px system-ui,'Segoe UI',Helvetica,Arial,sans-serif;fill:#5b6470}"
    "#title{font-size:17px;font-weight:600;fill:#1c2128}#hint{text-anchor:end}"
    "#boxes text{font:11px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1c2128;pointer-events:none}"
    "#boxes g{cursor:pointer}#boxes g:hover rect{stroke:#1c2128}"
    ".change{cursor:pointer;fill:#1c2128}.change:hover{text-decoration:underline}"
    ".thread rect{fill:#454d59}#boxes .thread text{fill:#fff}"
    ".hidden{display:none}.caller{opacity:.55}.searching #boxes g:not(.match){opacity:.3}"
    "input{box-sizing:border-box;width:100%;height:100%;padding:0 8px;font:12px system-ui,sans-serif;"
    "border:1px solid #c9ccd1;border-radius:4px;outline-offset:-2px}";

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    rbl_flame_layout layout;
    const rbl_diff *diff; /* or NULL */
    rbl_buf summary;      /* of the comparison */
    rbl_mode mode;
    int64_t total;
    bool with_pid;
    rbl_string_id script;
    int top; /* of the first row of boxes */
    rbl_buf title;
} flamegraph;

static const char *replace_in_xml(char letter) {
    return letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : letter == '&' ? "&amp;" : NULL;
}

static const char *replace_in_attribute(char letter) {
    return letter == '"' ? "&quot;" : replace_in_xml(letter);
}

/* The bytes of `name` that fit in `columns` letters, where an East Asian one counts twice. */
static size_t fitting_bytes(rbl_text name, int64_t columns) {
    size_t at = 0;
    while (at < name.len) {
        uint32_t code = 0;
        size_t len = rbl_utf8_next((rbl_text){name.bytes + at, name.len - at}, &code);
        columns -= len == 0 || code < ' ' ? (int)strlen("\\xNN") : code < FIRST_WIDE_LETTER ? 1 : 2;
        if (columns < 0) break;
        at += len ? len : 1;
    }
    return at;
}

static void put_fitted(rbl_out *out, rbl_text name, int64_t width) {
    int64_t columns = (width - 2 * PADDING * CENTS) / LETTER;
    if (columns < 3) return;
    bool fits = fitting_bytes(name, columns) == name.len;
    rbl_put_shortened(out, name, fits ? name.len : fitting_bytes(name, columns - 1), replace_in_xml);
}

static void put_pixels(rbl_out *out, const char *attribute, int64_t cents) {
    rbl_out_printf(out, " %s=\"", attribute);
    rbl_out_decimal(out, cents, 2);
    rbl_out_char(out, '"');
}

static rbl_text box_name(flamegraph *w, const rbl_node *node) {
    if (node->depth == 0) return rbl_text_of("all");
    if (node->branch) return rbl_thread_title(w->profile, node->key, w->with_pid, &w->title);
    return rbl_function_name(&w->profile->tables, node->key);
}

static const char *fill_of(const flamegraph *w, const rbl_node *node) {
    if (w->diff) return rbl_flame_shift_of(w->diff, &w->layout, node).fill;
    return rbl_style_of(rbl_category_of(&w->profile->tables, node->key))->fill;
}

static void put_shift(const flamegraph *w, const rbl_node *node) {
    rbl_flame_shift shift = rbl_flame_shift_of(w->diff, &w->layout, node);
    rbl_out_printf(w->out, "\nbefore %s, after %s (", rbl_format_cost(w->mode, shift.costs[RBL_BEFORE]).text,
                   rbl_format_cost(w->mode, shift.costs[RBL_AFTER]).text);
    rbl_put_share(w->out, node->total, w->total);
    rbl_out_printf(w->out, ")\n%s%s",
                   rbl_format_difference(w->mode, shift.costs[RBL_AFTER] - shift.costs[RBL_BEFORE]).text,
                   shift.significant ? "" : ", within noise");
}

static void put_weights(const flamegraph *w, const rbl_node *node) {
    rbl_out_puts(w->out, "\ntotal ");
    rbl_put_cost(w->out, node->total, w->total, w->mode);
    if (node->self == 0) return;
    rbl_out_puts(w->out, ", self ");
    rbl_put_cost(w->out, node->self, w->total, w->mode);
}

/* The script takes the name from the first line. */
static void put_tooltip(flamegraph *w, const rbl_node *node, rbl_text name) {
    const rbl_tables *tables = &w->profile->tables;
    rbl_out_puts(w->out, "<title>");
    rbl_out_printable(w->out, name, replace_in_xml);
    const rbl_function *function = node->branch ? NULL : rbl_function_at(tables, node->key);
    if (function && function->file) {
        rbl_out_char(w->out, '\n');
        rbl_out_printable(w->out, rbl_string_at(tables, function->file), replace_in_xml);
        rbl_out_printf(w->out, ":%d", (int)function->line);
    }
    (w->diff ? put_shift : put_weights)(w, node);
    rbl_out_puts(w->out, "</title>");
}

static void put_box(flamegraph *w, const rbl_flame_box *box) {
    const rbl_node *node = &w->layout.tree.nodes.items[box->node];
    rbl_out *out = w->out;
    rbl_text name = box_name(w, node);
    int64_t x = MARGIN * CENTS + rbl_scale((WIDTH - 2 * MARGIN) * CENTS, box->start, w->total);
    int64_t width = rbl_scale((WIDTH - 2 * MARGIN) * CENTS, node->total, w->total);
    int y = w->top + (int)node->depth * ROW;

    rbl_out_printf(out, "<g%s data-start=\"%lld\" data-weight=\"%lld\" data-depth=\"%u\"",
                   node->branch ? " class=\"thread\"" : "", (long long)box->start, (long long)node->total,
                   (unsigned)node->depth);
    size_t change = w->diff ? rbl_flame_shift_of(w->diff, &w->layout, node).change : 0;
    if (change) rbl_out_printf(out, " data-change=\"%zu\"", change);
    rbl_text label = node->branch ? name : rbl_function_title(w->profile, node->key, w->script, &w->title);
    if (label.len != name.len) {
        rbl_out_puts(out, " data-label=\"");
        rbl_out_printable(out, label, replace_in_attribute);
        rbl_out_char(out, '"');
    }
    rbl_out_char(out, '>');
    put_tooltip(w, node, name);
    rbl_out_puts(out, "<rect");
    put_pixels(out, "x", x);
    put_pixels(out, "width", width > 2 * CENTS ? width - CENTS : width);
    if (!node->branch) rbl_out_printf(out, " fill=\"%s\"", fill_of(w, node));
    rbl_out_printf(out, " y=\"%d\" height=\"%d\" rx=\"2\"/><text y=\"%d\"", y, ROW - 1, y + 12);
    put_pixels(out, "x", x + PADDING * CENTS);
    rbl_out_char(out, '>');
    put_fitted(out, label, width);
    rbl_out_puts(out, "</text></g>\n");
}

static void put_recording(flamegraph *w) {
    rbl_text ruby = rbl_profile_attribute(w->profile, "ruby");
    rbl_put_amount(w->out, w->total, w->mode);
    if (w->mode == RBL_MODE_SAMPLES) return;
    rbl_out_printf(w->out, " of %s, recorded over ", rbl_weight_name(w->profile->mode));
    rbl_put_amount(w->out, w->profile->duration, RBL_MODE_WALL);
    if (ruby.len > 0) rbl_out_puts(w->out, " on Ruby ");
    rbl_put_shortened(w->out, ruby, MAX_NAME, replace_in_xml);
}

/* Keeps the end of a long path, where two files differ. */
static void put_file_name(const flamegraph *w, rbl_side side) {
    rbl_text name = rbl_text_of(w->diff->sides[side].name ? w->diff->sides[side].name : "");
    if (name.len > MAX_TITLE / 2) {
        name = rbl_text_after(name, name.len - MAX_TITLE / 2);
        while (name.len > 0 && (name.bytes[0] & 0xC0) == 0x80) name = rbl_text_after(name, 1);
        rbl_out_puts(w->out, "…");
    }
    rbl_out_printable(w->out, name, replace_in_xml);
}

static void put_heading(flamegraph *w) {
    rbl_out_printf(w->out, "<text id=\"title\" x=\"%d\" y=\"30\">", MARGIN);
    if (w->diff) {
        put_file_name(w, RBL_BEFORE);
        rbl_out_puts(w->out, " → ");
        put_file_name(w, RBL_AFTER);
    } else {
        rbl_put_shortened(w->out, rbl_profile_title(w->profile), MAX_TITLE, replace_in_xml);
    }
    rbl_out_printf(w->out, "</text>\n<text id=\"summary\" x=\"%d\" y=\"50\">", MARGIN);
    rbl_text summary = rbl_buf_text(&w->summary);
    if (w->diff) rbl_out_printable(w->out, rbl_text_line(&summary), replace_in_xml);
    if (!w->diff) put_recording(w);
    rbl_out_printf(w->out,
                   "</text>\n<g transform=\"translate(-%d)\"><text id=\"hint\" x=\"100%%\" y=\"56\"/></g>"
                   "<foreignObject id=\"search\" x=\"100%%\" y=\"14\" width=\"220\" height=\"26\""
                   " transform=\"translate(-%d)\"/>\n",
                   MARGIN, MARGIN + 220);
}

/* Writes each category's colour and share of self weight. The browser spaces them, since only it knows the font. */
static void put_legend(flamegraph *w, int y) {
    rbl_out_printf(w->out, "<text id=\"legend\" x=\"%d\" y=\"%d\">", MARGIN, y);
    int gap = 0;
    for (rbl_category category = 0; category < RBL_CATEGORIES; category++) {
        if (w->layout.categories[category] == 0) continue;
        const rbl_category_style *style = rbl_style_of(category);
        rbl_out_printf(w->out, "<tspan dx=\"%d\" fill=\"%s\" font-size=\"16\">■</tspan> %s ", gap, style->fill,
                       style->name);
        rbl_put_share(w->out, w->layout.categories[category], w->total);
        gap = MARGIN;
    }
    rbl_out_puts(w->out, w->total > 0 ? "</text>\n" : "No samples.</text>\n");
}

static void put_diff_legend(flamegraph *w, int y) {
    rbl_out_printf(w->out, "<text id=\"legend\" x=\"%d\" y=\"%d\">", MARGIN, y);
    for (size_t i = 0; i < RBL_FLAME_COLOURS; i++) {
        rbl_out_printf(w->out, "<tspan dx=\"%d\" fill=\"%s\" font-size=\"16\">■</tspan> %s ", i ? MARGIN : 0,
                       rbl_flame_colours[i].fill, rbl_flame_colours[i].meaning);
    }
    rbl_out_printf(w->out, "<tspan dx=\"%d\">Widths are as after.</tspan></text>\n", MARGIN);
}

/* A click on the change highlights the method's boxes. */
static void put_change(flamegraph *w, size_t index, int y) {
    const rbl_change *change = &w->diff->changes.items[index];
    const char *presence = rbl_change_presence(change);
    rbl_out_printf(w->out, "<text id=\"change-%zu\" class=\"change\" data-change=\"%zu\" x=\"%d\" y=\"%d\">", index + 1,
                   index + 1, MARGIN, y);
    rbl_out_printf(w->out, "<tspan fill=\"%s\" font-size=\"16\">■</tspan> %s ", rbl_flame_change_fill(change),
                   rbl_format_difference(w->mode, change->costs[RBL_AFTER] - change->costs[RBL_BEFORE]).text);
    rbl_put_shortened(w->out, rbl_function_title(w->profile, change->method, w->script, &w->title), MAX_TITLE,
                      replace_in_xml);
    rbl_out_printf(w->out, "%s%s, from %s to %s</text>\n", presence ? ", " : "", presence ? presence : "",
                   rbl_format_cost(w->mode, change->costs[RBL_BEFORE]).text,
                   rbl_format_cost(w->mode, change->costs[RBL_AFTER]).text);
}

static void put_folded(flamegraph *w, int y) {
    const rbl_ids *folded = &w->layout.folded;
    rbl_out_printf(w->out, "<text id=\"folded\" x=\"%d\" y=\"%d\">Not drawn: ", MARGIN, y);
    rbl_put_amount(w->out, w->layout.folded_weight, w->profile->mode);
    rbl_out_printf(w->out, " in %zu %s idle throughout (", folded->len,
                   folded->len == 1 ? "thread that was" : "threads that were");
    for (size_t i = 0; i < folded->len && i < MAX_FOLDED_NAMES; i++) {
        if (i) rbl_out_puts(w->out, ", ");
        rbl_put_shortened(w->out, rbl_thread_title(w->profile, folded->items[i], w->with_pid, &w->title), MAX_NAME,
                          replace_in_xml);
    }
    rbl_out_printf(w->out, "%s). To unfold: --all-threads.</text>\n", folded->len > MAX_FOLDED_NAMES ? ", …" : "");
}

static void put_left_out(flamegraph *w, int y) {
    rbl_out_printf(w->out,
                   "<text id=\"left-out\" x=\"%d\" y=\"%d\">Not drawn: %zu %s under 1/%d of the width. "
                   "Their callers include them.</text>\n",
                   MARGIN, y, w->layout.left_out, w->layout.left_out == 1 ? "box" : "boxes", RBL_FLAME_RESOLUTION);
}

static void put_picture(flamegraph *w) {
    const rbl_flame_layout *layout = &w->layout;
    int y = HEADING + LINE / 2;
    size_t changes = w->diff ? (size_t)rbl_min((int64_t)w->diff->changes.len, MAX_CHANGES) : 0;
    w->top = HEADING + LINE * (1 + (int)changes + (layout->folded.len > 0) + (layout->left_out > 0));
    int height = w->top + (int)layout->rows * ROW + MARGIN;
    rbl_out_printf(w->out,
                   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\""
                   " height=\"%d\" viewBox=\"0 0 %d %d\" data-margin=\"%d\" data-padding=\"%d\"",
                   WIDTH, height, WIDTH, height, MARGIN, PADDING);
    put_pixels(w->out, "data-letter-width", LETTER);
    rbl_out_printf(w->out, ">\n<style>%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n", STYLE);
    put_heading(w);
    (w->diff ? put_diff_legend : put_legend)(w, y);
    for (size_t i = 0; i < changes; i++) put_change(w, i, y += LINE);
    if (layout->folded.len > 0) put_folded(w, y += LINE);
    if (layout->left_out > 0) put_left_out(w, y + LINE);
    rbl_out_puts(w->out, "<g id=\"boxes\">\n");
    for (size_t i = 0; i < layout->boxes.len; i++) put_box(w, &layout->boxes.items[i]);
    rbl_out_printf(w->out, "</g>\n<script><![CDATA[(%s)();]]></script>\n</svg>\n", SCRIPT);
}

static bool draw(flamegraph *w, bool laid_out) {
    if (laid_out) {
        w->script = rbl_main_script(&w->profile->tables);
        w->total = w->layout.tree.nodes.items[0].total;
        put_picture(w);
    }
    bool done = laid_out && !w->title.failed;
    rbl_flame_layout_free(&w->layout);
    rbl_buf_free(&w->title);
    rbl_buf_free(&w->summary);
    return done;
}

bool rbl_export_flamegraph(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    rbl_profile view = rbl_profile_by_bytes(profile);
    flamegraph w = {
        .profile = &view, .out = out, .mode = rbl_weight_mode(&view), .with_pid = rbl_has_several_pids(profile)};
    return draw(&w, rbl_flame_layout_build(&w.layout, &view, options->all_threads));
}

bool rbl_diff_flamegraph(const rbl_diff *diff, rbl_out *out) {
    flamegraph w = {.profile = &diff->merged, .out = out, .diff = diff, .mode = diff->mode};
    return draw(&w, rbl_diff_summary(diff, &w.summary) &&
                        rbl_flame_layout_compare(&w.layout, &diff->merged, RBL_BEFORE, RBL_AFTER));
}
