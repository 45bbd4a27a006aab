/* src/viewer/model.js reads the numbers in the order that they are written here. */
#include "export/html_samples.h"

#include "analysis/object_totals.h"
#include "analysis/report_scope.h"

/* The app's line that led to a span, else its innermost method's. */
static rbl_frame call_site(const rbl_html_ids *page, const rbl_profile *profile, const rbl_event *span) {
    rbl_app_location where = page->app_frames.stacks.items[span->stack];
    rbl_frame_id frame = where.app ? where.app : where.method;
    return frame ? *rbl_frame_at(&profile->tables, frame) : (rbl_frame){0};
}

static void mark_work(rbl_html_ids *page, const rbl_profile *profile) {
    uint32_t *strings = page->strings.items;
    uint32_t *labels = page->labels.items;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        page->stacks.items[sample->stack] = labels[sample->labels] = strings[sample->class_name] =
            strings[sample->holder] = 1;
    }
    for (size_t i = 0; i < profile->events.len; i++) {
        const rbl_event *span = &profile->events.items[i];
        labels[span->labels] = strings[span->name] = page->functions.items[call_site(page, profile, span).function] = 1;
    }
    for (size_t i = 0; i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        labels[request->labels] = strings[request->id] = strings[request->name] = strings[request->status] = 1;
    }
    for (size_t i = 0; i < profile->peak_rows.len; i++) {
        rbl_frame_id site = rbl_site_frame(&profile->tables, &page->app_frames, profile->peak_rows.items[i].stack);
        labels[profile->peak_rows.items[i].labels] = 1;
        if (site) page->functions.items[rbl_frame_at(&profile->tables, site)->function] = 1;
    }
    for (size_t i = 0; i < profile->callee_weights.len; i++)
        page->functions.items[rbl_frame_at(&profile->tables, profile->callee_weights.items[i].frame)->function] = 1;
}

bool rbl_html_ids_mark(rbl_html_ids *page, const rbl_profile *profile) {
    const rbl_tables *tables = &profile->tables;
    if (!RBL_VEC_EXTEND(&page->functions, (size_t)tables->functions.last + 1) ||
        !RBL_VEC_EXTEND(&page->stacks, (size_t)tables->stacks.last + 1) ||
        !RBL_VEC_EXTEND(&page->labels, (size_t)tables->labels.last + 1) ||
        !RBL_VEC_EXTEND(&page->strings, (size_t)rbl_strings_last(&tables->strings) + 1) ||
        !rbl_app_frames_find(&page->app_frames, tables)) {
        return false;
    }
    mark_work(page, profile);
    for (rbl_stack_id id = tables->stacks.last; id > 0; id--) {
        if (!page->stacks.items[id]) continue;
        page->stacks.items[rbl_stack_at(tables, id)->parent] = 1;
        page->functions.items[rbl_stack_function(tables, id)] = 1;
    }
    for (rbl_labels_id id = tables->labels.last; id > 0; id--)
        page->labels.items[rbl_label_at(tables, id)->rest] |= page->labels.items[id];
    return true;
}

uint32_t rbl_html_number_marked(rbl_ids *ids) {
    uint32_t count = 0;
    ids->items[0] = 0;
    for (size_t id = 1; id < ids->len; id++) ids->items[id] = ids->items[id] ? ++count : 0;
    return count;
}

void rbl_html_ids_number(rbl_html_ids *page) {
    rbl_html_number_marked(&page->functions);
    rbl_html_number_marked(&page->labels);
    rbl_html_number_marked(&page->strings);
    page->stack_count = rbl_html_number_marked(&page->stacks);
}

static void put_stacks(const rbl_html_ids *page, const rbl_tables *tables, rbl_buf *to) {
    rbl_buf_varint(to, page->stack_count);
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        if (!page->stacks.items[id]) continue;
        const rbl_stack *stack = rbl_stack_at(tables, id);
        rbl_buf_varint(to, page->stacks.items[id] - page->stacks.items[stack->parent]);
        rbl_buf_varint(to, page->functions.items[rbl_stack_function(tables, id)] - 1);
        rbl_buf_varint(to, (uint64_t)rbl_max(rbl_frame_at(tables, stack->frame)->line, 0));
    }
}

static void put_requests(const rbl_html_ids *page, const rbl_profile *profile, rbl_buf *to) {
    rbl_buf_varint(to, profile->requests.len);
    for (size_t i = 0; i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        rbl_buf_varint(to, request->thread);
        rbl_buf_signed(to, request->start);
        rbl_buf_varint(to, (uint64_t)request->length);
        rbl_buf_varint(to, request->kind == RBL_REQUEST_JOB);
        rbl_buf_varint(to, request->whole);
        rbl_buf_varint(to, page->strings.items[request->id]);
        rbl_buf_varint(to, page->strings.items[request->name]);
        rbl_buf_varint(to, page->strings.items[request->status]);
        rbl_buf_varint(to, page->labels.items[request->labels]);
        rbl_buf_varint(to, request->outer);
        rbl_buf_varint(to, request->counted);
        rbl_buf_varint(to, (uint64_t)request->objects);
    }
}

static void put_samples(const rbl_html_ids *page, const rbl_profile *profile, rbl_buf *to) {
    bool objects = rbl_mode_counts_objects(profile->mode);
    int64_t end = 0;
    rbl_buf_varint(to, profile->samples.len);
    rbl_buf_varint(to, objects);
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_buf_signed(to, sample->start - end);
        rbl_buf_varint(to, (uint64_t)sample->length);
        rbl_buf_signed(to, sample->length - rbl_sample_weight(sample, profile->mode));
        rbl_buf_varint(to, page->stacks.items[sample->stack]);
        rbl_buf_varint(to, (uint64_t)page->labels.items[sample->labels] * RBL_STATES + sample->state);
        if (profile->requests.len > 0)
            rbl_buf_varint(to,
                           (uint64_t)sample->request * 2 + rbl_is_background_wait(profile, &page->app_frames, sample));
        if (objects) rbl_buf_varint(to, (uint64_t)sample->values[RBL_VALUE_BYTES]);
        if (objects) rbl_buf_varint(to, page->strings.items[sample->class_name]);
        if (objects) rbl_buf_varint(to, page->strings.items[sample->holder]);
        if (page->attributions.len) rbl_buf_varint(to, page->attributions.items[i]);
        end = sample->start + sample->length;
    }
}

static void put_spans(const rbl_html_ids *page, const rbl_profile *profile, rbl_buf *to) {
    int64_t start = 0;
    rbl_buf_varint(to, profile->events.len);
    for (size_t i = 0; i < profile->events.len; i++) {
        const rbl_event *span = &profile->events.items[i];
        rbl_frame site = call_site(page, profile, span);
        rbl_buf_signed(to, span->start - start);
        rbl_buf_varint(to, span->thread);
        rbl_buf_varint(to, (uint64_t)span->length);
        rbl_buf_varint(to, page->strings.items[span->name]);
        rbl_buf_varint(to, page->labels.items[span->labels]);
        rbl_buf_varint(to, span->request);
        rbl_buf_varint(to, page->functions.items[site.function]);
        rbl_buf_varint(to, (uint64_t)rbl_max(site.line, 0));
        if (page->attributions.len) rbl_buf_varint(to, page->attributions.items[profile->samples.len + i]);
        start = span->start;
    }
}

bool rbl_html_put_samples(const rbl_html_ids *page, const rbl_profile *profile, rbl_out *out) {
    rbl_buf numbers = {0};
    rbl_buf packed = {0};
    rbl_buf encoded = {0};
    put_stacks(page, &profile->tables, &numbers);
    put_requests(page, profile, &numbers);
    rbl_buf_varint(&numbers, page->attributions.len > 0);
    put_samples(page, profile, &numbers);
    put_spans(page, profile, &numbers);
    bool done = !numbers.failed && rbl_gzip(rbl_buf_text(&numbers), &packed);
    rbl_buf_base64(&encoded, rbl_buf_text(&packed));
    done = done && !encoded.failed;
    if (done) rbl_out_put(out, encoded.items, encoded.len);
    rbl_buf_free(&encoded);
    rbl_buf_free(&numbers);
    rbl_buf_free(&packed);
    return done;
}

void rbl_html_ids_free(rbl_html_ids *page) {
    RBL_VEC_FREE(&page->functions);
    RBL_VEC_FREE(&page->stacks);
    RBL_VEC_FREE(&page->labels);
    RBL_VEC_FREE(&page->strings);
    RBL_VEC_FREE(&page->attributions);
    rbl_app_frames_free(&page->app_frames);
}
