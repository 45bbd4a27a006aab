#include "analysis/object_totals.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"

typedef struct {
    rbl_object_rows *rows;
    rbl_map index;
    bool failed;
} row_sums;

static void add(row_sums *state, rbl_object_row row) {
    rbl_object_row empty = {.owner = row.owner, .class_name = row.class_name};
    rbl_object_row *sum = RBL_VEC_FIND_OR_ADD(state->rows, &state->index, rbl_pair(row.owner, row.class_name), empty);
    state->failed |= !sum;
    if (!sum) return;
    sum->objects += row.objects;
    sum->bytes += row.bytes;
    sum->periods |= row.periods;
}

static int by_bytes(const void *left, const void *right) {
    const rbl_object_row *a = left;
    const rbl_object_row *b = right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    if (a->objects != b->objects) return a->objects > b->objects ? -1 : 1;
    return rbl_compare(rbl_pair(a->owner, a->class_name), rbl_pair(b->owner, b->class_name));
}

static int by_owner(const void *left, const void *right) {
    int order = rbl_compare(((const rbl_object_row *)left)->owner, ((const rbl_object_row *)right)->owner);
    return order ? order : by_bytes(left, right);
}

static bool finish(row_sums *state, int (*order)(const void *, const void *)) {
    rbl_map_free(&state->index);
    rbl_stable_sort(state->rows->items, state->rows->len, sizeof(rbl_object_row), order);
    return !state->failed;
}

static rbl_object_row row_of(const rbl_profile *profile, const rbl_sample *sample, uint32_t owner) {
    int64_t period = rbl_clamp(sample->start / (profile->duration / RBL_OBJECT_PERIODS + 1), 0, RBL_OBJECT_PERIODS - 1);
    return (rbl_object_row){owner, sample->class_name, sample->values[RBL_VALUE_OBJECTS],
                            sample->values[RBL_VALUE_BYTES], (uint8_t)(1U << period)};
}

bool rbl_total_classes(const rbl_profile *profile, rbl_object_rows *rows) {
    row_sums state = {.rows = rows};
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (sample->class_name) add(&state, row_of(profile, sample, 0));
    }
    return finish(&state, by_bytes);
}

rbl_frame_id rbl_site_frame(const rbl_tables *tables, const rbl_app_frames *app_frames, rbl_stack_id stack) {
    rbl_app_location where = app_frames->stacks.items[stack];
    if (where.app || where.method) return where.app ? where.app : where.method;
    bool growth = rbl_text_is(rbl_name_of(tables, rbl_stack_function(tables, stack)), RBL_NAME_GROWTH);
    return growth ? rbl_stack_at(tables, stack)->frame : 0;
}

bool rbl_total_sites(const rbl_profile *profile, rbl_object_rows *rows) {
    rbl_app_frames app_frames = {0};
    row_sums state = {.rows = rows, .failed = !rbl_app_frames_find(&app_frames, &profile->tables)};
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (state.failed) break;
        add(&state, row_of(profile, sample, rbl_site_frame(&profile->tables, &app_frames, sample->stack)));
    }
    rbl_app_frames_free(&app_frames);
    return finish(&state, by_bytes);
}

bool rbl_total_function_classes(const rbl_profile *profile, rbl_object_rows *rows) {
    const rbl_tables *tables = &profile->tables;
    rbl_object_rows stacks = {0};
    row_sums leaves = {.rows = &stacks};
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (sample->class_name) add(&leaves, row_of(profile, sample, sample->stack));
    }
    rbl_ids counted = {0}; /* for each function, the last row that it was given, so that recursion counts once */
    row_sums state = {.rows = rows};
    state.failed = !finish(&leaves, by_owner) || !RBL_VEC_EXTEND(&counted, (size_t)tables->functions.last + 1);
    for (uint32_t i = 0; !state.failed && i < stacks.len; i++) {
        rbl_object_row row = stacks.items[i];
        for (rbl_stack_id at = row.owner; at; at = rbl_stack_at(tables, at)->parent) {
            row.owner = rbl_stack_function(tables, at);
            if (counted.items[row.owner] != i + 1) add(&state, row);
            counted.items[row.owner] = i + 1;
        }
    }
    RBL_VEC_FREE(&counted);
    RBL_VEC_FREE(&stacks);
    return finish(&state, by_owner);
}
