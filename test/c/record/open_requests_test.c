#include "record/open_requests.h"
#include "support/check.h"

static void put(rbl_open_requests *open, uint32_t number, const char *name, int64_t end) {
    rbl_open_requests_put(open, &(rbl_request_notice){.number = number, .name = rbl_text_of(name), .end = end});
}

static void a_request_is_listed_from_its_start_to_its_end(void) {
    rbl_open_requests open = {0};
    char name[] = "two";
    put(&open, 3, "three", 0);
    put(&open, 1, "one", 0);
    put(&open, 2, name, 0);
    name[0] = '?';
    put(&open, 3, "renamed", 0);
    put(&open, 1, "one", 9);
    put(&open, 4, "never listed", 9);
    if (CHECK_INT(open.list.len, 2)) {
        CHECK_TEXT(open.list.items[0].notice.name, "two");
        CHECK_TEXT(open.list.items[1].notice.name, "renamed");
        CHECK(open.list.items[1].change > open.list.items[0].change);
    }
    rbl_open_requests_free(&open);
}

static void requests_that_never_end_are_bounded(void) {
    rbl_open_requests open = {0};
    for (uint32_t number = 1; number <= RBL_MAX_OPEN_REQUESTS + 5; number++) put(&open, number, "a", 0);
    CHECK_INT(open.list.len, RBL_MAX_OPEN_REQUESTS);
    put(&open, 7, "a", 9);
    CHECK_INT(open.list.len, RBL_MAX_OPEN_REQUESTS - 1);
    rbl_open_requests_free(&open);
}

int main(void) {
    RUN(a_request_is_listed_from_its_start_to_its_end);
    RUN(requests_that_never_end_are_bounded);
    return check_summary();
}
