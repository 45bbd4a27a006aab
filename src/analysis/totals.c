#include "analysis/totals.h"

#include "base/hash_map.h"
#include "base/stable_sort.h"
#include "base/text.h"

static int compare_spans(const void *left, const void *right) {
    const rbl_span_total *a = left;
    const rbl_span_total *b = right;
    return a->time != b->time ? rbl_compare_signed(b->time, a->time) : rbl_compare_signed(a->name, b->name);
}

bool rbl_total_spans(const rbl_profile *profile, rbl_span_totals *totals) {
    rbl_map known = {0};
    bool done = true;
    RBL_FOR_EACH_SPAN (event, profile) {
        rbl_span_total *total = RBL_VEC_FIND_OR_ADD(totals, &known, event->name, (rbl_span_total){.name = event->name});
        done = total != NULL;
        if (!done) break;
        total->count++;
        total->time += event->length;
    }
    rbl_map_free(&known);
    if (totals->items) rbl_stable_sort(totals->items, totals->len, sizeof *totals->items, compare_spans);
    return done;
}

static int compare_labels(const void *left, const void *right) {
    const rbl_label_total *a = left;
    const rbl_label_total *b = right;
    if (a->key != b->key) return rbl_compare_signed(a->key, b->key);
    return a->weight != b->weight ? rbl_compare_signed(b->weight, a->weight) : rbl_compare_signed(a->value, b->value);
}

static bool add_label(rbl_label_totals *totals, rbl_map *known, const rbl_label *label, int64_t weight) {
    rbl_label_total first = {label->key, label->value, 0};
    rbl_label_total *total = RBL_VEC_FIND_OR_ADD(totals, known, rbl_pair(label->key, label->value), first);
    if (total) total->weight += weight;
    return total != NULL;
}

bool rbl_total_labels(const rbl_profile *profile, rbl_label_totals *totals) {
    const rbl_tables *tables = &profile->tables;
    int64_t *weights = calloc((size_t)tables->labels.last + 1, sizeof *weights);
    if (!weights) return false;
    for (size_t i = 0; i < profile->samples.len; i++) {
        weights[profile->samples.items[i].labels] += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    }
    rbl_map known = {0};
    bool done = true;
    for (rbl_labels_id id = tables->labels.last; done && id > 0; id--) {
        if (weights[id] == 0) continue;
        weights[rbl_label_at(tables, id)->rest] += weights[id];
        done = add_label(totals, &known, rbl_label_at(tables, id), weights[id]);
    }
    rbl_map_free(&known);
    free(weights);
    rbl_stable_sort(totals->items, totals->len, sizeof *totals->items, compare_labels);
    return done;
}

bool rbl_count_fibers(const rbl_profile *profile, rbl_ids *counts) {
    rbl_map seen = {0};
    bool done = RBL_VEC_EXTEND(counts, profile->threads.len);
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (!done) break;
        uint64_t key = rbl_pair(sample->thread, sample->fiber);
        if (sample->fiber == 0 || rbl_map_get(&seen, key)) continue;
        counts->items[sample->thread]++;
        done = rbl_map_put(&seen, key, 1);
    }
    rbl_map_free(&seen);
    return done;
}

bool rbl_total_truncated(const rbl_profile *profile, int64_t *truncated, int64_t *all) {
    const rbl_tables *tables = &profile->tables;
    bool *marked = calloc((size_t)tables->stacks.last + 1, sizeof *marked);
    if (!marked) return false;
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        rbl_text name = rbl_name_of(tables, rbl_stack_function(tables, id));
        marked[id] = marked[rbl_stack_at(tables, id)->parent] || rbl_text_is(name, RBL_NAME_TRUNCATED);
    }
    *truncated = *all = 0;
    for (size_t i = 0; i < profile->samples.len; i++) {
        int64_t weight = rbl_sample_weight(&profile->samples.items[i], profile->mode);
        *truncated += marked[profile->samples.items[i].stack] ? weight : 0;
        *all += weight;
    }
    free(marked);
    return true;
}

int64_t rbl_total_cost(const rbl_profile *profile) {
    int64_t cost = 0;
    for (size_t i = 0; i < profile->processes.len; i++) cost += profile->processes.items[i].cost;
    return cost;
}

int64_t rbl_ratio(int64_t part, int64_t whole, int64_t scale) {
    static const double largest = 1e18;
    if (whole <= 0) return 0;
    double ratio = (double)part / (double)whole * (double)scale + 0.5;
    return (int64_t)(ratio < largest ? ratio : largest);
}

int64_t rbl_count_samples(const rbl_profile *profile) {
    int64_t interval = profile->processes.items[0].interval;
    if (rbl_mode_counts_objects(profile->mode) || interval <= 0) return profile->recorded;
    int64_t weight = 0;
    for (size_t i = 0; i < profile->samples.len; i++)
        weight += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    return rbl_min(profile->recorded, (weight + interval / 2) / interval);
}

static bool is_programs(const rbl_tables *tables, const rbl_function *function) {
    return function->kind == RBL_KIND_RUBY && function->file &&
           !rbl_text_starts(rbl_string_at(tables, function->file), "<internal:");
}

/* A parent's id is lower, so one pass is enough. */
bool rbl_find_ruby_lines(const rbl_tables *tables, rbl_ids *frames) {
    if (!RBL_VEC_EXTEND(frames, (size_t)tables->stacks.last + 1)) return false;
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        bool own = is_programs(tables, rbl_function_at(tables, rbl_stack_function(tables, id)));
        frames->items[id] = own ? stack->frame : frames->items[stack->parent];
    }
    return true;
}
