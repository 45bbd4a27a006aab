/* What no reader can show: the table of formats, and that every exporter copes with the extremes of the model. */
#include "base/clock.h"
#include "export/export.h"
#include "support/check.h"

#include <pthread.h>

enum { DEPTH = 100000, SMALL_STACK = 256 << 10, SLEEPERS = 500 };

static uint32_t add_thread(rbl_profile *profile) {
    if (profile->processes.len == 0) CHECK(RBL_VEC_PUSH(&profile->processes, ((rbl_process){.interval = RBL_MS})));
    CHECK(RBL_VEC_PUSH(&profile->threads, ((rbl_thread){.id = (uint32_t)profile->threads.len + 1})));
    return (uint32_t)profile->threads.len - 1;
}

static rbl_stack_id call(rbl_profile *profile, rbl_stack_id parent, const char *name) {
    return rbl_intern_stack(&profile->tables, parent, rbl_intern_named_frame(&profile->tables, name, RBL_KIND_RUBY));
}

static void add_sample(rbl_profile *profile, uint32_t thread, rbl_stack_id stack, int64_t start, int64_t length) {
    rbl_sample sample = {.thread = thread, .stack = stack, .start = start, .length = length};
    CHECK(RBL_VEC_PUSH(&profile->samples, sample));
}

/* Before compression. The caller frees the result. */
static rbl_buf exported(const rbl_profile *profile, const rbl_format *format) {
    rbl_buf result = {0};
    rbl_out *out = rbl_out_memory(&result);
    CHECK(format->write(profile, &(rbl_export_options){0}, out));
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    return result;
}

static void check_every_format(const rbl_profile *profile, const char *name, size_t max_size) {
    for (size_t i = 0; rbl_format_at(i); i++) {
        rbl_buf result = exported(profile, rbl_format_at(i));
        CHECK(check_has(rbl_buf_text(&result), name));
        CHECK(result.len <= max_size);
        rbl_buf_free(&result);
    }
}

static void formats_are_found_by_name_and_by_extension(void) {
    for (size_t i = 0; rbl_format_at(i); i++) {
        const rbl_format *format = rbl_format_at(i);
        CHECK(rbl_format_named(format->name, NULL) == format);
        CHECK(rbl_format_for_path(format->extension, NULL) == format);
    }
}

static void an_unknown_format_lists_the_choices(void) {
    rbl_error error;
    CHECK(!rbl_format_named("svg", &error));
    CHECK_CONTAINS(rbl_text_of(error.message), "'svg'. Choose one of: firefox, pprof,");
    CHECK(!rbl_format_for_path("out.json", &error));
    CHECK_CONTAINS(rbl_text_of(error.message), ".json.gz, .pb.gz, .speedscope.json,");
}

static void *export_deep(void *profile) {
    check_every_format(profile, "Deep#leaf", SIZE_MAX);
    return NULL;
}

/* The extension may export from a fiber, whose C stack is this small. */
static void a_deep_stack_needs_no_deep_c_stack(void) {
    rbl_profile profile = {0};
    rbl_stack_id stack = 0;
    for (int i = 0; i < DEPTH; i++) stack = call(&profile, stack, i % 2 ? "Deep#odd" : "Deep#even");
    add_sample(&profile, add_thread(&profile), call(&profile, stack, "Deep#leaf"), 0, RBL_MS);
    CHECK(rbl_profile_finish(&profile));

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    if (CHECK_INT(pthread_create(&thread, &attributes, export_deep, &profile), 0)) pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    rbl_profile_free(&profile);
}

static void threads_that_sleep_for_a_week_stay_small(void) {
    rbl_profile profile = {0};
    for (int i = 0; i < SLEEPERS; i++) {
        add_sample(&profile, add_thread(&profile), call(&profile, 0, "Kernel#sleep"), 0, 7 * 24 * 3600 * RBL_SECOND);
    }
    CHECK(rbl_profile_finish(&profile));
    check_every_format(&profile, "Kernel#sleep", 4 << 20);
    rbl_profile_free(&profile);
}

/* Merged recordings of one pid can overlap. */
static void firefox_times_never_go_back(void) {
    rbl_profile profile = {0};
    uint32_t thread = add_thread(&profile);
    add_sample(&profile, thread, call(&profile, 0, "long"), 0, 4 * RBL_MS);
    add_sample(&profile, thread, call(&profile, 0, "within"), RBL_MS, RBL_MS / 2);
    CHECK(rbl_profile_finish(&profile));
    rbl_buf result = exported(&profile, rbl_format_named("firefox", NULL));
    CHECK_CONTAINS(rbl_buf_text(&result), "\"time\":[0,1,2,3,3],\"weight\":[1,1,1,1,0.5]");
    rbl_buf_free(&result);
    rbl_profile_free(&profile);
}

int main(void) {
    RUN(formats_are_found_by_name_and_by_extension);
    RUN(an_unknown_format_lists_the_choices);
    RUN(a_deep_stack_needs_no_deep_c_stack);
    RUN(threads_that_sleep_for_a_week_stay_small);
    RUN(firefox_times_never_go_back);
    return check_summary();
}
