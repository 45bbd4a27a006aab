/* The findings of retained mode: a spike, and the site that keeps the most or keeps growing. */
#include "analysis/peak_totals.h"
#include "report/finding_text.h"
#include "report/retained_report.h"

/* Shares are in percent. */
enum { LEAST_SPIKE = 10 * 1000 * 1000, SPIKE_SHARE = 10, NOTABLE_SHARE = 20, NEARLY_ALL = 90, STEADY_PERIODS = 6 };
enum { LEAST_LEAK_SHARE = 1, LEAST_GROWTH = 16 * 1000 };

static bool is_in_app(const rbl_rule_context *context, rbl_frame_id frame) {
    rbl_function_id function = rbl_frame_at(&context->profile->tables, frame)->function;
    return context->breakdown.app_frames.origins.items[function].kind == RBL_CODE_ORIGIN_APP;
}

static rbl_spot spot_at(const rbl_rule_context *context, rbl_frame_id frame) {
    return (rbl_spot){.frame = frame, .entry = frame && is_in_app(context, frame) ? frame : 0};
}

static bool is_spike(const rbl_peak *peak) {
    return peak->spike >= LEAST_SPIKE && peak->lines.items[0].frame &&
           rbl_is_at_least(rbl_min(peak->spike, peak->bytes - peak->kept), peak->bytes, SPIKE_SHARE);
}

static void put_spike(rbl_rule_context *context, const rbl_peak *peak) {
    const rbl_tables *tables = &context->profile->tables;
    const rbl_peak_line *line = &peak->lines.items[0];
    rbl_out *out = context->page.out;
    rbl_finding_begin(context,
                      (rbl_finding){.kind = RBL_FINDING_MEMORY_SPIKE, .part = line->bytes, .whole = peak->bytes});
    rbl_string_id job = rbl_labels_find(tables, line->heaviest.labels, "job");
    context->findings->items[context->findings->len - 1].group =
        job ? job : rbl_labels_find(tables, line->heaviest.labels, "route");
    rbl_finding_place(context, line->frame);
    rbl_out_printf(out, " had %s in the heap at once", rbl_format_bytes(line->bytes).text);
    rbl_finding_job(context, line->heaviest.labels);
    rbl_out_printf(out, ", %s in: %s %s", rbl_format_time(peak->time).text, rbl_format_count(line->objects).text,
                   line->objects == 1 ? "" : "objects, led by ");
    rbl_page_name(&context->page, line->heaviest.class_name);
    rbl_out_printf(out, ". The peak was %s, and %s was alive at the end", rbl_format_bytes(peak->bytes).text,
                   rbl_format_bytes(peak->kept).text);
    rbl_spot spot = spot_at(context, line->frame);
    rbl_finding_end(context, &spot, "A process seldom gives such memory back: work in batches, or stream the data.");
}

/* Only an older object's growth has bytes without objects. */
static bool grows(const rbl_profile *profile, const rbl_object_row *row) {
    return row->objects == 0 ||
           (rbl_profile_has_timeline(profile) && __builtin_popcount(row->periods) >= STEADY_PERIODS);
}

static void put_objects(rbl_rule_context *context, const rbl_object_row *row, rbl_frame_id place, bool grown,
                        int64_t all_bytes) {
    rbl_out *out = context->page.out;
    if (place) rbl_finding_place(context, place);
    if (row->objects) rbl_out_printf(out, " made %s ", rbl_format_count(row->objects).text);
    if (!row->objects) rbl_out_puts(out, place ? " made an older " : "An older ");
    if (row->class_name) rbl_page_name(&context->page, row->class_name);
    if (row->objects || !row->class_name)
        rbl_out_printf(out, "%sobject%s", row->class_name ? " " : "", row->objects > 1 ? "s" : "");
    rbl_out_puts(out, !grown         ? " that outlived the last GC:"
                      : !place       ? " grew by"
                      : row->objects ? " that grew to"
                                     : " that grew by");
    rbl_out_printf(out, " %s, %s of the bytes", rbl_format_bytes(row->bytes).text,
                   rbl_format_percent(row->bytes, all_bytes).text);
    if (row->objects && grows(context->profile, row))
        rbl_out_puts(out, grown ? ", all through the recording" : ". They piled up all through the recording");
}

static void put_site(rbl_rule_context *context, const rbl_object_row *row, int64_t all_bytes) {
    rbl_holders holders = {0};
    context->failed |= !rbl_total_holders(context->profile, &holders);
    rbl_site_holders held = rbl_holders_of_site(&holders, row);
    rbl_holders_free(&holders);
    bool leaks = grows(context->profile, row);
    rbl_finding_kind kind = leaks ? RBL_FINDING_MEMORY_GROWTH : RBL_FINDING_RETENTION;
    rbl_finding_begin(context, (rbl_finding){.kind = kind, .part = row->bytes, .whole = all_bytes});
    const rbl_tables *tables = &context->profile->tables;
    rbl_frame_id place = rbl_is_method(tables, rbl_frame_at(tables, row->owner)->function) ? row->owner : 0;
    put_objects(context, row, place, rbl_is_at_least(held.grown, row->bytes, 50), all_bytes);
    rbl_string_id holder = held.largest.holder;
    if (holder && rbl_is_at_least(held.largest.bytes, row->bytes, NEARLY_ALL)) {
        rbl_out_puts(context->page.out, ". Held by ");
    } else if (holder) {
        rbl_out_printf(context->page.out, ". At least %s of that is held by ",
                       rbl_format_bytes(held.largest.bytes).text);
    }
    rbl_page_holder(&context->page, holder);
    static const char *const STEPS[2][2] = {
        {"If it is not a cache that you meant to fill, find what holds them.",
         "If that is not a cache that you meant to fill, let go of them."},
        {"This looks like a leak: find what holds them, and give that a limit.",
         "This looks like a leak: give that a limit, or remove what is no longer needed."}};
    rbl_spot spot = spot_at(context, place);
    rbl_finding_end(context, &spot, STEPS[leaks][holder != 0]);
}

/* Prefers a site that grows steadily to a larger one, since a program makes most of what it keeps at startup. */
static const rbl_object_row *choose_site(const rbl_profile *profile, const rbl_object_rows *rows, int64_t bytes) {
    const rbl_object_row *largest = NULL;
    for (size_t i = 0; i < rows->len; i++) {
        const rbl_object_row *row = &rows->items[i];
        if (!rbl_is_at_least(row->bytes, bytes, LEAST_LEAK_SHARE)) break;
        if (!row->owner || (row->objects == 0 && row->bytes < LEAST_GROWTH)) continue;
        if (grows(profile, row)) return row;
        if (!largest && rbl_is_at_least(row->bytes, bytes, NOTABLE_SHARE)) largest = row;
    }
    return largest;
}

void rbl_rule_retained(rbl_rule_context *context) {
    if (context->profile->mode != RBL_MODE_RETAINED) return;
    rbl_object_rows rows = {0};
    rbl_peak peak = {0};
    context->failed |= !rbl_total_sites(context->profile, &rows) || !rbl_total_peak(context->profile, &peak);
    int64_t bytes = 0;
    for (size_t i = 0; i < rows.len; i++) bytes += rows.items[i].bytes;
    const rbl_object_row *site = context->failed ? NULL : choose_site(context->profile, &rows, bytes);
    bool spike = !context->failed && is_spike(&peak);
    /* Beside a spike, the little that was made once and kept is no cause of anything. */
    if (spike && site && !grows(context->profile, site) && !rbl_is_at_least(site->bytes, peak.spike, SPIKE_SHARE))
        site = NULL;
    bool site_first = site && (!spike || site->bytes >= peak.spike);
    if (site_first) put_site(context, site, bytes);
    if (spike) put_spike(context, &peak);
    if (site && !site_first) put_site(context, site, bytes);
    RBL_VEC_FREE(&rows);
    RBL_VEC_FREE(&peak.lines);
}
