#include "push/response.h"
#include "support/check.h"

#include <stdlib.h>

enum { FUZZ_RUNS = 20000 };

static rbl_response_kind kind(bool otlp, int status, const char *body) {
    return rbl_response_read(otlp, status, rbl_text_of(body)).kind;
}

static void otlp_retries_four_statuses(void) {
    for (int status = 300; status < 600; status++) {
        bool allowed = status == 429 || (status >= 502 && status <= 504);
        CHECK_INT(kind(true, status, "") == RBL_RESPONSE_RETRY, allowed);
    }
    CHECK_INT(kind(true, 0, "refused"), RBL_RESPONSE_RETRY);
    CHECK_INT(kind(true, 400,
                   "\x08\x03\x12\x1C"
                   "http: request body too large"),
              RBL_RESPONSE_TOO_LARGE);
}

static void a_warning_with_a_success_is_kept(void) {
    rbl_response response = rbl_response_read(true, 200, rbl_text_of("\x0A\x05\x12\x03old"));
    CHECK_INT(response.kind, RBL_RESPONSE_ACCEPTED);
    CHECK_TEXT(rbl_text_of(response.reason), "it warned: old");
    CHECK_INT(kind(true, 200, "{}"), RBL_RESPONSE_ACCEPTED);
}

static void the_message_of_a_422_decides(void) {
    CHECK_INT(kind(false, 422, ""), RBL_RESPONSE_RETRY);
    CHECK_INT(kind(false, 422, "{\"code\":\"invalid_argument\",\"message\":\"deadline_exceeded\"}"),
              RBL_RESPONSE_RETRY);
    CHECK_INT(kind(false, 422, "invalid_argument: empty profile"), RBL_RESPONSE_REFUSED);
    CHECK_INT(kind(false, 422, "invalid_argument: the profile exceeds the size limit"), RBL_RESPONSE_TOO_LARGE);
    CHECK_INT(kind(false, 422, "resource_exhausted: push rate limit (4.0 MiB) exceeded"), RBL_RESPONSE_OVER_RATE);
}

static void any_body_gives_one_printable_line(void) {
    static const char *const PARTS[] = {"\x08", "\x0A", "\x12", "\x7F",           "\xFF",
                                        "\x03", "\x1B", "{",    "\"message\":\"", "\"}"};
    uint64_t seed = 1;
    for (int run = 0; run < FUZZ_RUNS; run++) {
        size_t len = check_below(&seed, run % 100 ? 24 : RBL_RESPONSE_SIZE);
        char *body = malloc(len + 1);
        if (!body) abort();
        for (size_t at = 0; at < len;) {
            for (const char *part = PARTS[check_below(&seed, RBL_COUNT(PARTS))]; *part && at < len;)
                body[at++] = *part++;
        }
        rbl_response response = rbl_response_read(run & 1, run & 2 ? 200 : 422, (rbl_text){body, len});
        CHECK(!strpbrk(response.reason, "\n\x1B\x7F\xFF"));
        free(body);
    }
}

int main(void) {
    RUN(otlp_retries_four_statuses);
    RUN(a_warning_with_a_success_is_kept);
    RUN(the_message_of_a_422_decides);
    RUN(any_body_gives_one_printable_line);
    return check_summary();
}
