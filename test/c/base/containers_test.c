/* Vectors, the map, the interners and varints. */
#include "base/hash_map.h"
#include "base/interner.h"
#include "support/check.h"

#include <stdio.h>

enum { MANY = 20000 };

static void a_vector_extends_with_zeros_and_refuses_the_impossible(void) {
    rbl_ids ids = {0};
    CHECK(RBL_VEC_PUSH(&ids, 7));
    CHECK(RBL_VEC_EXTEND(&ids, 100));
    CHECK(RBL_VEC_EXTEND(&ids, 5));
    CHECK(!RBL_VEC_RESERVE(&ids, SIZE_MAX / 2));
    CHECK(ids.len == 100 && ids.items[0] == 7 && ids.items[1] == 0 && ids.items[99] == 0);
    RBL_VEC_FREE(&ids);
}

static void a_map_keeps_its_keys_as_it_grows(void) {
    rbl_map map = {0};
    CHECK_INT(rbl_map_get(&map, 0), 0);
    for (uint32_t i = 0; i < MANY; i++) CHECK(rbl_map_put(&map, (uint64_t)i << 40, i + 1));
    for (uint32_t i = 0; i < MANY; i++) CHECK_INT(rbl_map_get(&map, (uint64_t)i << 40), i + 1);
    CHECK(rbl_map_put(&map, 0, 99));
    CHECK_INT(rbl_map_get(&map, 0), 99);
    CHECK_INT(rbl_map_get(&map, 1), 0);
    CHECK_INT(map.len, MANY);
    rbl_map_free(&map);
}

static void equal_records_share_an_id(void) {
    rbl_pool pool = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (uint64_t i = 0; i < MANY; i++) {
            uint64_t record[2] = {i % 100, i / 100};
            CHECK_INT(rbl_pool_intern(&pool, record, sizeof record), i + 1);
            CHECK(memcmp(rbl_pool_get(&pool, (uint32_t)i + 1, sizeof record), record, sizeof record) == 0);
        }
    }
    rbl_pool_free(&pool);
}

static void strings_are_told_apart_by_every_byte(void) {
    rbl_strings strings = {0};
    CHECK_INT(rbl_strings_intern(&strings, rbl_text_of("")), 0);
    CHECK_TEXT(rbl_strings_get(&strings, 0), "");
    for (size_t len = 1; len <= 3; len++) CHECK_INT(rbl_strings_intern(&strings, (rbl_text){"a\0\0", len}), len);
    CHECK_INT(rbl_strings_get(&strings, 3).len, 3);
    for (int i = 0; i < 2 * MANY; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "Cart#total_%d", i % MANY);
        CHECK_INT(rbl_strings_intern(&strings, rbl_text_of(name)), 4 + i % MANY);
        CHECK(strcmp(rbl_strings_get(&strings, 4 + (uint32_t)i % MANY).bytes, name) == 0);
    }
    rbl_strings_free(&strings);
}

static void varints_survive_at_every_width(void) {
    rbl_buf buf = {0};
    for (int bit = 0; bit < 64; bit++) {
        uint64_t power = UINT64_C(1) << bit;
        buf.len = 0;
        rbl_buf_varint(&buf, power);
        CHECK_INT(buf.len, bit / 7 + 1);
        rbl_buf_varint(&buf, ~power);
        rbl_buf_signed(&buf, (int64_t)(0 - power));
        rbl_buf_signed(&buf, (int64_t)(power - 1));
        rbl_cursor in = {buf.items, buf.items + buf.len, false};
        CHECK_INT(rbl_cursor_varint(&in), power);
        CHECK_INT(rbl_cursor_varint(&in), ~power);
        CHECK_INT(rbl_cursor_signed(&in), 0 - power);
        CHECK_INT(rbl_cursor_signed(&in), power - 1);
        CHECK(!in.failed && !rbl_cursor_more(&in));
    }
    rbl_buf_free(&buf);
}

static void a_cursor_fails_at_what_is_cut_or_endless(void) {
    static const char *const inputs[] = {"", "\x80", "\x05text", "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01",
                                         "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01"};
    for (size_t i = 0; i < RBL_COUNT(inputs); i++) {
        rbl_cursor in = {(const uint8_t *)inputs[i], (const uint8_t *)inputs[i] + strlen(inputs[i]), false};
        CHECK_TEXT(rbl_cursor_text(&in), "");
        CHECK(in.failed);
    }
}

int main(void) {
    RUN(a_vector_extends_with_zeros_and_refuses_the_impossible);
    RUN(a_map_keeps_its_keys_as_it_grows);
    RUN(equal_records_share_an_id);
    RUN(strings_are_told_apart_by_every_byte);
    RUN(varints_survive_at_every_width);
    RUN(a_cursor_fails_at_what_is_cut_or_endless);
    return check_summary();
}
