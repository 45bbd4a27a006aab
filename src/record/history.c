#include "record/history.h"

#include <string.h>

/* The data and then the text follow it, and each entry is aligned for its data. */
typedef struct {
    uint8_t kind, size;
    uint16_t text_len;
    uint32_t slot;
} header;

_Static_assert(sizeof(rbl_slice) <= UINT8_MAX && sizeof(rbl_thread) <= UINT8_MAX &&
                   sizeof(rbl_request_record) <= UINT8_MAX && sizeof(rbl_memory_reading) <= UINT8_MAX,
               "an entry's size must fit its header");

static size_t length_of(const header *head) {
    return (sizeof *head + head->size + head->text_len + sizeof(int64_t) - 1) / sizeof(int64_t) * sizeof(int64_t);
}

void rbl_history_add(rbl_history *history, const rbl_history_entry *entry) {
    header head = {(uint8_t)entry->kind, (uint8_t)entry->size, (uint16_t)entry->text.len, entry->slot};
    uint8_t *at = rbl_buf_room(&history->log, length_of(&head));
    if (!at) return;
    memcpy(at, &head, sizeof head);
    if (head.size) memcpy(at + sizeof head, entry->data, head.size);
    if (head.text_len) memcpy(at + sizeof head + head.size, entry->text.bytes, head.text_len);
    history->log.len += length_of(&head);
}

/* Returns the position after it. */
static uint64_t read_entry(const rbl_history *history, uint64_t position, rbl_history_entry *entry) {
    const header *head = (const void *)(history->log.items + (position - history->first));
    const char *data = (const char *)(head + 1);
    *entry = (rbl_history_entry){head->kind, head->slot, data, head->size, {data + head->size, head->text_len}};
    return position + length_of(head);
}

static bool apply(rbl_history_state *state, const rbl_history_entry *entry) {
    if (entry->kind == RBL_HISTORY_MEMORY) state->memory = *(const rbl_memory_reading *)entry->data;
    if (entry->kind > RBL_HISTORY_UNWATCH) return true;
    if (!RBL_VEC_EXTEND(&state->threads, (size_t)entry->slot + 1)) return false;
    state->threads.items[entry->slot] = entry->size ? *(const rbl_thread *)entry->data : (rbl_thread){0};
    return true;
}

static bool advance(rbl_history_state *state, const rbl_history *history, uint64_t position) {
    bool whole = true;
    rbl_history_entry entry;
    for (uint64_t at = history->first; at < position;) {
        at = read_entry(history, at, &entry);
        whole &= apply(state, &entry);
    }
    return whole;
}

void rbl_history_drop_before(rbl_history *history, uint64_t position) {
    if (position <= history->first) return;
    if (!advance(&history->state, history, position)) history->log.failed = true;
    size_t dropped = (size_t)(position - history->first);
    history->log.len -= dropped;
    memmove(history->log.items, history->log.items + dropped, history->log.len);
    history->first = position;
}

void rbl_history_restart(rbl_history *history) {
    rbl_history_drop_before(history, rbl_history_end(history));
    for (size_t i = 0; i < history->state.threads.len; i++) history->state.threads.items[i].name = 0;
}

static bool visit_state(const rbl_history *history, uint64_t position,
                        void (*visit)(const rbl_history_entry *entry, void *context), void *context) {
    rbl_history_state state = {.memory = history->state.memory};
    size_t count = history->state.threads.len;
    bool whole = RBL_VEC_EXTEND(&state.threads, count);
    if (whole && count) memcpy(state.threads.items, history->state.threads.items, count * sizeof(rbl_thread));
    whole = whole && advance(&state, history, position);
    for (uint32_t slot = 0; slot < state.threads.len; slot++) {
        rbl_history_entry entry = {.kind = RBL_HISTORY_WATCH, .slot = slot, .data = &state.threads.items[slot]};
        if (state.threads.items[slot].id) visit(&entry, context);
    }
    visit(&(rbl_history_entry){.kind = RBL_HISTORY_MEMORY, .data = &state.memory}, context);
    RBL_VEC_FREE(&state.threads);
    return whole;
}

bool rbl_history_read(const rbl_history *history, uint64_t from, uint64_t to,
                      void (*visit)(const rbl_history_entry *entry, void *context), void *context) {
    bool whole = visit_state(history, from, visit, context) && !history->log.failed;
    rbl_history_entry entry;
    for (uint64_t at = from; at < to;) {
        at = read_entry(history, at, &entry);
        visit(&entry, context);
    }
    return whole;
}

void rbl_history_free(rbl_history *history) {
    rbl_buf_free(&history->log);
    RBL_VEC_FREE(&history->state.threads);
}
