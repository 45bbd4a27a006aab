#include "report/boot_report.h"

#include "base/text.h"
#include "report/suite_report.h"

#include <stdio.h>

enum { GEM_ROWS = 10, STEP_ROWS = 5, FILE_ROWS = 5, WAIT_ROWS = 3, MAX_NAME = 200, MAX_INDENT = 30 };

/* By default a row needs 1/ROW_PARTS of the loading. */
enum { ROW_PARTS = 100 };

static rbl_formatted weight_or_dash(const rbl_page *page, int64_t weight) {
    return weight ? rbl_format_weight(rbl_weight_mode(page->profile), weight) : (rbl_formatted){"-"};
}

static bool has_allocations(const rbl_require_tree *tree) {
    return tree->loads.items[0].made.objects > 0 && tree->profile->mode != RBL_MODE_SAMPLES;
}

static void begin_table(const rbl_page *page, const rbl_require_tree *tree, const char *title, const char *columns) {
    char line[128];
    (void)snprintf(line, sizeof line, "            total%s%s%s",
                   has_allocations(tree) && !page->profile->by_bytes ? " allocated" : "",
                   has_allocations(tree) ? "     objects" : "", columns);
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, title);
    rbl_page_end_heading(page, line);
}

static void put_total(const rbl_page *page, const rbl_require_tree *tree, int64_t total, rbl_allocations made,
                      int64_t whole) {
    rbl_out_printf(page->out, "  %6s %8s", rbl_format_percent(total, whole).text, weight_or_dash(page, total).text);
    if (!has_allocations(tree)) return;
    if (!page->profile->by_bytes) rbl_out_printf(page->out, " %9s", rbl_format_bytes(made.bytes).text);
    rbl_out_printf(page->out, " %11s", rbl_format_count(made.objects).text);
}

static void put_gems(const rbl_page *page, const rbl_boot *boot, size_t limit) {
    begin_table(page, &boot->tree, "Loading, by gem", "  require    later  gem, with all that it requires");
    for (size_t i = 0; i < boot->gems.len && i < limit; i++) {
        const rbl_boot_row *row = &boot->gems.items[i];
        put_total(page, &boot->tree, row->total, row->made, boot->total);
        rbl_out_printf(page->out, " %8s %8s  ", weight_or_dash(page, row->total - row->later).text,
                       weight_or_dash(page, row->later).text);
        rbl_page_text(page, rbl_boot_name(boot, row->name), MAX_NAME);
        rbl_page_style(page, RBL_STYLE_FAINT);
        if (row->locales)
            rbl_out_printf(page->out, "  %s for its locale files", weight_or_dash(page, row->locales).text);
        if (row->unused) rbl_out_puts(page->out, row->locales ? "; never seen to run" : "  never seen to run");
        rbl_page_style(page, RBL_STYLE_PLAIN);
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, boot->gems.len, limit, "--by require shows the tree");
}

static void put_initializers(const rbl_page *page, const rbl_boot *boot, size_t limit, int64_t least) {
    for (size_t i = 0; i < boot->initializers.len && i < limit && boot->initializers.items[i].total >= least; i++) {
        const rbl_boot_row *row = &boot->initializers.items[i];
        if (i == 0) begin_table(page, &boot->tree, "Rails initializers", "  name");
        put_total(page, &boot->tree, row->total, row->made, boot->total);
        rbl_out_puts(page->out, "  ");
        rbl_page_text(page, rbl_boot_name(boot, row->name), MAX_NAME);
        rbl_page_style(page, RBL_STYLE_FAINT);
        if (row->line) {
            rbl_out_puts(page->out, "  hottest at ");
            rbl_page_file_line(page, row->line);
        } else {
            rbl_out_puts(page->out, "  of ");
            rbl_page_text(page, rbl_boot_name(boot, row->gem), MAX_NAME);
        }
        rbl_page_style(page, RBL_STYLE_PLAIN);
        rbl_out_char(page->out, '\n');
    }
}

static void put_files(const rbl_page *page, const rbl_boot *boot, size_t limit, int64_t least) {
    for (size_t i = 0; i < boot->files.len && i < limit && boot->files.items[i].total >= least; i++) {
        const rbl_boot_row *row = &boot->files.items[i];
        if (i == 0) begin_table(page, &boot->tree, "Required files", "  file, without the files that it requires");
        put_total(page, &boot->tree, row->total, row->made, boot->total);
        rbl_out_puts(page->out, "  ");
        rbl_page_text(page, rbl_boot_name(boot, row->name), MAX_NAME);
        rbl_out_char(page->out, '\n');
    }
}

static void put_boot(const rbl_page *page, const rbl_boot *boot, size_t limit) {
    int64_t least = limit ? 1 : boot->total / ROW_PARTS;
    put_initializers(page, boot, limit ? limit : STEP_ROWS, least);
    put_gems(page, boot, limit ? limit : GEM_ROWS);
    rbl_page_waits(page, &boot->waits, "Sleep and I/O while loading", limit ? limit : WAIT_ROWS, least);
    put_files(page, boot, limit ? limit : FILE_ROWS, least);
}

bool rbl_page_boot_and_suite(const rbl_page *page, rbl_analysis *analysis, size_t limit) {
    if (!rbl_analysis_need(analysis, RBL_NEED_BOOT)) return false;
    if (analysis->suite.found) rbl_page_suite(page, &analysis->suite, limit);
    if (rbl_boot_is_large(&analysis->boot)) put_boot(page, &analysis->boot, limit);
    return true;
}

static void put_json_total(rbl_json *to, const rbl_require_tree *tree, uint32_t name, int64_t total,
                           rbl_allocations made) {
    rbl_json_begin_row(to);
    rbl_json_text(rbl_json_key(to, "name"), rbl_strings_get(&tree->names, name));
    rbl_json_weight(rbl_json_key(to, "total"), total);
    if (!has_allocations(tree)) return;
    rbl_json_int(rbl_json_key(to, "objects"), made.objects);
    rbl_json_int(rbl_json_key(to, "bytes"), made.bytes);
}

static void put_json_rows(rbl_json *to, const rbl_boot *boot, const char *key, const rbl_boot_rows *rows) {
    rbl_json_begin(rbl_json_key(to, key), '[');
    for (const rbl_boot_row *row = rows->items; row && row < rows->items + rows->len; row++) {
        put_json_total(to, &boot->tree, row->name, row->total, row->made);
        if (rows == &boot->gems) {
            rbl_json_weight(rbl_json_key(to, "require"), row->total - row->later);
            rbl_json_weight(rbl_json_key(to, "later"), row->later);
            rbl_json_weight(rbl_json_key(to, "locales"), row->locales);
            rbl_json_bool(rbl_json_key(to, "unused"), row->unused);
        } else {
            rbl_json_text(rbl_json_key(to, "gem"), rbl_boot_name(boot, row->gem));
        }
        if (rows == &boot->initializers) rbl_json_frame(to, row->line);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

bool rbl_json_boot_and_suite(rbl_json *to, rbl_analysis *analysis) {
    const rbl_boot *boot = &analysis->boot;
    if (!rbl_analysis_need(analysis, RBL_NEED_BOOT)) return false;
    if (rbl_boot_is_large(boot)) {
        rbl_json_begin(rbl_json_top_key(to, "boot"), '{');
        rbl_json_weight(rbl_json_key(to, "total"), boot->total);
        rbl_json_share(rbl_json_key(to, "share"), boot->total, boot->whole);
        put_json_rows(to, boot, "gems", &boot->gems);
        put_json_rows(to, boot, "initializers", &boot->initializers);
        put_json_rows(to, boot, "files", &boot->files);
        rbl_json_waits(to, &boot->waits);
        rbl_json_end(to, '}');
    }
    if (analysis->suite.found) rbl_json_suite(to, &analysis->suite);
    return true;
}

/* The least total at which no more than `limit` loads are shown. A parent never has less than its child. */
static int64_t least_shown(const rbl_require_tree *tree, const rbl_ids *order, size_t limit) {
    int64_t low = 1;
    for (int64_t high = tree->loads.items[0].total; low < high;) {
        int64_t middle = low + (high - low) / 2;
        size_t count = 0;
        for (size_t i = 0; i < order->len; i++) count += tree->loads.items[order->items[i]].total > middle;
        if (count >= limit) low = middle + 1;
        if (count < limit) high = middle;
    }
    return low;
}

void rbl_page_require_tree(const rbl_page *page, const rbl_require_tree *tree, const rbl_ids *order, size_t limit) {
    int64_t least = least_shown(tree, order, limit);
    size_t shown = 0;
    size_t ties = limit;
    for (size_t i = 0; i < order->len; i++) ties -= ties && tree->loads.items[order->items[i]].total > least;
    begin_table(page, tree, "By require", "     self  file or initializer");
    if (order->len == 0) rbl_out_puts(page->out, "  No sample was taken while a file was loaded.\n");
    for (size_t i = 0; i < order->len; i++) {
        const rbl_load *load = &tree->loads.items[order->items[i]];
        if (load->total < least || (load->total == least && ties == 0)) continue;
        ties -= load->total == least;
        shown++;
        put_total(page, tree, load->total, load->made, tree->loads.items[0].total);
        rbl_out_printf(page->out, " %8s  %*s%s", weight_or_dash(page, load->self).text,
                       2 * (int)rbl_min(load->depth, MAX_INDENT), "", rbl_load_prefix(load->kind));
        rbl_page_text(page, rbl_strings_get(&tree->names, load->name), MAX_NAME);
        rbl_out_puts(page->out, load->program ? "  (runs the program)\n" : "\n");
    }
    rbl_page_more(page, order->len, shown, "--limit N lists more");
    if (order->len && !has_allocations(tree) && !page->profile->filtered)
        rbl_out_puts(page->out, "  Record with --mode wall,alloc to add allocations.\n");
}

void rbl_json_require_tree(rbl_json *to, const rbl_require_tree *tree, const rbl_ids *order) {
    rbl_json_begin(rbl_json_top_key(to, "groups"), '[');
    for (size_t i = 0; i < order->len; i++) {
        const rbl_load *load = &tree->loads.items[order->items[i]];
        put_json_total(to, tree, load->name, load->total, load->made);
        rbl_json_weight(rbl_json_key(to, "self"), load->self);
        if (has_allocations(tree)) rbl_json_int(rbl_json_key(to, "self_bytes"), load->self_made.bytes);
        rbl_json_word(rbl_json_key(to, "kind"), rbl_load_kind_name(load->kind));
        rbl_json_int(rbl_json_key(to, "depth"), load->depth);
        rbl_json_text_or_null(rbl_json_key(to, "parent"),
                              rbl_strings_get(&tree->names, tree->loads.items[load->parent].name));
        rbl_json_text(rbl_json_key(to, "gem"), rbl_strings_get(&tree->names, load->gem));
        rbl_json_place(to, load->function, 0);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}
