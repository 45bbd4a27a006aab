/* The findings of retained mode: a spike, and the sites that keep growing, or else the one that keeps the most. */
#include "analysis/peak_totals.h"
#include "base/text.h"
#include "report/finding_text.h"
#include "report/retained_report.h"

/* Shares are in percent. */
enum { LEAST_SPIKE = 10 * 1000 * 1000, SPIKE_SHARE = 10, NOTABLE_SHARE = 20, NEARLY_ALL = 90, STEADY_PERIODS = 6 };
enum { LEAK_SHARE = 1, LEAST_GROWTH = 16 * 1000, MAX_LEAKS = 3 };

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
    rbl_spot spot = rbl_rule_spot_at(context, line->frame);
    rbl_finding_end(context, &spot, "A process seldom gives such memory back: work in batches, or stream the data.");
}

typedef enum { KEPT, OLDER_OBJECT, WHOLE_RECORDING, WHILE_SERVING } growth;

typedef struct {
    const rbl_object_row *row;
    rbl_site_holders held;
    growth growth;
} chosen_site;

typedef struct {
    chosen_site items[MAX_LEAKS];
    size_t len;
    int64_t bytes; /* of all sites */
} chosen_sites;

/* Only an older object's growth has bytes without objects. The VM's own tables grow whenever code is loaded. */
static growth growth_of(const rbl_profile *profile, const rbl_holders *holders, const rbl_object_row *row,
                        int64_t bytes) {
    rbl_site_holders held = rbl_holders_of_site(holders, row);
    bool notable = rbl_is_at_least(row->bytes, bytes, LEAK_SHARE);
    if (row->objects == 0 && row->bytes < LEAST_GROWTH) return KEPT;
    bool internal = rbl_text_is(rbl_string_at(&profile->tables, row->class_name), "(internal)");
    if (row->objects == 0 && notable && !internal) return OLDER_OBJECT;
    if (!rbl_profile_has_timeline(profile)) return KEPT;
    if (notable && __builtin_popcount(row->periods) >= STEADY_PERIODS) return WHOLE_RECORDING;
    notable =
        held.serving_bytes >= LEAST_GROWTH && rbl_is_at_least(held.serving_bytes, holders->serving_bytes, LEAK_SHARE);
    return notable && __builtin_popcount(held.serving_periods) >= STEADY_PERIODS ? WHILE_SERVING : KEPT;
}

static void put_objects(rbl_rule_context *context, const chosen_site *site, rbl_frame_id place, int64_t all_bytes) {
    const rbl_object_row *row = site->row;
    rbl_out *out = context->page.out;
    bool grown = rbl_is_at_least(site->held.grown, row->bytes, 50);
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
    if (site->growth < WHOLE_RECORDING) return;
    rbl_out_puts(out, grown ? ", " : ". They piled up ");
    rbl_out_puts(out,
                 site->growth == WHOLE_RECORDING ? "all through the recording" : "from the first request or job on");
}

static void put_site(rbl_rule_context *context, const chosen_site *site, int64_t all_bytes) {
    static const char *const STEPS[2][2] = {
        {"If it is not a cache that you meant to fill, find what holds them.",
         "If that is not a cache that you meant to fill, let go of them."},
        {"This looks like a leak: find what holds them, and give that a limit.",
         "This looks like a leak: give that a limit, or remove what is no longer needed."}};
    const rbl_tables *tables = &context->profile->tables;
    const rbl_object_row *row = site->row;
    rbl_holding held = site->held.largest;
    rbl_finding_kind kind = site->growth ? RBL_FINDING_MEMORY_GROWTH : RBL_FINDING_RETENTION;
    rbl_finding_begin(context, (rbl_finding){.kind = kind, .part = row->bytes, .whole = all_bytes});
    rbl_frame_id place = rbl_is_method(tables, rbl_frame_at(tables, row->owner)->function) ? row->owner : 0;
    put_objects(context, site, place, all_bytes);
    if (rbl_is_at_least(held.bytes, row->bytes, NEARLY_ALL)) {
        rbl_out_puts(context->page.out, ". Held by ");
    } else if (held.holder) {
        rbl_out_printf(context->page.out, ". At least %s of that is held by ", rbl_format_bytes(held.bytes).text);
    }
    rbl_page_holder(&context->page, held.holder);
    rbl_spot spot = rbl_rule_spot_at(context, place);
    rbl_finding_end(context, &spot, STEPS[site->growth != KEPT][held.holder != 0]);
}

/* One leak often has several classes and lines. */
static bool is_another_leak(const rbl_tables *tables, const chosen_sites *chosen, const chosen_site *site) {
    rbl_text steps = rbl_holder_of(tables, site->held.largest.holder).steps;
    for (size_t i = 0; i < chosen->len; i++) {
        if (rbl_text_equal(steps, rbl_holder_of(tables, chosen->items[i].held.largest.holder).steps)) return false;
        if (site->row->objects && site->row->owner == chosen->items[i].row->owner) return false;
    }
    return chosen->len == 0 ||
           (site->row->bytes >= LEAST_GROWTH && rbl_is_at_least(site->held.largest.bytes, site->row->bytes, 50));
}

/* Prefers sites that grow steadily to a larger one, since a program makes most of what it keeps at startup. */
static chosen_sites choose_sites(const rbl_profile *profile, const rbl_object_rows *rows, const rbl_holders *holders) {
    chosen_sites chosen = {0};
    chosen_site largest = {0};
    for (size_t i = 0; i < rows->len; i++) chosen.bytes += rows->items[i].bytes;
    for (size_t i = 0; i < rows->len && chosen.len < MAX_LEAKS; i++) {
        const rbl_object_row *row = &rows->items[i];
        if (!row->owner) continue;
        chosen_site site = {row, rbl_holders_of_site(holders, row), growth_of(profile, holders, row, chosen.bytes)};
        if (site.growth && is_another_leak(&profile->tables, &chosen, &site)) chosen.items[chosen.len++] = site;
        if (!largest.row && row->objects && rbl_is_at_least(row->bytes, chosen.bytes, NOTABLE_SHARE)) largest = site;
    }
    if (chosen.len == 0 && largest.row) chosen.items[chosen.len++] = largest;
    return chosen;
}

void rbl_rule_retained(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    if (profile->mode != RBL_MODE_RETAINED) return;
    rbl_object_rows rows = {0};
    const rbl_peak *peak = &context->analysis->peak;
    context->failed |= !rbl_total_sites(profile, &rows) || !rbl_analysis_need(context->analysis, RBL_NEED_RETAINED);
    chosen_sites chosen =
        context->failed ? (chosen_sites){0} : choose_sites(profile, &rows, &context->analysis->holders);
    bool spike = !context->failed && is_spike(peak);
    size_t at = 0;
    for (; at < chosen.len && (!spike || chosen.items[at].row->bytes >= peak->spike); at++)
        put_site(context, &chosen.items[at], chosen.bytes);
    if (spike) put_spike(context, peak);
    /* Beside a spike, the little that was made once and kept is no cause of anything. */
    for (; at < chosen.len; at++) {
        if (chosen.items[at].growth || rbl_is_at_least(chosen.items[at].row->bytes, peak->spike, SPIKE_SHARE))
            put_site(context, &chosen.items[at], chosen.bytes);
    }
    RBL_VEC_FREE(&rows);
}
