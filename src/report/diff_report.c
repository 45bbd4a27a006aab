/* A comparison as text, as Markdown and as JSON. */
#include "base/text.h"
#include "report/json_writer.h"
#include "report/markdown_escape.h"
#include "report/report.h"
#include "report/text_format.h"

static const char *const DIRECTIONS[] = {"Take a greater share", "Take a smaller share"};

/* Whether a method's share rose (direction 0) or fell (1): by its self share if that changed, else by its total. */
static bool moved(const rbl_change *change, size_t direction) {
    const rbl_shift *shift = change->self.significant ? &change->self : &change->total;
    return shift->significant && (shift->rise < 0) == direction;
}

static size_t count_moved(const rbl_diff *diff, size_t direction) {
    size_t count = 0;
    for (size_t i = 0; i < diff->changes.len; i++) count += moved(&diff->changes.items[i], direction);
    return count;
}

static rbl_formatted share_of(const rbl_diff *diff, const rbl_shift *shift, rbl_side side) {
    return rbl_format_percent(shift->weights[side], diff->weights[side]);
}

static rbl_formatted points_of(const rbl_shift *shift) {
    return shift->significant ? rbl_format_points(shift->rise) : (rbl_formatted){"~"};
}

static void put_totals(const rbl_diff *diff, rbl_out *out) {
    int64_t before = diff->weights[RBL_BEFORE];
    int64_t after = diff->weights[RBL_AFTER];
    rbl_out_printf(out, "Before: %s in %s samples. After: %s in %s samples", rbl_format_weight(diff->mode, before).text,
                   rbl_format_count(diff->samples[RBL_BEFORE]).text, rbl_format_weight(diff->mode, after).text,
                   rbl_format_count(diff->samples[RBL_AFTER]).text);
    if (before > 0 && llabs(after - before) > before / 1000)
        rbl_out_printf(out, ", %s %s", rbl_format_percent(llabs(after - before), before).text,
                       after > before ? "more" : "less");
    rbl_out_puts(out, ".\n");
}

static void put_noise(const rbl_diff *diff, rbl_out *out) {
    bool any = count_moved(diff, 0) + count_moved(diff, 1) > 0;
    rbl_out_printf(out, "\n%s within sampling noise, which here is at most %s points.\n",
                   any ? "Other changes, and those marked ~, are" : "Every change is",
                   rbl_format_points(rbl_diff_noise(diff)).text + 1);
}

void rbl_diff_text(const rbl_diff *diff, size_t limit, bool colour, rbl_out *out) {
    rbl_page page = rbl_page_of(&diff->merged, out, colour);
    put_totals(diff, out);
    for (size_t direction = 0; direction < RBL_COUNT(DIRECTIONS); direction++) {
        size_t count = count_moved(diff, direction);
        if (count == 0) continue;
        rbl_page_begin_heading(&page);
        rbl_out_puts(out, DIRECTIONS[direction]);
        rbl_page_end_heading(&page, "    self   after  points      total   after  points  method");
        for (size_t i = 0, shown = 0; i < diff->changes.len && shown < limit; i++) {
            const rbl_change *change = &diff->changes.items[i];
            if (!moved(change, direction)) continue;
            rbl_out_printf(out, "  %6s  %6s  %6s     %6s  %6s  %6s  ", share_of(diff, &change->self, RBL_BEFORE).text,
                           share_of(diff, &change->self, RBL_AFTER).text, points_of(&change->self).text,
                           share_of(diff, &change->total, RBL_BEFORE).text,
                           share_of(diff, &change->total, RBL_AFTER).text, points_of(&change->total).text);
            rbl_page_function(&page, change->function);
            rbl_out_char(out, '\n');
            shown++;
        }
        if (count > limit) rbl_out_printf(out, "  %zu more (raise --limit)\n", count - limit);
    }
    put_noise(diff, out);
}

static void put_cells(const rbl_diff *diff, const rbl_shift *shift, rbl_out *out) {
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        rbl_formatted share = share_of(diff, shift, side);
        rbl_out_puts(out, side == RBL_BEFORE ? " | " : " → ");
        rbl_markdown_text(out, rbl_text_of(share.text));
    }
    rbl_out_printf(out, " | %s", points_of(shift).text);
}

void rbl_diff_markdown(const rbl_diff *diff, size_t limit, rbl_out *out) {
    rbl_out_puts(out, "### Profiles compared\n\n");
    put_totals(diff, out);
    for (size_t direction = 0; direction < RBL_COUNT(DIRECTIONS); direction++) {
        size_t count = count_moved(diff, direction);
        if (count == 0) continue;
        rbl_out_printf(out, "\n#### %s\n\n| Method | Self | Points | Total | Points |\n|:--|--:|--:|--:|--:|\n",
                       DIRECTIONS[direction]);
        for (size_t i = 0, shown = 0; i < diff->changes.len && shown < limit; i++) {
            const rbl_change *change = &diff->changes.items[i];
            if (!moved(change, direction)) continue;
            rbl_out_puts(out, "| ");
            rbl_markdown_code(out, rbl_name_of(&diff->merged.tables, change->function));
            put_cells(diff, &change->self, out);
            put_cells(diff, &change->total, out);
            rbl_out_puts(out, " |\n");
            shown++;
        }
        if (count > limit) rbl_out_printf(out, "\n%zu more.\n", count - limit);
    }
    put_noise(diff, out);
}

static void put_shift(rbl_json *to, const rbl_diff *diff, const rbl_shift *shift, const char *const keys[3]) {
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        rbl_json_share(rbl_json_key(to, keys[side]), shift->weights[side], diff->weights[side]);
    rbl_json_bool(rbl_json_key(to, keys[RBL_SIDES]), shift->significant);
}

void rbl_diff_json(const rbl_diff *diff, rbl_out *out) {
    static const char *const TOTAL[] = {"before", "after", "significant"};
    static const char *const SELF[] = {"self_before", "self_after", "self_significant"};
    rbl_json *to = &(rbl_json){.profile = &(rbl_profile){.mode = diff->mode}, .out = out};
    rbl_json_begin(to, '{');
    rbl_json_int(rbl_json_top_key(to, "schema"), 1);
    rbl_json_word(rbl_json_top_key(to, "mode"), rbl_mode_name(diff->mode));
    rbl_json_word(rbl_json_top_key(to, "unit"), rbl_mode_counts_objects(diff->mode) ? "objects" : "seconds");
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        rbl_json_begin(rbl_json_top_key(to, TOTAL[side]), '{');
        rbl_json_weight(rbl_json_key(to, "weight"), diff->weights[side]);
        rbl_json_int(rbl_json_key(to, "samples"), diff->samples[side]);
        rbl_json_end(to, '}');
    }
    rbl_json_begin(rbl_json_top_key(to, "functions"), '[');
    for (size_t i = 0; i < diff->changes.len; i++) {
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), rbl_name_of(&diff->merged.tables, diff->changes.items[i].function));
        put_shift(to, diff, &diff->changes.items[i].total, TOTAL);
        put_shift(to, diff, &diff->changes.items[i].self, SELF);
        rbl_json_end(to, '}');
    }
    rbl_out_puts(out, "]\n}\n");
}
