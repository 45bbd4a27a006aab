/* A comparison as JSON. docs/reports.md lists its keys. */
#include "base/text.h"
#include "report/diff_report.h"
#include "report/diff_summary.h"
#include "report/json_writer.h"

#include <math.h>

enum { DIGITS = 3, NANOSECOND_DIGITS = 9 };

static const char *const SIDES[] = {"before", "after"};

/* A mean of counts need not be whole. */
static void put_count(rbl_json *to, double count) {
    rbl_out_decimal(to->out, llround(fmin(count * 1000, (double)RBL_MAX_SUM)), DIGITS);
}

/* The unit of a memory mode is objects, also where the comparison is by bytes. */
static void put_cost(rbl_json *to, const char *key, const char *bytes_key, double cost, rbl_memory_cost memory) {
    rbl_json_key(to, key);
    if (!rbl_mode_counts_objects(to->profile->mode)) return rbl_out_decimal(to->out, llround(cost), NANOSECOND_DIGITS);
    put_count(to, memory.objects);
    rbl_json_int(rbl_json_key(to, bytes_key), llround(fmin(memory.bytes, (double)RBL_MAX_SUM)));
}

static void put_costs(rbl_json *to, const double costs[RBL_SIDES], const rbl_memory_cost memory[RBL_SIDES]) {
    put_cost(to, "before", "bytes_before", costs[RBL_BEFORE], memory[RBL_BEFORE]);
    put_cost(to, "after", "bytes_after", costs[RBL_AFTER], memory[RBL_AFTER]);
}

static void put_place(rbl_json *to, const rbl_diff_place *place, const char *file, const char *line) {
    rbl_json_text_or_null(rbl_json_key(to, file), place->file);
    rbl_json_int_or_null(rbl_json_key(to, line), place->line);
}

static void put_sides(rbl_json *to, const rbl_diff *diff) {
    for (rbl_side index = 0; index < RBL_SIDES; index++) {
        const rbl_diff_side *side = &diff->sides[index];
        rbl_json_begin(rbl_json_top_key(to, SIDES[index]), '{');
        rbl_json_weight(rbl_json_key(to, "weight"), side->weight);
        rbl_json_int(rbl_json_key(to, "samples"), side->samples);
        put_cost(to, "cost", "bytes", side->cost, side->memory);
        rbl_json_int(rbl_json_key(to, "runs"), (int64_t)side->runs);
        rbl_json_int_or_null(rbl_json_key(to, "requests"), (int64_t)side->requests.len);
        rbl_json_end(to, '}');
    }
}

static void put_changes(rbl_json *to, const rbl_diff *diff) {
    rbl_json_begin(rbl_json_top_key(to, "changes"), '[');
    for (size_t i = 0; i < diff->changes.len; i++) {
        const rbl_change *change = &diff->changes.items[i];
        rbl_diff_place place = rbl_diff_place_of(diff, rbl_dearer_side(change->rise), change->line);
        rbl_diff_place caller = rbl_diff_place_of(diff, rbl_dearer_side(change->rise), change->caller);
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "function"), rbl_name_of(&diff->merged.tables, change->method));
        rbl_json_text_or_null(rbl_json_key(to, "caller"), caller.method);
        put_place(to, &place, "file", "line");
        put_costs(to, change->costs, change->memory);
        put_place(to, &caller, "caller_file", "caller_line");
        rbl_json_word(rbl_json_key(to, "presence"), rbl_change_presence(change));
        rbl_json_bool(rbl_json_key(to, "own"), change->own);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_counts(rbl_json *to, const rbl_diff *diff) {
    rbl_json_begin(rbl_json_top_key(to, "counts"), '[');
    for (size_t i = 0; i < diff->counts.len; i++) {
        const rbl_count_change *count = &diff->counts.items[i];
        rbl_json_begin_row(to);
        rbl_json_word(rbl_json_key(to, "kind"), count->kind == RBL_COUNT_RAISE ? "raise" : "span");
        rbl_json_text(rbl_json_key(to, "name"), rbl_string_at(&diff->merged.tables, count->name));
        for (rbl_side side = 0; side < RBL_SIDES; side++) put_count(rbl_json_key(to, SIDES[side]), count->counts[side]);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_groups(rbl_json *to, const rbl_diff *diff) {
    rbl_json_begin(rbl_json_top_key(to, "groups"), '[');
    for (size_t i = 0; i < diff->groups.len; i++) {
        const rbl_group_change *group = &diff->groups.items[i];
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), rbl_string_at(&diff->merged.tables, group->name));
        put_costs(to, group->costs, group->memory);
        rbl_json_bool(rbl_json_key(to, "significant"), group->significant);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_share(rbl_json *to, const rbl_diff *diff, const rbl_share *share, const char *const keys[3]) {
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        rbl_json_share(rbl_json_key(to, keys[side]), share->weights[side], diff->sides[side].weight);
    rbl_json_bool(rbl_json_key(to, keys[RBL_SIDES]), share->significant);
}

static void put_functions(rbl_json *to, const rbl_diff *diff) {
    static const char *const TOTAL[] = {"before", "after", "significant"};
    static const char *const SELF[] = {"self_before", "self_after", "self_significant"};
    const rbl_tables *tables = &diff->merged.tables;
    rbl_json_begin(rbl_json_top_key(to, "functions"), '[');
    for (size_t i = 0; i < diff->functions.len; i++) {
        const rbl_function_shares *row = &diff->functions.items[i];
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), rbl_name_of(tables, row->function));
        rbl_json_text_or_null(rbl_json_key(to, "file"),
                              rbl_string_at(tables, rbl_function_at(tables, row->function)->file));
        put_share(to, diff, &row->total, TOTAL);
        put_share(to, diff, &row->self, SELF);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

bool rbl_diff_json(const rbl_diff *diff, rbl_out *out) {
    rbl_buf summary = {0};
    bool done = rbl_diff_summary(diff, &summary);
    rbl_json *to = &(rbl_json){.profile = &(rbl_profile){.mode = diff->sides[RBL_AFTER].profile->mode}, .out = out};
    rbl_json_begin(to, '{');
    rbl_json_int(rbl_json_top_key(to, "schema"), 1);
    rbl_json_word(rbl_json_top_key(to, "mode"), rbl_mode_name(to->profile->mode));
    rbl_json_word(rbl_json_top_key(to, "unit"), rbl_mode_unit(diff->mode));
    rbl_json_word(rbl_json_top_key(to, "verdict"), rbl_verdict_name(diff->verdict));
    rbl_json_text(rbl_json_top_key(to, "text"), rbl_text_trim(rbl_buf_text(&summary)));
    rbl_json_text_or_null(rbl_json_top_key(to, "per"), rbl_string_at(&diff->merged.tables, diff->per));
    put_sides(to, diff);
    put_changes(to, diff);
    put_counts(to, diff);
    if (diff->by) put_groups(to, diff);
    put_functions(to, diff);
    rbl_out_puts(out, "\n}\n");
    rbl_buf_free(&summary);
    return done;
}
