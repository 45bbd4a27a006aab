#include "remote/bpf/event_batch.h"

bool rbl_batch_reserve(rbl_batch *batch) {
    enum { LAST_COPY = 64 << 10 };
    bool reserved = RBL_VEC_EXTEND(&batch->bytes, RBL_BATCH_SIZE + LAST_COPY) &&
                    RBL_VEC_EXTEND(&batch->events, RBL_BATCH_EVENTS) &&
                    RBL_VEC_EXTEND(&batch->copies, RBL_BATCH_EVENTS);
    rbl_batch_clear(batch);
    return reserved;
}

static rbl_partial_copy *find_partial(const rbl_batch *batch, uint32_t tid) {
    for (size_t i = 0; i < batch->partials.len; i++) {
        if (batch->partials.items[i].tid == tid) return &batch->partials.items[i];
    }
    return NULL;
}

/* Finds a slot for a new copy. A copy whose event was dropped is never claimed, so the oldest is evicted if need be. */
static rbl_partial_copy *find_room(rbl_batch *batch) {
    rbl_partial_copy *room = find_partial(batch, 0);
    if (room) return room;
    if (batch->partials.len < RBL_PARTIAL_COPIES && RBL_VEC_PUSH(&batch->partials, (rbl_partial_copy){0})) {
        return &batch->partials.items[batch->partials.len - 1];
    }
    for (size_t i = 0; i < batch->partials.len; i++) {
        if (!room || batch->partials.items[i].time < room->time) room = &batch->partials.items[i];
    }
    return room;
}

/* Frees the oldest buffers but `kept`. Their copies, if they are still to be claimed, are lost. */
static void limit_partials(rbl_batch *batch, const rbl_partial_copy *kept) {
    for (;;) {
        size_t size = 0;
        rbl_partial_copy *oldest = NULL;
        for (size_t i = 0; i < batch->partials.len; i++) {
            rbl_partial_copy *partial = &batch->partials.items[i];
            if (partial == kept || !partial->bytes.cap) continue;
            size += partial->bytes.cap;
            if (!oldest || partial->time < oldest->time) oldest = partial;
        }
        if (!oldest || size <= RBL_PARTIAL_COPIES_SIZE) return;
        rbl_buf_free(&oldest->bytes);
        oldest->bytes.failed = true;
    }
}

static void add_part(rbl_batch *batch, const rbl_bpf_part *part, const char *bytes) {
    rbl_partial_copy *partial = find_partial(batch, part->tid);
    if (!partial) partial = find_room(batch);
    if (!partial) return;
    if (partial->tid != part->tid || partial->time != part->time) {
        *partial =
            (rbl_partial_copy){part->tid, part->time, .bytes = {partial->bytes.items, 0, partial->bytes.cap, false}};
    }
    rbl_extent *range = &partial->extents.ranges[part->range];
    if (!range->len) *range = (rbl_extent){part->address, partial->bytes.len, 0};
    /* The pages of a native stack that were never touched are not sent. */
    size_t hole = (size_t)(part->address - range->address - range->len);
    bool follows = hole <= RBL_BPF_MAX_NATIVE_STACK && range->offset + range->len == partial->bytes.len;
    size_t before = partial->bytes.cap;
    uint8_t *room = follows ? rbl_buf_room(&partial->bytes, hole + part->len) : NULL;
    partial->bytes.failed |= !room;
    if (!room) return;
    if (partial->bytes.cap != before) limit_partials(batch, partial);
    memset(room, 0, hole);
    memcpy(room + hole, bytes, part->len);
    partial->bytes.len += hole + part->len;
    range->len += hole + part->len;
}

/* Returns an index + 1, or 0. */
static uint32_t claim_copy(rbl_batch *batch, const rbl_bpf_event *event) {
    rbl_partial_copy *partial = find_partial(batch, event->tid);
    if (!partial) return 0;
    partial->tid = 0;
    bool begun = partial->extents.ranges[event->thread ? RBL_BPF_GC : RBL_BPF_REGISTERS].len > 0;
    if (event->fault || partial->time != event->time || partial->bytes.failed || !begun) return 0;
    for (size_t i = 0; i < RBL_BPF_RANGES; i++) partial->extents.ranges[i].offset += batch->bytes.len;
    rbl_buf_put(&batch->bytes, partial->bytes.items, partial->bytes.len);
    return !batch->bytes.failed && RBL_VEC_PUSH(&batch->copies, partial->extents) ? (uint32_t)batch->copies.len : 0;
}

static void add_event(rbl_batch *batch, const rbl_bpf_event *event) {
    rbl_batch_event batched = {*event, 0, claim_copy(batch, event)};
    if (!batched.copy && !event->fault) batched.event.fault = RBL_BPF_FULL;
    uint32_t last = rbl_map_get(&batch->last, event->tid);
    if (last && last <= batch->events.len) batch->events.items[last - 1].next = (int64_t)event->time;
    if (RBL_VEC_PUSH(&batch->events, batched)) rbl_map_put(&batch->last, event->tid, (uint32_t)batch->events.len);
}

bool rbl_batch_add(rbl_batch *batch, rbl_text record) {
    rbl_bpf_part part = {0};
    rbl_bpf_event event;
    if (record.len >= sizeof part) memcpy(&part, record.bytes, sizeof part);
    if (part.kind == RBL_BPF_PART && part.tid && part.range < RBL_BPF_RANGES && part.len <= record.len - sizeof part) {
        add_part(batch, &part, record.bytes + sizeof part);
    } else if (part.kind != RBL_BPF_PART && part.tid && record.len == sizeof event) {
        memcpy(&event, record.bytes, sizeof event);
        add_event(batch, &event);
    }
    batch->taken += record.len;
    return batch->taken < RBL_BATCH_SIZE && batch->bytes.len < RBL_BATCH_SIZE && batch->events.len < RBL_BATCH_EVENTS;
}

void rbl_batch_ranges(const rbl_batch *batch, const rbl_batch_event *batched, rbl_range out[RBL_BPF_RANGES]) {
    for (size_t i = 0; i < RBL_BPF_RANGES; i++) {
        const rbl_extent *extent = batched->copy ? &batch->copies.items[batched->copy - 1].ranges[i] : NULL;
        out[i] = extent && extent->len ? (rbl_range){extent->address, batch->bytes.items + extent->offset, extent->len}
                                       : (rbl_range){0};
    }
}

void rbl_batch_clear(rbl_batch *batch) {
    batch->events.len = batch->copies.len = batch->bytes.len = batch->taken = 0;
    batch->bytes.failed = false;
    rbl_map_free(&batch->last);
}

void rbl_batch_free(rbl_batch *batch) {
    for (size_t i = 0; i < batch->partials.len; i++) rbl_buf_free(&batch->partials.items[i].bytes);
    RBL_VEC_FREE(&batch->partials);
    RBL_VEC_FREE(&batch->events);
    RBL_VEC_FREE(&batch->copies);
    rbl_buf_free(&batch->bytes);
    rbl_map_free(&batch->last);
}
