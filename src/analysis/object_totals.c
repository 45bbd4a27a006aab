#include "analysis/object_totals.h"

#include "analysis/app_frames.h"
#include "base/binary_search.h"

typedef struct {
    rbl_object_rows *rows;
    rbl_map index;
    bool failed;
} summer;

static void add(summer *it, rbl_object_row row) {
    uint64_t key = rbl_pair(row.owner, row.class_name);
    uint32_t known = rbl_map_get(&it->index, key);
    if (!known) {
        it->failed |= !RBL_VEC_PUSH(it->rows, row) || !rbl_map_put(&it->index, key, (uint32_t)it->rows->len);
        return;
    }
    rbl_object_row *sum = &it->rows->items[known - 1];
    sum->objects += row.objects;
    sum->bytes += row.bytes;
    sum->eras |= row.eras;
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

static bool finish(summer *it, int (*order)(const void *, const void *)) {
    rbl_map_free(&it->index);
    if (it->rows->len > 1) qsort(it->rows->items, it->rows->len, sizeof(rbl_object_row), order);
    return !it->failed;
}

static rbl_object_row row_of(const rbl_profile *profile, const rbl_sample *sample, uint32_t owner) {
    int64_t era = rbl_clamp(sample->start / (profile->duration / RBL_OBJECT_ERAS + 1), 0, RBL_OBJECT_ERAS - 1);
    return (rbl_object_row){owner, sample->class_name, sample->values[RBL_VALUE_OBJECTS],
                            sample->values[RBL_VALUE_BYTES], (uint8_t)(1U << era)};
}

bool rbl_total_classes(const rbl_profile *profile, rbl_object_rows *rows) {
    summer it = {.rows = rows};
    for (size_t i = 0; !it.failed && i < profile->samples.len; i++) {
        if (profile->samples.items[i].class_name) add(&it, row_of(profile, &profile->samples.items[i], 0));
    }
    return finish(&it, by_bytes);
}

bool rbl_total_sites(const rbl_profile *profile, rbl_object_rows *rows) {
    rbl_places places = {0};
    summer it = {.rows = rows, .failed = !rbl_places_find(&places, &profile->tables)};
    for (size_t i = 0; !it.failed && i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_whereabouts where = places.stacks.items[sample->stack];
        add(&it, row_of(profile, sample, where.app ? where.app : where.method));
    }
    rbl_places_free(&places);
    return finish(&it, by_bytes);
}

bool rbl_total_function_classes(const rbl_profile *profile, rbl_object_rows *rows) {
    const rbl_tables *tables = &profile->tables;
    rbl_object_rows stacks = {0};
    summer leaves = {.rows = &stacks};
    for (size_t i = 0; !leaves.failed && i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        if (sample->class_name) add(&leaves, row_of(profile, sample, sample->stack));
    }
    rbl_ids counted = {0}; /* for each function, the last row that it was given, so that recursion counts once */
    summer it = {.rows = rows};
    it.failed = !finish(&leaves, by_owner) || !RBL_VEC_EXTEND(&counted, (size_t)tables->functions.last + 1);
    for (uint32_t i = 0; !it.failed && i < stacks.len; i++) {
        rbl_object_row row = stacks.items[i];
        for (rbl_stack_id at = row.owner; at; at = rbl_stack_at(tables, at)->parent) {
            row.owner = rbl_stack_function(tables, at);
            if (counted.items[row.owner] != i + 1) add(&it, row);
            counted.items[row.owner] = i + 1;
        }
    }
    RBL_VEC_FREE(&counted);
    RBL_VEC_FREE(&stacks);
    return finish(&it, by_owner);
}
