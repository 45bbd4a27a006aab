#include "base/interner.h"

/* A small index grows in larger steps, since rehashing is most of what it costs. */
enum { FIRST_SLOTS = 64, STEADY_SLOTS = 1 << 14, MAX_ID = INT32_MAX };

static uint32_t hash_bytes(const char *bytes, size_t len) {
    uint64_t hash = len;
    uint64_t word = 0;
    for (; len >= sizeof word; bytes += sizeof word, len -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = rbl_mix(hash ^ word);
    }
    for (word = 0; len > 0; len--) word = word << 8 | (uint8_t)*bytes++;
    return (uint32_t)rbl_mix(hash ^ word);
}

/* Keeps the index at most three quarters full once `count` ids are in it. */
static bool make_room(rbl_index *index, size_t count) {
    if (count * 4 <= index->cap * 3) return true;
    if (count >= MAX_ID) return false;
    rbl_index larger = {.cap = index->cap ? index->cap * (index->cap < STEADY_SLOTS ? 4 : 2) : FIRST_SLOTS};
    larger.slots = calloc(larger.cap, sizeof *larger.slots);
    if (!larger.slots) return false;
    for (size_t i = 0; i < index->cap; i++) {
        if (!index->slots[i].id) continue;
        size_t at = index->slots[i].hash & (larger.cap - 1);
        while (larger.slots[at].id) at = (at + 1) & (larger.cap - 1);
        larger.slots[at] = index->slots[i];
    }
    free(index->slots);
    *index = larger;
    return true;
}

static uint32_t give_up(bool *failed) {
    *failed = true;
    return 0;
}

/* Records are a few words long, too short to be worth a call to memcmp. */
static bool same_record(const char *a, const char *b, size_t size) {
    uint64_t difference = 0;
    for (size_t at = 0; at < size; at += sizeof difference) {
        uint64_t words[2];
        memcpy(&words[0], a + at, sizeof difference);
        memcpy(&words[1], b + at, sizeof difference);
        difference |= words[0] ^ words[1];
    }
    return difference == 0;
}

uint32_t rbl_pool_intern(rbl_pool *pool, const void *record, size_t size) {
    rbl_index *index = &pool->index;
    if (!make_room(index, (size_t)pool->last + 1)) return give_up(&pool->failed);
    uint32_t hash = hash_bytes(record, size);
    size_t at = hash & (index->cap - 1);
    for (; index->slots[at].id; at = (at + 1) & (index->cap - 1)) {
        uint32_t id = index->slots[at].id;
        if (index->slots[at].hash == hash && same_record(rbl_pool_get(pool, id, size), record, size)) return id;
    }
    if (!rbl_buf_room(&pool->records, size)) return give_up(&pool->failed);
    rbl_buf_put(&pool->records, record, size);
    index->slots[at].hash = hash;
    index->slots[at].id = ++pool->last;
    return pool->last;
}

void rbl_pool_free(rbl_pool *pool) {
    rbl_buf_free(&pool->records);
    free(pool->index.slots);
    *pool = (rbl_pool){0};
}

uint32_t rbl_strings_intern(rbl_strings *strings, rbl_text text) {
    if (text.len == 0) return 0;
    rbl_index *index = &strings->index;
    if (!make_room(index, strings->ends.len + 1)) return give_up(&strings->failed);
    uint32_t hash = hash_bytes(text.bytes, text.len);
    size_t at = hash & (index->cap - 1);
    for (; index->slots[at].id; at = (at + 1) & (index->cap - 1)) {
        if (index->slots[at].hash != hash) continue;
        rbl_text known = rbl_strings_get(strings, index->slots[at].id);
        if (known.len == text.len && memcmp(known.bytes, text.bytes, text.len) == 0) return index->slots[at].id;
    }
    if (!rbl_buf_room(&strings->bytes, text.len + 1)) return give_up(&strings->failed);
    if (!RBL_VEC_PUSH(&strings->ends, strings->bytes.len + text.len + 1)) return give_up(&strings->failed);
    rbl_buf_put(&strings->bytes, text.bytes, text.len);
    rbl_buf_put(&strings->bytes, "", 1);
    index->slots[at].hash = hash;
    index->slots[at].id = rbl_strings_last(strings);
    return index->slots[at].id;
}

rbl_text rbl_strings_get(const rbl_strings *strings, uint32_t id) {
    if (id == 0) return (rbl_text){"", 0};
    size_t start = id > 1 ? strings->ends.items[id - 2] : 0;
    return (rbl_text){(const char *)strings->bytes.items + start, strings->ends.items[id - 1] - start - 1};
}

void rbl_strings_free(rbl_strings *strings) {
    rbl_buf_free(&strings->bytes);
    RBL_VEC_FREE(&strings->ends);
    free(strings->index.slots);
    *strings = (rbl_strings){0};
}
