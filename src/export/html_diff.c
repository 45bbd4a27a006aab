/* A comparison as a page, which src/viewer/diff_main.js reads. Its figures are written as the text writes them. */
#include "base/text.h"
#include "export/exporters.h"
#include "export/html_page.h"
#include "report/diff_summary.h"

#include <math.h>

static void begin_row(rbl_json *to, rbl_mode mode, const double values[RBL_SIDES], rbl_text name) {
    rbl_json_begin_row(to);
    rbl_json_text(rbl_json_key(to, "name"), name);
    rbl_json_word(rbl_json_key(to, "before"), rbl_format_cost(mode, values[RBL_BEFORE]).text);
    rbl_json_word(rbl_json_key(to, "after"), rbl_format_cost(mode, values[RBL_AFTER]).text);
    rbl_json_word(rbl_json_key(to, "change"), rbl_format_difference(mode, values[RBL_AFTER] - values[RBL_BEFORE]).text);
}

static void put_place(rbl_json *to, const char *relation, const rbl_diff *diff, rbl_side side, rbl_frame_id frame) {
    if (!frame) return;
    rbl_diff_place place = rbl_diff_place_of(diff, side, frame);
    rbl_html_begin_tuple(to);
    rbl_json_word(rbl_json_separate(to), relation);
    rbl_json_text(rbl_json_separate(to), place.method);
    rbl_json_text(rbl_json_separate(to), place.short_file);
    rbl_json_int(rbl_json_separate(to), place.line);
    rbl_json_end(to, ']');
}

static void put_changes(rbl_html_page *page, const rbl_diff *diff) {
    rbl_json *to = &page->to;
    rbl_json_begin(rbl_json_top_key(to, "changes"), '[');
    for (size_t i = 0; i < diff->changes.len; i++) {
        const rbl_change *change = &diff->changes.items[i];
        rbl_side side = rbl_dearer_side(change->rise);
        begin_row(to, diff->mode, change->costs, rbl_name_of(&diff->merged.tables, change->method));
        rbl_json_word(rbl_json_key(to, "note"), change->absent ? rbl_change_presence(change)
                                                : change->own  ? "own code"
                                                               : NULL);
        rbl_json_bool(rbl_json_key(to, "rose"), side == RBL_AFTER);
        rbl_json_begin(rbl_json_key(to, "methods"), '[');
        for (rbl_function_id id = 1; id < diff->method_of.len; id++) {
            if (page->ids.functions.items[id] && diff->method_of.items[id] == change->method)
                rbl_json_int(rbl_json_separate(to), rbl_html_function(&page->ids, id));
        }
        rbl_json_end(to, ']');
        rbl_json_begin(rbl_json_key(to, "places"), '[');
        put_place(to, "", diff, side, change->line);
        put_place(to, "called by", diff, side, change->caller);
        put_place(to, "mostly in", diff, side, change->callee);
        rbl_json_end(to, ']');
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_counts(rbl_json *to, const rbl_diff *diff) {
    rbl_json_begin(rbl_json_top_key(to, "counts"), '[');
    for (size_t i = 0; i < diff->counts.len; i++) {
        const rbl_count_change *count = &diff->counts.items[i];
        rbl_side side = rbl_dearer_side(count->counts[RBL_AFTER] - count->counts[RBL_BEFORE]);
        begin_row(to, RBL_MODE_ALLOC, count->counts, rbl_string_at(&diff->merged.tables, count->name));
        rbl_json_begin(rbl_json_key(to, "places"), '[');
        put_place(to, "raised in", diff, side, count->line);
        rbl_json_end(to, ']');
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_groups(rbl_json *to, const rbl_diff *diff) {
    rbl_json_word(rbl_json_top_key(to, "groupsTitle"), diff->by_request ? "Groups, for one request of each" : "Groups");
    rbl_json_begin(rbl_json_top_key(to, "groups"), '[');
    for (size_t i = 0; i < diff->groups.len; i++) {
        const rbl_group_change *group = &diff->groups.items[i];
        begin_row(to, diff->mode, group->costs, rbl_string_at(&diff->merged.tables, group->name));
        rbl_json_word(rbl_json_key(to, "note"), group->significant ? NULL : "within noise");
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_sides(rbl_json *to, const rbl_diff *diff) {
    rbl_json_begin(rbl_json_top_key(to, "sides"), '[');
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        rbl_json_begin_row(to);
        rbl_json_word(rbl_json_key(to, "name"), diff->sides[side].name);
        rbl_json_int(rbl_json_key(to, "count"), (int64_t)rbl_profile_samples_of(&diff->merged, side).len);
        rbl_json_int(rbl_json_key(to, "cost"), llround(diff->sides[side].cost));
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

bool rbl_diff_html(const rbl_diff *diff, rbl_out *out) {
    rbl_html_page page = {.to = {.profile = &diff->merged, .out = out}, .kind = RBL_HTML_DIFF};
    rbl_json *to = &page.to;
    rbl_buf summary = {0};
    bool done = rbl_diff_summary(diff, &summary) && rbl_html_ids_mark(&page.ids, &diff->merged);
    if (done) {
        rbl_text rest = rbl_buf_text(&summary);
        rbl_html_ids_number(&page.ids);
        rbl_html_begin(&page, rbl_text_line(&rest));
        rbl_json_text(rbl_json_top_key(to, "details"), rbl_text_trim(rest));
        rbl_json_word(rbl_json_top_key(to, "unit"), diff->mode == RBL_MODE_BYTES          ? "bytes"
                                                    : rbl_mode_counts_objects(diff->mode) ? "objects"
                                                                                          : "time");
        put_sides(to, diff);
        put_changes(&page, diff);
        put_counts(to, diff);
        put_groups(to, diff);
        done = rbl_html_end(&page);
    }
    rbl_html_ids_free(&page.ids);
    rbl_buf_free(&summary);
    return done;
}
