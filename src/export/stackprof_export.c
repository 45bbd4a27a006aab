/* stackprof's dump: its result hash, version 1.2, in Ruby's Marshal format. Weights become counts of intervals. The
 * format has no threads, so they are concatenated. */
#include "analysis/hot_methods.h"
#include "base/binary_search.h"
#include "base/cancellation.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/units.h"

/* Each count has a timestamp, so past a limit that grows with the samples the interval is lengthened. */
enum { LEAST_LIMIT = 150000, LIMIT_PER_SAMPLE = 100, MOST_LIMIT = 2000000, FIXNUM_LIMIT = 1 << 30 };

typedef enum { EDGE, LINE } entry_kind;

/* The counts of one of a function's callees, or of one of its lines. */
typedef struct {
    uint64_t owner; /* the function and an entry_kind */
    int64_t key, total, self;
} count_entry;

typedef struct {
    rbl_out *out;
    rbl_profile counted; /* shares the tables; a sample's length is its count */
    int64_t interval;    /* microseconds, or objects */
    int64_t count, gc_count;
    RBL_VEC(count_entry) entries;
    rbl_names names;
} stackprof_writer;

static void put_long(rbl_out *out, int64_t value) {
    if (value > -124 && value < 123) {
        rbl_out_char(out, (char)(value > 0 ? value + 5 : value < 0 ? value - 5 : 0));
        return;
    }
    rbl_out_char(out, value < 0 ? -4 : 4);
    for (int i = 0; i < 4; i++) rbl_out_char(out, (char)((uint64_t)value >> (8 * i)));
}

static void put_int(rbl_out *out, int64_t value) {
    bool small = value >= -FIXNUM_LIMIT && value < FIXNUM_LIMIT;
    rbl_out_puts(out, small ? "i" : value < 0 ? "l-" : "l+");
    put_long(out, small ? value : 4);
    for (int i = 0; !small && i < 8; i++) rbl_out_char(out, (char)(llabs(value) >> (8 * i)));
}

static void put_bytes(rbl_out *out, const char *type, rbl_text text) {
    rbl_out_puts(out, type);
    put_long(out, (int64_t)text.len);
    rbl_out_put(out, text.bytes, text.len);
}

static rbl_out *put_symbol(rbl_out *out, const char *name) {
    put_bytes(out, ":", rbl_text_of(name));
    return out;
}

static void put_start(rbl_out *out, char type, size_t count) {
    rbl_out_char(out, type);
    put_long(out, (int64_t)count);
}

/* Writes a String whose encoding is UTF-8. */
static void put_string(stackprof_writer *w, rbl_text text) {
    uint32_t id = rbl_names_add(&w->names, text, NULL);
    put_bytes(w->out, "I\"", rbl_strings_get(&w->names.strings, id));
    put_long(w->out, 1);
    rbl_out_char(put_symbol(w->out, "E"), 'T');
}

static bool count_samples(stackprof_writer *w, const rbl_profile *profile) {
    bool objects = rbl_mode_counts_objects(profile->mode);
    int64_t unit = objects ? 1 : RBL_US;
    int64_t total = 0;
    for (size_t i = 0; i < profile->samples.len; i++)
        total += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    int64_t limit = rbl_clamp((int64_t)profile->samples.len * LIMIT_PER_SAMPLE, LEAST_LIMIT, MOST_LIMIT);
    bool ticks = !objects && profile->mode != RBL_MODE_SYSCALL && profile->processes.len > 0;
    w->interval = rbl_max(ticks ? profile->processes.items[0].interval / unit : 1, total / unit / limit + 1);
    rbl_rounder rounder = {.unit = w->interval * unit};
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *source = &profile->samples.items[i];
        rbl_sample sample = {.stack = source->stack,
                             .length = rbl_rounder_next(&rounder, rbl_sample_weight(source, profile->mode))};
        w->count += sample.length;
        if (source->state == RBL_STATE_GC) w->gc_count += sample.length;
        if (sample.length > 0 && !RBL_VEC_PUSH(&w->counted.samples, sample)) return false;
    }
    return true;
}

static int compare_entries(const void *left, const void *right) {
    const count_entry *a = left;
    const count_entry *b = right;
    return a->owner != b->owner ? rbl_compare(a->owner, b->owner) : (a->key > b->key) - (a->key < b->key);
}

static void merge_entries(stackprof_writer *w) {
    rbl_stable_sort(w->entries.items, w->entries.len, sizeof(count_entry), compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < w->entries.len; i++) {
        count_entry next = w->entries.items[i];
        if (kept == 0 || compare_entries(&w->entries.items[kept - 1], &next) != 0) {
            w->entries.items[kept++] = next;
        } else {
            w->entries.items[kept - 1].total += next.total;
            w->entries.items[kept - 1].self += next.self;
        }
    }
    w->entries.len = kept;
}

/* Entries are merged as they come, since one sort of millions could not be cancelled. */
enum { MERGE_BATCH = 1 << 14 };

/* As in stackprof, a recursive call counts each time. */
static bool list_entries(stackprof_writer *w) {
    const rbl_tables *tables = &w->counted.tables;
    count_entry *stacks = calloc((size_t)tables->stacks.last + 1, sizeof *stacks);
    bool done = stacks != NULL;
    size_t merged = 0;
    for (size_t i = 0; done && i < w->counted.samples.len; i++)
        stacks[w->counted.samples.items[i].stack].self += w->counted.samples.items[i].length;
    for (rbl_stack_id id = tables->stacks.last; done && id > 0 && !rbl_cancelled(); id--) {
        if (w->entries.len > 2 * merged + MERGE_BATCH) {
            merge_entries(w);
            merged = w->entries.len;
        }
        rbl_stack_id parent = rbl_stack_at(tables, id)->parent;
        const rbl_frame *frame = rbl_frame_at(tables, rbl_stack_at(tables, id)->frame);
        count_entry line = {rbl_pair(frame->function, LINE), frame->line, stacks[id].total + stacks[id].self,
                            stacks[id].self};
        stacks[parent].total += line.total;
        if (line.total > 0 && line.key > 0) done = RBL_VEC_PUSH(&w->entries, line);
        if (line.total == 0 || !parent) continue;
        count_entry edge = {rbl_pair(rbl_stack_function(tables, parent), EDGE), frame->function, line.total, 0};
        done = done && RBL_VEC_PUSH(&w->entries, edge);
    }
    free(stacks);
    merge_entries(w);
    return done;
}

static void put_frame(stackprof_writer *w, const rbl_hot_function *sums) {
    const rbl_tables *tables = &w->counted.tables;
    const rbl_function *function = rbl_function_at(tables, sums->function);
    size_t bounds[LINE + 2];
    for (uint32_t i = 0; i < RBL_COUNT(bounds); i++)
        bounds[i] =
            rbl_count_before(w->entries.items, w->entries.len, sizeof(count_entry), rbl_pair(sums->function, i) - 1);
    put_int(w->out, sums->function);
    put_start(w->out, '{',
              4 + (function->line != 0) + (bounds[EDGE] < bounds[LINE]) + (bounds[LINE] < bounds[LINE + 1]));
    put_symbol(w->out, "name");
    put_string(w, rbl_function_name(tables, sums->function));
    put_symbol(w->out, "file");
    put_string(w, function->kind == RBL_KIND_CFUNC ? rbl_text_of("<cfunc>") : rbl_string_at(tables, function->file));
    if (function->line != 0) put_int(put_symbol(w->out, "line"), function->line);
    put_int(put_symbol(w->out, "total_samples"), sums->total);
    put_int(put_symbol(w->out, "samples"), sums->self);
    for (entry_kind kind = EDGE; kind <= LINE; kind++) {
        if (bounds[kind] == bounds[kind + 1]) continue;
        put_start(put_symbol(w->out, kind == EDGE ? "edges" : "lines"), '{', bounds[kind + 1] - bounds[kind]);
        for (size_t i = bounds[kind]; i < bounds[kind + 1]; i++) {
            put_int(w->out, w->entries.items[i].key);
            if (kind == LINE) put_start(w->out, '[', 2);
            put_int(w->out, w->entries.items[i].total);
            if (kind == LINE) put_int(w->out, w->entries.items[i].self);
        }
    }
}

/* Runs of a depth, a function or a line for each frame from the root on, and a count. */
static bool put_raw(stackprof_writer *w, bool lines) {
    const rbl_tables *tables = &w->counted.tables;
    rbl_ids depths = {0};
    rbl_ids path = {0};
    bool done = RBL_VEC_EXTEND(&depths, (size_t)tables->stacks.last + 1);
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++)
        depths.items[id] = depths.items[rbl_stack_at(tables, id)->parent] + 1;
    size_t size = 0;
    for (size_t i = 0; done && i < w->counted.samples.len; i++)
        size += depths.items[w->counted.samples.items[i].stack] + 2;
    put_start(put_symbol(w->out, lines ? "raw_lines" : "raw"), '[', size);
    for (size_t i = 0; done && i < w->counted.samples.len && !rbl_cancelled(); i++) {
        for (rbl_stack_id at = w->counted.samples.items[i].stack; done && at; at = rbl_stack_at(tables, at)->parent)
            done = RBL_VEC_PUSH(&path, rbl_stack_at(tables, at)->frame);
        put_int(w->out, (int64_t)path.len);
        while (path.len > 0) {
            const rbl_frame *frame = rbl_frame_at(tables, path.items[--path.len]);
            put_int(w->out, lines ? (int64_t)frame->line : (int64_t)frame->function);
        }
        put_int(w->out, w->counted.samples.items[i].length);
    }
    RBL_VEC_FREE(&depths);
    RBL_VEC_FREE(&path);
    return done;
}

static void put_header(stackprof_writer *w, const rbl_profile *profile) {
    const rbl_tables *tables = &profile->tables;
    rbl_out *out = w->out;
    bool objects = rbl_mode_counts_objects(profile->mode);
    put_bytes(put_symbol(out, "version"), "f", rbl_text_of("1.2"));
    put_symbol(put_symbol(out, "mode"), profile->mode == RBL_MODE_SAMPLES ? "custom"
                                        : objects                         ? "object"
                                        : profile->mode == RBL_MODE_CPU   ? "cpu"
                                                                          : "wall");
    put_int(put_symbol(out, "interval"), w->interval);
    put_int(put_symbol(out, "samples"), w->count);
    put_int(put_symbol(out, "gc_samples"), w->gc_count);
    put_int(put_symbol(out, "missed_samples"), rbl_max(profile->expected - profile->recorded, 0));
    rbl_labels_id metadata = profile->processes.len ? profile->processes.items[0].metadata : 0;
    size_t count = 0;
    for (rbl_labels_id id = metadata; id; id = rbl_label_at(tables, id)->rest) count++;
    put_start(put_symbol(out, "metadata"), '{', count);
    for (rbl_labels_id id = metadata; id; id = rbl_label_at(tables, id)->rest) {
        put_string(w, rbl_string_at(tables, rbl_label_at(tables, id)->key));
        put_string(w, rbl_string_at(tables, rbl_label_at(tables, id)->value));
    }
}

static void put_times(stackprof_writer *w, const rbl_profile *profile) {
    int64_t step = rbl_mode_counts_objects(profile->mode) ? 1 : w->interval;
    put_start(put_symbol(w->out, "raw_sample_timestamps"), '[', (size_t)w->count);
    for (int64_t i = 1; i <= w->count; i++) put_int(w->out, profile->epoch / RBL_US + i * step);
    put_start(put_symbol(w->out, "raw_timestamp_deltas"), '[', (size_t)w->count);
    for (int64_t i = 1; i <= w->count; i++) put_int(w->out, step);
}

bool rbl_export_stackprof(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    stackprof_writer w = {.out = out, .counted.tables = profile->tables};
    bool done = rbl_names_init(&w.names) && count_samples(&w, profile) && list_entries(&w);
    rbl_hot *hot = done ? rbl_hot_new(&w.counted, false) : NULL;
    if (hot) {
        rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
        rbl_hot_list list = rbl_hot_take(hot);
        rbl_out_puts(out, "\x04\x08");
        put_start(out, '{', 12);
        put_header(&w, profile);
        put_start(put_symbol(out, "frames"), '{', list.len);
        for (size_t i = 0; i < list.len; i++) put_frame(&w, &list.items[i]);
        done = put_raw(&w, false) && put_raw(&w, true);
        put_times(&w, profile);
    }
    done = done && hot;
    rbl_hot_free(hot);
    RBL_VEC_FREE(&w.counted.samples);
    RBL_VEC_FREE(&w.entries);
    return rbl_names_free(&w.names) && done;
}
