#include "remote/bpf/event_batch.h"

bool rbl_batch_reserve(rbl_batch *batch) {
    enum { LAST_COPY = 64 << 10 };
    bool reserved = RBL_VEC_EXTEND(&batch->bytes, RBL_BATCH_SIZE + LAST_COPY) &&
                    RBL_VEC_EXTEND(&batch->events, RBL_BATCH_EVENTS) &&
                    RBL_VEC_EXTEND(&batch->copies, RBL_BATCH_EVENTS);
    rbl_batch_clear(batch);
    return reserved;
}

static rbl_arrival *find_arrival(const rbl_batch *batch, uint32_t tid) {
    for (size_t i = 0; i < batch->arrivals.len; i++) {
        if (batch->arrivals.items[i].tid == tid) return &batch->arrivals.items[i];
    }
    return NULL;
}

/* A copy whose event was dropped is never claimed, so in the end the oldest gives way. */
static rbl_arrival *find_room(rbl_batch *batch) {
    rbl_arrival *room = find_arrival(batch, 0);
    if (room) return room;
    if (batch->arrivals.len < RBL_ARRIVALS && RBL_VEC_PUSH(&batch->arrivals, (rbl_arrival){0})) {
        return &batch->arrivals.items[batch->arrivals.len - 1];
    }
    for (size_t i = 0; i < batch->arrivals.len; i++) {
        if (!room || batch->arrivals.items[i].time < room->time) room = &batch->arrivals.items[i];
    }
    return room;
}

/* Frees the oldest buffers but `kept`. Their copies, if they are still to be claimed, are lost. */
static void limit_arrivals(rbl_batch *batch, const rbl_arrival *kept) {
    for (;;) {
        size_t size = 0;
        rbl_arrival *oldest = NULL;
        for (size_t i = 0; i < batch->arrivals.len; i++) {
            rbl_arrival *arrival = &batch->arrivals.items[i];
            if (arrival == kept || !arrival->bytes.cap) continue;
            size += arrival->bytes.cap;
            if (!oldest || arrival->time < oldest->time) oldest = arrival;
        }
        if (!oldest || size <= RBL_ARRIVALS_SIZE) return;
        rbl_buf_free(&oldest->bytes);
        oldest->bytes.failed = true;
    }
}

static void add_part(rbl_batch *batch, const rbl_bpf_part *part, const char *bytes) {
    rbl_arrival *arrival = find_arrival(batch, part->tid);
    if (!arrival) arrival = find_room(batch);
    if (!arrival) return;
    if (arrival->tid != part->tid || arrival->time != part->time) {
        *arrival = (rbl_arrival){part->tid, part->time, .bytes = {arrival->bytes.items, 0, arrival->bytes.cap, false}};
    }
    rbl_extent *range = &arrival->extents.ranges[part->range];
    if (!range->len) *range = (rbl_extent){part->address, arrival->bytes.len, 0};
    /* The pages of a machine stack that were never touched are not sent. */
    size_t hole = (size_t)(part->address - range->address - range->len);
    bool follows = hole <= RBL_BPF_MAX_NATIVE_STACK && range->offset + range->len == arrival->bytes.len;
    size_t before = arrival->bytes.cap;
    uint8_t *room = follows ? rbl_buf_room(&arrival->bytes, hole + part->len) : NULL;
    arrival->bytes.failed |= !room;
    if (!room) return;
    if (arrival->bytes.cap != before) limit_arrivals(batch, arrival);
    memset(room, 0, hole);
    memcpy(room + hole, bytes, part->len);
    arrival->bytes.len += hole + part->len;
    range->len += hole + part->len;
}

/* Returns an index + 1, or 0. */
static uint32_t claim_copy(rbl_batch *batch, const rbl_bpf_event *event) {
    rbl_arrival *arrival = find_arrival(batch, event->tid);
    if (!arrival) return 0;
    arrival->tid = 0;
    bool begun = arrival->extents.ranges[event->thread ? RBL_BPF_GC : RBL_BPF_REGISTERS].len > 0;
    if (event->fault || arrival->time != event->time || arrival->bytes.failed || !begun) return 0;
    for (size_t i = 0; i < RBL_BPF_RANGES; i++) arrival->extents.ranges[i].offset += batch->bytes.len;
    rbl_buf_put(&batch->bytes, arrival->bytes.items, arrival->bytes.len);
    return !batch->bytes.failed && RBL_VEC_PUSH(&batch->copies, arrival->extents) ? (uint32_t)batch->copies.len : 0;
}

static void add_event(rbl_batch *batch, const rbl_bpf_event *event) {
    rbl_session_message heard = {*event, 0, claim_copy(batch, event)};
    if (!heard.copy && !event->fault) heard.event.fault = RBL_BPF_FULL;
    uint32_t last = rbl_map_get(&batch->last, event->tid);
    if (last && last <= batch->events.len) batch->events.items[last - 1].next = (int64_t)event->time;
    if (RBL_VEC_PUSH(&batch->events, heard)) rbl_map_put(&batch->last, event->tid, (uint32_t)batch->events.len);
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

void rbl_batch_ranges(const rbl_batch *batch, const rbl_session_message *heard, rbl_range out[RBL_BPF_RANGES]) {
    for (size_t i = 0; i < RBL_BPF_RANGES; i++) {
        const rbl_extent *extent = heard->copy ? &batch->copies.items[heard->copy - 1].ranges[i] : NULL;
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
    for (size_t i = 0; i < batch->arrivals.len; i++) rbl_buf_free(&batch->arrivals.items[i].bytes);
    RBL_VEC_FREE(&batch->arrivals);
    RBL_VEC_FREE(&batch->events);
    RBL_VEC_FREE(&batch->copies);
    rbl_buf_free(&batch->bytes);
    rbl_map_free(&batch->last);
}
