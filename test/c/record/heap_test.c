/* The peak, the growth of containers, and how they and the holders come back from a recording. */
#include "analysis/holder_totals.h"
#include "analysis/peak_totals.h"
#include "base/clock.h"
#include "base/text.h"
#include "format/file_reader.h"
#include "record/container_growth.h"
#include "record/heap_peak.h"
#include "support/check.h"
#include "support/retained.h"

static rbl_live_object make(rbl_heap_peak *peak, uint32_t site, uint32_t gc, int64_t bytes) {
    rbl_live_object object = {.gc = gc, .site = site};
    CHECK(rbl_peak_add(peak, &object, gc, gc));
    rbl_peak_resize(peak, &object, bytes);
    return object;
}

static void the_peak_has_each_object_at_its_size_when_it_was_freed(void) {
    rbl_heap_peak peak = {0};
    rbl_live_object buffers[] = {make(&peak, 1, 0, 40), make(&peak, 1, 0, 40)};
    rbl_live_object garbage = make(&peak, 2, 1, 700);
    for (size_t i = 0; i < RBL_COUNT(buffers); i++) rbl_peak_remove(&peak, &buffers[i], 2, 5000);
    rbl_live_object later = make(&peak, 3, 2, 9000);
    rbl_peak_remove(&peak, &garbage, 2, 700);
    rbl_peak_remove(&peak, &later, 3, 9000);
    rbl_peak_recount(&peak, &(rbl_live_objects){0});
    CHECK_INT(peak.highest, 10700);
    CHECK_INT(peak.time, 1);
    if (CHECK_INT(peak.entries.len, 2)) {
        CHECK_INT(peak.entries.items[0].sum.bytes, 10000);
        CHECK_INT(peak.entries.items[0].sum.garbage, 0);
        CHECK_INT(peak.entries.items[1].sum.garbage, 700);
    }
    rbl_peak_free(&peak);
}

static void scan(rbl_containers *containers, int64_t time, uint32_t length, int64_t bytes) {
    rbl_containers next = rbl_containers_next(containers, time);
    CHECK(rbl_containers_add(&next, containers, 8, (rbl_extent){length, bytes}, (rbl_extent){0, 0}) != NULL);
    rbl_containers_free(containers);
    *containers = next;
}

static int64_t growth_after(const rbl_containers *containers, int64_t after) {
    rbl_growth steps[RBL_KEPT_SCANS];
    int64_t bytes = 0;
    for (size_t i = rbl_container_growth(containers, rbl_containers_find(containers, 8), steps); i-- > 0;)
        bytes += steps[i].time > after ? steps[i].bytes : 0;
    return bytes;
}

/* A container of 8 bytes an item has these lengths at scans that are 10 ns apart. */
static int64_t growth_of(const uint32_t *lengths, size_t count, int64_t after) {
    rbl_containers containers = {0};
    for (size_t i = 0; i < count; i++) scan(&containers, (int64_t)i * 10, lengths[i], INT64_C(8) * lengths[i]);
    int64_t bytes = growth_after(&containers, after);
    rbl_containers_free(&containers);
    return bytes;
}

static void growth_is_what_was_added_and_stayed(void) {
    CHECK_INT(growth_of((uint32_t[]){512, 512, 512}, 3, 0), 0);
    CHECK_INT(growth_of((uint32_t[]){512, 4096, 256}, 3, 0), 0);
    CHECK_INT(growth_of((uint32_t[]){512, 4096, 1024}, 3, 0), 4096);
    CHECK_INT(growth_of((uint32_t[]){512, 4096, 1024}, 3, 10), 0);
    uint32_t steady[64];
    for (uint32_t i = 0; i < RBL_COUNT(steady); i++) steady[i] = (i + 1) * 1024;
    CHECK_INT(growth_of(steady, RBL_COUNT(steady), 0), 63 * 8192);
    CHECK_INT(growth_of(steady, RBL_COUNT(steady), 530), 10 * 8192);
}

static void growth_is_at_most_the_change_of_bytes(void) {
    rbl_containers containers = {0};
    scan(&containers, 0, 5000, 1 << 24);
    scan(&containers, 10, 10000, 1 << 24);
    CHECK_INT(growth_after(&containers, 0), 0);
    scan(&containers, 20, 1 << 24, (1 << 24) + 1000);
    CHECK_INT(growth_after(&containers, 0), 1000);
    rbl_containers_free(&containers);
    CHECK_INT(growth_of((uint32_t[]){4096, 0, 4096}, 3, 0), 0);
}

static void scans_with_the_time_of_the_last_only_take_growth_away(void) {
    rbl_containers containers = {0};
    scan(&containers, 0, 1000, 8000);
    for (uint32_t i = 0; i < 3 * RBL_KEPT_SCANS; i++) scan(&containers, 10, 3000 + i, 24000 + 8 * i);
    CHECK_INT(growth_after(&containers, 0), 16000);
    scan(&containers, 10, 2000, 16000);
    CHECK_INT(growth_after(&containers, 0), 8000);
    rbl_containers_free(&containers);
}

/* One container grows only in a boot of 30 s, and the other all the time. */
static void growth_keeps_its_date_for_a_week(void) {
    rbl_containers boot = {0};
    rbl_containers steady = {0};
    for (int64_t now = 0; now < 7 * 86400 * RBL_SECOND; now += rbl_max(20 * RBL_MS, now / 10)) {
        uint32_t length = (uint32_t)(now / RBL_MS);
        scan(&boot, now, (uint32_t)rbl_min(length, 30000), rbl_min(length, 30000));
        scan(&steady, now, length, length);
        CHECK_INT(growth_after(&boot, 0), rbl_min(length, 30000));
        CHECK_INT(growth_after(&boot, 60 * RBL_SECOND), 0);
        for (int64_t i = 0; now > RBL_SECOND && i < 8; i++)
            CHECK(growth_after(&steady, now / 8 * i) > growth_after(&steady, now / 8 * (i + 1)));
    }
    rbl_containers_free(&boot);
    rbl_containers_free(&steady);
}

static void a_recording_has_them_whether_it_stopped_or_was_killed(void) {
    for (int stops = 0; stops < 2; stops++) {
        rbl_buf file = {0};
        rbl_profile profile = {0};
        rbl_holders holders = {0};
        rbl_peak peak = {0};
        retained_record(&file, stops);
        CHECK_INT(rbl_read_bytes(&profile, rbl_buf_text(&file), "test", NULL), RBL_OK);
        CHECK(rbl_profile_finish(&profile) && rbl_total_holders(&profile, &holders) && rbl_total_peak(&profile, &peak));
        if (CHECK_INT(holders.chains.len, 2) && holders.chains.items) {
            rbl_holder holder = rbl_holder_of(&profile.tables, holders.chains.items[1].holder);
            CHECK(rbl_text_is(holder.steps, "SEEN\nArray\n") && holder.length == 100);
            CHECK_INT(holders.chains.items[0].bytes, 800000);
            CHECK_INT(holders.chains.items[1].bytes, 100000);
        }
        CHECK_INT(peak.bytes, 50100000);
        CHECK_INT(peak.spike, 50000000);
        CHECK_INT(rbl_total_walks(&profile).pause, RBL_MS);
        RBL_VEC_FREE(&peak.lines);
        rbl_holders_free(&holders);
        rbl_profile_free(&profile);
        rbl_buf_free(&file);
    }
}

int main(void) {
    RUN(the_peak_has_each_object_at_its_size_when_it_was_freed);
    RUN(growth_is_what_was_added_and_stayed);
    RUN(growth_is_at_most_the_change_of_bytes);
    RUN(scans_with_the_time_of_the_last_only_take_growth_away);
    RUN(growth_keeps_its_date_for_a_week);
    RUN(a_recording_has_them_whether_it_stopped_or_was_killed);
    return check_summary();
}
