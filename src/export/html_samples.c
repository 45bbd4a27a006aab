#include "export/html_samples.h"

static uint32_t number_marked(rbl_ids *ids) {
    uint32_t count = 0;
    ids->items[0] = 0;
    for (size_t id = 1; id < ids->len; id++) ids->items[id] = ids->items[id] ? ++count : 0;
    return count;
}

bool rbl_html_ids_assign(rbl_html_ids *page, const rbl_profile *profile) {
    const rbl_tables *tables = &profile->tables;
    if (!RBL_VEC_EXTEND(&page->functions, (size_t)tables->functions.last + 1) ||
        !RBL_VEC_EXTEND(&page->stacks, (size_t)tables->stacks.last + 1) ||
        !RBL_VEC_EXTEND(&page->labels, (size_t)tables->labels.last + 1)) {
        return false;
    }
    for (size_t i = 0; i < profile->samples.len; i++)
        page->stacks.items[profile->samples.items[i].stack] = page->labels.items[profile->samples.items[i].labels] = 1;
    for (size_t i = 0; i < profile->events.len; i++) page->labels.items[profile->events.items[i].labels] = 1;
    for (size_t i = 0; i < profile->callee_weights.len; i++)
        page->functions.items[rbl_frame_at(tables, profile->callee_weights.items[i].frame)->function] = 1;
    for (rbl_stack_id id = tables->stacks.last; id > 0; id--) {
        if (!page->stacks.items[id]) continue;
        page->stacks.items[rbl_stack_at(tables, id)->parent] = 1;
        page->functions.items[rbl_stack_function(tables, id)] = 1;
    }
    for (rbl_labels_id id = tables->labels.last; id > 0; id--)
        page->labels.items[rbl_label_at(tables, id)->rest] |= page->labels.items[id];
    number_marked(&page->functions);
    number_marked(&page->labels);
    page->stack_count = number_marked(&page->stacks);
    return true;
}

/* The count of stacks; for each, how far back its parent is, its function and its line; then for each sample its gap
 * from the last one's end, its length, its length minus its weight, its stack, and its labels and state. */
static void put_numbers(const rbl_html_ids *page, const rbl_profile *profile, rbl_buf *to) {
    const rbl_tables *tables = &profile->tables;
    rbl_buf_varint(to, page->stack_count);
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        if (!page->stacks.items[id]) continue;
        const rbl_stack *stack = rbl_stack_at(tables, id);
        rbl_buf_varint(to, page->stacks.items[id] - page->stacks.items[stack->parent]);
        rbl_buf_varint(to, page->functions.items[rbl_stack_function(tables, id)] - 1);
        rbl_buf_varint(to, (uint64_t)rbl_max(rbl_frame_at(tables, stack->frame)->line, 0));
    }
    int64_t end = 0;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_buf_signed(to, sample->start - end);
        rbl_buf_varint(to, (uint64_t)sample->length);
        rbl_buf_signed(to, sample->length - rbl_sample_weight(sample, profile->mode));
        rbl_buf_varint(to, page->stacks.items[sample->stack]);
        rbl_buf_varint(to, (uint64_t)page->labels.items[sample->labels] * RBL_STATES + sample->state);
        end = sample->start + sample->length;
    }
}

bool rbl_html_put_samples(const rbl_html_ids *page, const rbl_profile *profile, rbl_out *out) {
    rbl_buf numbers = {0};
    rbl_buf packed = {0};
    rbl_buf encoded = {0};
    put_numbers(page, profile, &numbers);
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
}
