/* rbspy's raw file: a line with its version, then a line of JSON for each sample. Version 2 has a header before them,
 * and in version 0 a sample is only a list of frames. */
#include "import/importers.h"
#include "import/timed_samples.h"

#include <math.h>

typedef struct {
    uint64_t id;
    uint32_t pid, unused;
} thread_key;

typedef struct {
    rbl_builder *in;
    rbl_document line; /* only the current one, so that memory does not grow with the text */
    bool opened;
    double first_second, count;
    rbl_ids path, threads;
    rbl_pool thread_keys;
    rbl_timed_samples timed;
} rbspy_reader;

/* The leaf is first. */
static rbl_stack_id read_stack(rbspy_reader *r, rbl_value_at frames) {
    rbl_builder *in = r->in;
    rbl_builder_require(in, rbl_is_list(frames), "a sample has no stack");
    r->path.len = 0;
    for (rbl_items items = rbl_items_of(frames); items.left > 0 && rbl_builder_ok(in);) {
        rbl_value_at frame = rbl_items_take(&items);
        rbl_text file = rbl_as_text(rbl_member(frame, "absolute_path"));
        if (file.len == 0 || rbl_text_is(file, "unknown")) file = rbl_as_text(rbl_member(frame, "relative_path"));
        rbl_function_id function = rbl_builder_function(in, rbl_as_text(rbl_member(frame, "name")), file, 0);
        rbl_frame_id id = rbl_builder_frame(in, function, rbl_as_number(rbl_member(frame, "lineno"), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->path, id));
    }
    rbl_stack_id stack = 0;
    for (size_t i = r->path.len; i > 0; i--) stack = rbl_builder_push(in, stack, r->path.items[i - 1]);
    return stack;
}

static uint32_t thread_of(rbspy_reader *r, thread_key key) {
    uint32_t id = rbl_pool_intern(&r->thread_keys, &key, sizeof key);
    if (id > r->threads.len) {
        uint32_t thread = rbl_builder_thread(r->in, rbl_text_of(""), key.pid, 0, false);
        rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->threads, thread));
    }
    return rbl_builder_allocated(r->in, id != 0) ? r->threads.items[id - 1] : 0;
}

static void read_sample(rbspy_reader *r, rbl_value_at sample) {
    rbl_builder *in = r->in;
    double second = rbl_as_number(rbl_column(sample, "time", "secs_since_epoch"), NAN);
    double nanoseconds = rbl_as_number(rbl_column(sample, "time", "nanos_since_epoch"), 0);
    if (!r->opened) {
        bool cpu = rbl_is(rbl_member(sample, "on_cpu"), RBL_TRUE);
        rbl_builder_open(in,
                         isnan(second) ? RBL_MODE_SAMPLES
                         : cpu         ? RBL_MODE_CPU
                                       : RBL_MODE_WALL,
                         second * (double)RBL_SECOND + nanoseconds);
        r->first_second = second;
        r->opened = true;
    }
    thread_key key = {.id = rbl_as_key(rbl_member(sample, "thread_id")),
                      .pid = (uint32_t)rbl_as_index(rbl_member(sample, "pid"), UINT32_MAX) % UINT32_MAX};
    rbl_timed_sample timed = {.time = (second - r->first_second) * (double)RBL_SECOND + nanoseconds, .timer = key.pid};
    timed.thread = thread_of(r, key);
    timed.stack = read_stack(r, rbl_is_list(sample) ? sample : rbl_member(sample, "trace"));
    r->count++;
    if (!rbl_builder_ok(in)) return;
    const rbl_tables *tables = &in->profile->tables;
    rbl_function_id root = r->path.len ? rbl_frame_at(tables, r->path.items[r->path.len - 1])->function : 0;
    in->profile->threads.items[timed.thread].main |= root && rbl_text_is(rbl_name_of(tables, root), "<main>");
    if (in->profile->mode != RBL_MODE_SAMPLES) return rbl_timed_samples_add(in, &r->timed, timed);
    rbl_builder_sample(in, (rbl_sample){.thread = timed.thread, .stack = timed.stack}, 1);
}

void rbl_import_rbspy(rbl_builder *in, rbl_text text) {
    in->format = "rbspy";
    rbspy_reader r = {.in = in};
    rbl_text rest = rbl_text_trim(text);
    rbl_text version = rbl_text_trim(rbl_text_line(&rest));
    bool header = rbl_text_is(version, "rbspy02");
    rbl_builder_require(in, header || rbl_text_is(version, "rbspy01") || rbl_text_is(version, "rbspy00"),
                        "its version is not 0, 1 or 2");
    double rate = 0;
    for (; rest.len > 0 && rbl_builder_ok(in); header = false) {
        rbl_parse_next_json(in, text, &rest, &r.line);
        rbl_value_at root = rbl_document_root(&r.line);
        if (!rbl_builder_ok(in)) break;
        if (!header) read_sample(&r, root);
        if (header && rbl_builder_require(in, !rbl_is_list(rbl_member(root, "trace")), "it has no header"))
            rate = rbl_as_number(rbl_member(root, "sample_rate"), 0);
    }
    if (!r.opened) rbl_builder_open(in, RBL_MODE_WALL, 0);
    bool timed = in->profile->mode != RBL_MODE_SAMPLES;
    if (timed && rate >= 1) in->interval = rbl_builder_amount(in, (double)RBL_SECOND / rate);
    rbl_timed_samples_finish(in, &r.timed, in->profile->mode == RBL_MODE_CPU);
    rbl_builder_ticks(in, r.count, 0);
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    if (!timed) rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    rbl_document_free(&r.line);
    RBL_VEC_FREE(&r.path);
    RBL_VEC_FREE(&r.threads);
    rbl_pool_free(&r.thread_keys);
}
