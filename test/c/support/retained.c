#include "support/retained.h"

#include "base/text.h"
#include "record/retained_summary.h"

enum { IDS = 8, SPIKE = 1000, LEAK = 2000, COUNT = 100 };

static rbl_string_id intern(rbl_tables *tables, const char *text) {
    return rbl_intern_string(tables, rbl_text_of(text));
}

static uint32_t add_site(rbl_retained *retained, rbl_tables *tables, const char *function, const char *class) {
    rbl_frame_id frame = rbl_intern_named_frame(tables, function, RBL_KIND_RUBY);
    rbl_alloc_site site = {.thread = 1, .class_name = intern(tables, class)};
    site.stack = frame ? rbl_intern_stack(tables, 0, frame) : 0;
    return site.stack ? rbl_alloc_sites_add(&retained->places, &site, (rbl_alloc_sum){0, 1, 0}) : 0;
}

static void make(rbl_retained *retained, rbl_live_object object, int64_t bytes) {
    if (object.site && rbl_peak_add(&retained->peak, &object, object.gc, object.born * RBL_MS) &&
        rbl_live_objects_put(&retained->live, object))
        rbl_peak_resize(&retained->peak, rbl_live_objects_find(&retained->live, object.address), bytes);
}

static void scan(rbl_retained *retained, rbl_tables *tables, int64_t time, uint32_t length) {
    rbl_containers next = rbl_containers_next(&retained->containers, time);
    rbl_extent extent = {length, INT64_C(8) * length};
    rbl_container *container = rbl_containers_add(&next, &retained->containers, IDS, extent, extent);
    if (container) {
        container->site = add_site(retained, tables, RBL_NAME_GROWTH, "Array");
        container->holder = intern(tables, "IDS\nArray\n125000");
    }
    rbl_containers_free(&retained->containers);
    retained->containers = next;
}

void retained_feed(rbl_recorder *recorder, rbl_tables *tables, bool stops) {
    static const int64_t unseen[RBL_LOSSES];
    rbl_retained retained = {.every = 1, .until = INT64_MAX, .walk = {.count = 1, .pause = RBL_MS, .objects = 9}};
    scan(&retained, tables, 0, 25000);
    for (uint32_t i = 0; i < COUNT; i++) {
        make(&retained, (rbl_live_object){SPIKE + i, 0, add_site(&retained, tables, "export", "String"), i, 0, 0},
             500000);
        make(&retained,
             (rbl_live_object){LEAK + i, 0, add_site(&retained, tables, "leak", "String"), i, 0,
                               intern(tables, "SEEN\nArray\n100")},
             1000);
    }
    for (uint32_t i = 0; i < COUNT; i++) {
        const rbl_live_object *object = rbl_live_objects_find(&retained.live, SPIKE + i);
        if (object) rbl_peak_remove(&retained.peak, object, 2, (int64_t)object->bytes);
        rbl_live_objects_remove(&retained.live, SPIKE + i);
    }
    rbl_peak_recount(&retained.peak, &retained.live);
    scan(&retained, tables, RBL_SECOND, 125000);
    rbl_retained_write_rows(&retained, recorder, &(rbl_live_count){RBL_LIVE_RUNNING, RBL_SECOND, 9, unseen});
    rbl_recorder_cut(recorder, RBL_SECOND, 0, false);
    if (stops) rbl_retained_write_samples(&retained, recorder, RBL_SECOND);
    if (stops) rbl_recorder_cut(recorder, RBL_SECOND, 0, true);
    rbl_recorder_deliver(recorder);
    rbl_retained_free(&retained);
}

void retained_record(rbl_buf *file, bool stops) {
    rbl_tables tables = {0};
    rbl_sink *sink = NULL;
    rbl_sink_open(NULL, false, &sink, NULL);
    rbl_recorder *recorder = rbl_recorder_new(&tables, sink, &(rbl_recorder_options){.origin.mode = RBL_MODE_RETAINED});
    rbl_recorder_watch(recorder, 0, &(rbl_thread){.id = 1});
    retained_feed(recorder, &tables, stops);
    file->len = 0;
    rbl_sink_contents(sink, file);
    rbl_recorder_free(recorder);
    rbl_sink_free(sink);
    rbl_tables_free(&tables);
}
