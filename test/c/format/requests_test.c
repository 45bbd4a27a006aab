#include "base/clock.h"
#include "format/route_rename.h"
#include "support/check.h"
#include "support/script.h"

static rbl_text label(const rbl_profile *profile, rbl_labels_id labels, const char *key) {
    return rbl_string_at(&profile->tables, rbl_labels_find(&profile->tables, labels, key));
}

static int64_t milliseconds_of(const rbl_profile *profile, uint32_t request) {
    int64_t sum = 0;
    for (size_t i = 0; i < profile->samples.len; i++)
        sum += profile->samples.items[i].request == request ? profile->samples.items[i].length : 0;
    return sum / RBL_MS;
}

static void a_request_has_its_samples_spans_and_raises_on_every_thread(void) {
    rbl_profile profile = script_profile("process|10\nthread|1||main\nthread|2\n"
                                         "sample|1|0|100|idle|serve@a.rb:1:2|route=GET,user=7\n"
                                         "sample|2|0|100|idle|stream@a.rb:5:6||3\n"
                                         "span|1|20|5|sql: x|route=GET|serve@a.rb:1:2;find_20250101x@a.rb:8:9\n"
                                         "span|1|70|5|sql: y\n"
                                         "raise|1|30|30|1|KeyError|serve@a.rb:1:2\n"
                                         "request|1|10|50|http|Orders#index|200|route=GET\n"
                                         "work|2|30|20|3\nend|100");
    if (CHECK_INT(profile.requests.len, 1)) {
        rbl_request request = profile.requests.items[0];
        CHECK(request.whole && request.kind == RBL_REQUEST_HTTP && request.thread == 0 && !request.subject);
        CHECK(request.start == 10 * RBL_MS && request.length == 50 * RBL_MS);
        CHECK_TEXT(rbl_string_at(&profile.tables, request.id), "r1");
        CHECK_TEXT(rbl_string_at(&profile.tables, request.status), "200");
        CHECK_TEXT(label(&profile, request.labels, "route"), "Orders#index");
        CHECK_INT(milliseconds_of(&profile, 1), 70);
        CHECK_TEXT(label(&profile, profile.samples.items[0].labels, "route"), "GET");
        CHECK_TEXT(label(&profile, profile.samples.items[1].labels, "route"), "Orders#index");
        CHECK_TEXT(label(&profile, profile.samples.items[1].labels, "user"), "7");
        CHECK_TEXT(label(&profile, profile.samples.items[4].labels, "route"), "Orders#index");
        CHECK_TEXT(label(&profile, profile.events.items[0].labels, "route"), "Orders#index");
        CHECK(profile.events.items[0].request == 1 && profile.events.items[1].request == 0);
        CHECK_INT(profile.events.items[1].stack, 0);
        CHECK_INT(profile.raises.items[0].request, 1);
    }
    rbl_profile_free(&profile);
}

static void a_call_site_follows_its_normalized_name(void) {
    rbl_profile profile = script_profile("process|10\nthread|1||main\n"
                                         "sample|1|0|1|idle|_index__1234567890123456_80@a.erb:1:2\n"
                                         "span|1|0|5|sql: x||_index__6543210987654321_60@a.erb:1:2\nend|10");
    CHECK_INT(profile.events.items[0].stack, profile.samples.items[0].stack);
    rbl_profile_free(&profile);
}

static void an_inner_job_has_its_own_time_and_both_names(void) {
    rbl_profile profile = script_profile("process|10\nthread|1||main\nsample|1|0|30|idle|a|route=GET\n"
                                         "request|1|0|30|http|Orders#create|201|route=GET\n"
                                         "request|1|10|5|job|Mailer|IOError\nend|30");
    CHECK_INT(milliseconds_of(&profile, 1), 25);
    CHECK_INT(milliseconds_of(&profile, 2), 5);
    CHECK_INT(profile.requests.items[1].outer, 1);
    CHECK_TEXT(label(&profile, profile.samples.items[1].labels, "job"), "Mailer");
    CHECK_TEXT(label(&profile, profile.samples.items[1].labels, "route"), "Orders#create");
    rbl_profile_free(&profile);
}

static void a_label_that_the_program_set_stays(void) {
    rbl_profile profile = script_profile("process|10\nthread|1||main\nsample|1|0|30|idle|a|route=mine\n"
                                         "request|1|0|30|http|Orders#create|201|route=GET\nend|30");
    CHECK_TEXT(label(&profile, profile.samples.items[0].labels, "route"), "mine");
    rbl_profile_free(&profile);
}

#define FIRST_SEGMENT                                                                                                  \
    "fact|series|9\nprocess|10|wall|0\nthread|1||main\nsample|1|0|100|idle|a\nrequest|1|80|20|http|GET|||open|5\nend|" \
    "100\n"
#define SECOND_SEGMENT                                                                                                 \
    "fact|series|9\nprocess|10|wall|100\nthread|1||main\nsample|1|0|100|idle|a\nrequest|1|-20|50|http|Late|200|||"     \
    "5\nend|100\n"

static void a_request_across_segments_is_one_and_whole(void) {
    static const char *const SCRIPTS[] = {FIRST_SEGMENT SECOND_SEGMENT, SECOND_SEGMENT FIRST_SEGMENT};
    for (size_t i = 0; i < RBL_COUNT(SCRIPTS); i++) {
        rbl_profile profile = script_profile(SCRIPTS[i]);
        CHECK_INT(profile.requests.len, 1);
        rbl_request request = profile.requests.items[0];
        CHECK(request.whole && request.start == 80 * RBL_MS && request.length == 50 * RBL_MS);
        CHECK_INT(milliseconds_of(&profile, 1), 50);
        CHECK_TEXT(label(&profile, profile.samples.items[1].labels, "route"), "Late");
        rbl_profile_free(&profile);
    }
}

static void a_request_that_is_open_at_either_end_is_not_whole(void) {
    rbl_profile profile = script_profile("process|10\nthread|1||main\nrequest|1|-20|50|http|Early|200\n"
                                         "request|1|40|60|job|Stuck|||open\nflush|50\nflush|900");
    CHECK_INT(profile.requests.len, 2);
    const rbl_request *requests = profile.requests.items;
    CHECK(!requests[0].whole && requests[0].start == 0 && requests[0].length == 30 * RBL_MS);
    CHECK(!requests[1].whole && requests[1].start == 40 * RBL_MS && requests[1].length == 860 * RBL_MS);
    rbl_profile_free(&profile);
}

static void processes_number_their_requests_apart(void) {
    rbl_profile profile = script_profile("process|10\nthread|1||main\nrequest|1|5|5|http|B|200|||1\nend|10\n"
                                         "process|11\nthread|1||main\nrequest|1|0|5|http|A|200|||1\nend|10");
    CHECK_INT(profile.requests.len, 2);
    CHECK_TEXT(rbl_string_at(&profile.tables, profile.requests.items[0].name), "A");
    CHECK_INT(profile.requests.items[0].thread, 1);
    rbl_profile_free(&profile);
}

static void a_profile_of_one_request_has_no_other(void) {
    rbl_profile profile = script_profile("fact|request|r2\nprocess|10\nthread|1||focus\nthread|2\nthread|3\n"
                                         "request|2|-5|50|http|Other|200\nrequest|1|-1|41|http|Mine|200\n"
                                         "request|1|20|5|job|Inline\n"
                                         "sample|1|0|40|waiting|a\nsample|2|0|40|running|b\n"
                                         "span|1|1|1|sql: mine\nspan|1|21|1|sql: inline\nspan|2|1|1|sql: other\n"
                                         "span|3|1|1|sql: reaper\nraise|2|3|3|1|KeyError|b\nend|40");
    CHECK_INT(profile.requests.len, 2);
    CHECK(profile.requests.items[0].subject && profile.requests.items[0].whole);
    CHECK_INT(profile.requests.items[1].outer, 1);
    CHECK_INT(profile.events.len, 2);
    CHECK_INT(profile.raises.len, 0);
    CHECK_INT(milliseconds_of(&profile, 0), 40);
    rbl_profile_free(&profile);
}

static void renaming_a_route_changes_nothing_else_of_that_name(void) {
    rbl_buf file = {0};
    rbl_buf renamed = {0};
    script_record("process|1\nthread|1\nrequest|1|0|10|http|GET /a|200|route=GET /a|||70\n"
                  "sample|1|0|10|running|a|route=GET /a,page=GET /a\nflush|10\nspan|1|2|1|GET /a|route=GET /a\n"
                  "request|1|10|5|http|GET /b|200|route=GET /b\nend|15",
                  &file);
    CHECK(rbl_rename_route(rbl_buf_text(&file), rbl_text_of("GET /a"), rbl_text_of("GET /:page"), true, &renamed));
    rbl_profile profile = {0};
    CHECK_INT(sink_read(&profile, rbl_buf_text(&renamed), NULL), RBL_OK);
    CHECK(profile.warnings.len == 0 && profile.requests.len == 2 && profile.requests.items[0].objects == 70);
    CHECK_TEXT(rbl_string_at(&profile.tables, profile.requests.items[0].name), "GET /:page");
    CHECK_TEXT(rbl_string_at(&profile.tables, profile.requests.items[1].name), "GET /b");
    CHECK_TEXT(label(&profile, profile.samples.items[0].labels, "route"), "GET /:page");
    CHECK_TEXT(label(&profile, profile.samples.items[0].labels, "page"), "GET /a");
    CHECK_TEXT(label(&profile, profile.events.items[0].labels, "route"), "GET /:page");
    CHECK_TEXT(rbl_string_at(&profile.tables, profile.events.items[0].name), "GET /a");
    rbl_profile_free(&profile);
    rbl_buf_free(&renamed);
    rbl_buf_free(&file);
}

int main(void) {
    RUN(renaming_a_route_changes_nothing_else_of_that_name);
    RUN(a_request_has_its_samples_spans_and_raises_on_every_thread);
    RUN(a_call_site_follows_its_normalized_name);
    RUN(an_inner_job_has_its_own_time_and_both_names);
    RUN(a_label_that_the_program_set_stays);
    RUN(a_request_across_segments_is_one_and_whole);
    RUN(a_request_that_is_open_at_either_end_is_not_whole);
    RUN(processes_number_their_requests_apart);
    RUN(a_profile_of_one_request_has_no_other);
    return check_summary();
}
