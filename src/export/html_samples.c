#include "export/html_samples.h"

static uint32_t number_marked(rbl_ids *ids) {
    uint32_t count = 0;
    ids->items[0] = 0;
    for (size_t id = 1; id < ids->len; id++) ids->items[id] = ids->items[id] ? ++count : 0;
    return count;
}

bool rbl_packing_number(rbl_packing *packing, const rbl_profile *profile) {
    const rbl_tables *tables = &profile->tables;
    if (!RBL_VEC_EXTEND(&packing->functions, (size_t)tables->functions.last + 1) ||
        !RBL_VEC_EXTEND(&packing->stacks, (size_t)tables->stacks.last + 1) ||
        !RBL_VEC_EXTEND(&packing->labels, (size_t)tables->labels.last + 1)) {
        return false;
    }
    for (size_t i = 0; i < profile->samples.len; i++)
        packing->stacks.items[profile->samples.items[i].stack] =
            packing->labels.items[profile->samples.items[i].labels] = 1;
    for (size_t i = 0; i < profile->events.len; i++) packing->labels.items[profile->events.items[i].labels] = 1;
    for (size_t i = 0; i < profile->callee_weights.len; i++)
        packing->functions.items[rbl_frame_at(tables, profile->callee_weights.items[i].frame)->function] = 1;
    for (rbl_stack_id id = tables->stacks.last; id > 0; id--) {
        if (!packing->stacks.items[id]) continue;
        packing->stacks.items[rbl_stack_at(tables, id)->parent] = 1;
        packing->functions.items[rbl_stack_function(tables, id)] = 1;
    }
    for (rbl_labels_id id = tables->labels.last; id > 0; id--)
        packing->labels.items[rbl_label_at(tables, id)->rest] |= packing->labels.items[id];
    number_marked(&packing->functions);
    number_marked(&packing->labels);
    packing->stack_count = number_marked(&packing->stacks);
    return true;
}

/* The count of stacks; for each, how far back its parent is, its function and its line; then for each sample its gap
 * from the last one's end, its length, that less its weight, its stack, and its labels and state. */
static void put_numbers(const rbl_packing *packing, const rbl_profile *profile, rbl_buf *to) {
    const rbl_tables *tables = &profile->tables;
    rbl_buf_varint(to, packing->stack_count);
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        if (!packing->stacks.items[id]) continue;
        const rbl_stack *stack = rbl_stack_at(tables, id);
        rbl_buf_varint(to, packing->stacks.items[id] - packing->stacks.items[stack->parent]);
        rbl_buf_varint(to, packing->functions.items[rbl_stack_function(tables, id)] - 1);
        rbl_buf_varint(to, (uint64_t)rbl_max(rbl_frame_at(tables, stack->frame)->line, 0));
    }
    int64_t end = 0;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_buf_signed(to, sample->start - end);
        rbl_buf_varint(to, (uint64_t)sample->length);
        rbl_buf_signed(to, sample->length - rbl_sample_weight(sample, profile->mode));
        rbl_buf_varint(to, packing->stacks.items[sample->stack]);
        rbl_buf_varint(to, (uint64_t)packing->labels.items[sample->labels] * RBL_STATES + sample->state);
        end = sample->start + sample->length;
    }
}

bool rbl_packing_put(const rbl_packing *packing, const rbl_profile *profile, rbl_out *out) {
    rbl_buf numbers = {0};
    rbl_buf packed = {0};
    rbl_buf encoded = {0};
    put_numbers(packing, profile, &numbers);
    bool done = !numbers.failed && rbl_gzip(rbl_buf_text(&numbers), &packed);
    rbl_buf_base64(&encoded, rbl_buf_text(&packed));
    done = done && !encoded.failed;
    if (done) rbl_out_put(out, encoded.items, encoded.len);
    rbl_buf_free(&encoded);
    rbl_buf_free(&numbers);
    rbl_buf_free(&packed);
    return done;
}

void rbl_packing_free(rbl_packing *packing) {
    RBL_VEC_FREE(&packing->functions);
    RBL_VEC_FREE(&packing->stacks);
    RBL_VEC_FREE(&packing->labels);
}
