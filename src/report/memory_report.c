#include "report/memory_report.h"

#include "report/finding_text.h"
#include "report/retained_report.h"

enum { MAX_CLASSES = 10, NOTABLE_SHARE = 20 };

static rbl_object_row total_of(const rbl_object_rows *rows) {
    rbl_object_row total = {0};
    for (size_t i = 0; i < rows->len; i++) {
        total.objects += rows->items[i].objects;
        total.bytes += rows->items[i].bytes;
    }
    return total;
}

static void put_table(const rbl_page *page, const rbl_object_rows *rows, size_t limit, const char *title) {
    if (rows->len == 0) return;
    rbl_object_row total = total_of(rows);
    rbl_page_begin_heading(page);
    rbl_out_printf(page->out, "%s: %s objects", title, rbl_format_count(total.objects).text);
    if (total.bytes) rbl_out_printf(page->out, ", %s", rbl_format_bytes(total.bytes).text);
    rbl_page_end_heading(page, "            bytes               objects  class");
    for (size_t i = 0; i < rows->len && i < limit; i++) {
        const rbl_object_row *row = &rows->items[i];
        rbl_out_printf(page->out, "  %6s %8s   %6s %12s  ", rbl_format_percent(row->bytes, total.bytes).text,
                       total.bytes ? rbl_format_bytes(row->bytes).text : "-",
                       rbl_format_percent(row->objects, total.objects).text, rbl_format_count(row->objects).text);
        if (row->class_name) rbl_page_name(page, row->class_name);
        if (row->owner) {
            const rbl_frame *frame = rbl_frame_at(&page->profile->tables, row->owner);
            rbl_out_puts(page->out, row->class_name ? " in " : "any, in ");
            rbl_page_mention(page, frame->function, frame->line);
        }
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, rows->len, limit, "--json lists them all");
}

bool rbl_page_objects(const rbl_page *page, size_t limit) {
    if (!rbl_mode_is_memory(page->profile->mode)) return true;
    bool retained = page->profile->mode == RBL_MODE_RETAINED;
    rbl_object_rows classes = {0};
    rbl_object_rows sites = {0};
    bool done = rbl_total_classes(page->profile, &classes) && rbl_total_sites(page->profile, &sites);
    if (done) put_table(page, &classes, MAX_CLASSES, retained ? "Still alive, by class" : "Allocated, by class");
    if (done)
        put_table(page, &sites, limit, retained ? "Still alive, by the line that made them" : "Allocated, by line");
    RBL_VEC_FREE(&classes);
    RBL_VEC_FREE(&sites);
    return done;
}

static void put_rows(rbl_json *to, const char *key, const rbl_object_rows *rows, const rbl_holders *holders) {
    rbl_json_begin(rbl_json_top_key(to, key), '[');
    for (const rbl_object_row *row = rows->items; row && row < rows->items + rows->len; row++) {
        rbl_json_begin_row(to);
        rbl_json_string_or_null(rbl_json_key(to, "class"), row->class_name);
        rbl_json_int(rbl_json_key(to, "objects"), row->objects);
        rbl_json_int(rbl_json_key(to, "bytes"), row->bytes);
        if (holders) rbl_json_frame(to, row->owner);
        if (holders) rbl_json_site_holder(to, holders, row);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

bool rbl_json_objects(rbl_json *to, rbl_analysis *analysis) {
    if (!rbl_mode_is_memory(to->profile->mode)) return true;
    rbl_object_rows classes = {0};
    rbl_object_rows sites = {0};
    bool done = rbl_total_classes(to->profile, &classes) && rbl_total_sites(to->profile, &sites) &&
                rbl_analysis_need(analysis, RBL_NEED_RETAINED);
    rbl_json_int_or_null(rbl_json_top_key(to, "every"), rbl_profile_every(to->profile));
    put_rows(to, "classes", &classes, NULL);
    put_rows(to, "sites", &sites, &analysis->holders);
    if (done) rbl_json_retained(to, &analysis->holders, &analysis->peak);
    RBL_VEC_FREE(&classes);
    RBL_VEC_FREE(&sites);
    return done;
}

void rbl_json_function_classes(rbl_json *to, const rbl_object_rows *rows, rbl_function_id function) {
    size_t at = 0;
    for (size_t end = rows->len; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (rows->items[middle].owner < function) at = middle + 1;
        if (rows->items[middle].owner >= function) end = middle;
    }
    rbl_json_begin(rbl_json_key(to, "classes"), '{');
    for (; at < rows->len && rows->items[at].owner == function; at++) {
        rbl_json_string_key(to, rows->items[at].class_name);
        rbl_json_int(to, rows->items[at].objects);
    }
    rbl_json_end(to, '}');
}

static void put_site(rbl_rule_context *context, const rbl_object_row *row, int64_t all_bytes) {
    rbl_out *out = context->page.out;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_ALLOCATION, .part = row->bytes, .whole = all_bytes});
    rbl_finding_place(context, row->owner);
    rbl_out_printf(out, " made %s ", rbl_format_count(row->objects).text);
    if (row->class_name) rbl_page_name(&context->page, row->class_name);
    rbl_out_printf(out, "%sobject%s: %s, %s of the bytes", row->class_name ? " " : "", rbl_plural(row->objects),
                   rbl_format_bytes(row->bytes).text, rbl_format_percent(row->bytes, all_bytes).text);
    rbl_spot spot = rbl_rule_spot_at(context, row->owner);
    rbl_finding_end(context, &spot, "Make fewer there: reuse them, change them in place, or freeze a literal.");
}

void rbl_rule_objects(rbl_rule_context *context) {
    if (context->profile->mode != RBL_MODE_ALLOC) return;
    rbl_object_rows rows = {0};
    context->failed |= !rbl_total_sites(context->profile, &rows);
    int64_t bytes = total_of(&rows).bytes;
    size_t at = 0;
    while (at < rows.len && !rows.items[at].owner) at++;
    if (at < rows.len && rbl_is_at_least(rows.items[at].bytes, bytes, NOTABLE_SHARE))
        put_site(context, &rows.items[at], bytes);
    RBL_VEC_FREE(&rows);
}
