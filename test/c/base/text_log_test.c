#include "base/text_log.h"
#include "support/check.h"

enum { TEXTS = 3000 };

static void texts_come_back_from_memory_and_from_the_file(void) {
    static uint32_t ids[TEXTS];
    char letters[2 * UINT8_MAX];
    for (size_t i = 0; i < sizeof letters; i++) letters[i] = (char)(i * 7);
    rbl_text_log log = {.store.memory = 100000};
    for (size_t i = 0; i < TEXTS; i++) ids[i] = rbl_text_log_append(&log, (rbl_text){letters + i % 200, i % 256});
    CHECK(log.store.has_file && log.store.bytes.len > 0);
    CHECK_INT(rbl_text_log_append(&log, (rbl_text){letters, 256}), 0);
    rbl_buf text = {0};
    for (size_t i = 0; i < TEXTS; i++, text.len = 0) {
        CHECK(ids[i] && rbl_text_log_get(&log, ids[i], &text));
        CHECK(rbl_text_equal(rbl_buf_text(&text), (rbl_text){letters + i % 200, i % 256}));
    }
    rbl_buf_free(&text);
    rbl_text_log_free(&log);
}

int main(void) {
    RUN(texts_come_back_from_memory_and_from_the_file);
    return check_summary();
}
