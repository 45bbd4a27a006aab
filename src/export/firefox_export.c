/* The Firefox Profiler's processed format, version 48, which later readers upgrade as they load it. */
#include "base/cancellation.h"
#include "base/text.h"
#include "base/version.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/firefox_thread.h"
#include "export/units.h"

/* Splitting long samples adds at most about this many samples to a file, however many threads sleep for however
 * long. */
enum { MAX_SPLITS = 50000, MS_DIGITS = 6 };

static const rbl_category_style STATES[RBL_FIREFOX_CATEGORIES - RBL_CATEGORIES] = {
    {.name = "Running without the GVL", .firefox = "green"},
    {.name = "Waiting for the GVL", .firefox = "red"},
    {.name = "Idle", .firefox = "transparent"},
};

#define LABELS_FIELD "\"data\":[{\"key\":\"labels\",\"label\":\"Labels\",\"format\":\"string\",\"searchable\":true}]"
#define LISTED "\"display\":[\"marker-chart\",\"marker-table\""

static const char MARKER_SCHEMA[] =
    "[{\"name\":\"Span\",\"chartLabel\":\"{marker.name}\"," LISTED ",\"timeline-overview\"]," LABELS_FIELD "},"
    "{\"name\":\"State\"," LISTED "],\"data\":[]},"
    "{\"name\":\"Context\",\"chartLabel\":\"{marker.data.labels}\",\"tableLabel\":\"{marker.data.labels}\"," LISTED
    "]," LABELS_FIELD "}]";

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    int64_t interval, split_length;
    rbl_firefox_thread thread; /* the one being written */
    rbl_firefox_known *running;
    size_t next_event;
    rbl_map tids;
    rbl_buf text;
} firefox;

/* A table is an object with one array for each column. A cell says what a column holds for each row. */
/* clang-format off */
typedef enum {
    CONSTANT,
    SAMPLE_STACK, SAMPLE_TIME, SAMPLE_WEIGHT, SAMPLE_CPU,
    MARKER_NAME, MARKER_START, MARKER_END, MARKER_CATEGORY, MARKER_DATA,
    STACK_FRAME, STACK_PREFIX, STACK_CATEGORY,
    FRAME_CATEGORY, FRAME_FUNCTION, FRAME_LINE,
    FUNCTION_NAME, FUNCTION_FILE, FUNCTION_LINE, FUNCTION_IS_RUBY,
} cell_kind;
/* clang-format on */

typedef struct {
    const char *name;
    cell_kind cell;
    const char *constant; /* for CONSTANT */
} table_column;

static void put_time(firefox *w, int64_t time) {
    rbl_out_decimal(w->out, time, MS_DIGITS);
}

static void put_or_null(firefox *w, bool present, int64_t value) {
    if (present) {
        rbl_out_int(w->out, value);
    } else {
        rbl_out_puts(w->out, "null");
    }
}

static void put_marker_data(firefox *w, size_t row) {
    const rbl_firefox_marker *marker = &w->thread.markers.items[row];
    const rbl_tables *tables = &w->profile->tables;
    rbl_out_printf(w->out, "{\"type\":\"%s\"", marker->type);
    w->text.len = 0;
    for (rbl_labels_id id = marker->labels; id; id = rbl_label_at(tables, id)->rest) {
        rbl_text key = rbl_string_at(tables, rbl_label_at(tables, id)->key);
        rbl_text value = rbl_string_at(tables, rbl_label_at(tables, id)->value);
        if (id != marker->labels) rbl_buf_puts(&w->text, ", ");
        rbl_buf_put(&w->text, key.bytes, key.len);
        rbl_buf_puts(&w->text, "=");
        rbl_buf_put(&w->text, value.bytes, value.len);
    }
    if (marker->labels) {
        rbl_out_puts(w->out, ",\"labels\":");
        rbl_out_json(w->out, rbl_buf_text(&w->text));
    }
    rbl_out_char(w->out, '}');
}

static const rbl_firefox_stack *stack_at(const firefox *w, size_t row) {
    return rbl_pool_get(&w->thread.stacks, (uint32_t)row + 1, sizeof(rbl_firefox_stack));
}

static const rbl_firefox_frame *frame_at(const firefox *w, size_t row) {
    return rbl_pool_get(&w->thread.frames, (uint32_t)row + 1, sizeof(rbl_firefox_frame));
}

static const rbl_firefox_function *function_at(const firefox *w, size_t row) {
    return rbl_pool_get(&w->thread.functions, (uint32_t)row + 1, sizeof(rbl_firefox_function));
}

static void put_cell(firefox *w, const table_column *source, size_t row) {
    const rbl_firefox_thread *thread = &w->thread;
    rbl_out *out = w->out;
    switch (source->cell) {
    case CONSTANT: rbl_out_puts(out, source->constant); break;
    case SAMPLE_STACK: rbl_out_int(out, thread->samples.items[row].stack - 1); break;
    case SAMPLE_TIME: put_time(w, thread->samples.items[row].time); break;
    case SAMPLE_WEIGHT:
        rbl_out_decimal(out, thread->samples.items[row].weight,
                        rbl_mode_counts_objects(w->profile->mode) ? 0 : MS_DIGITS);
        break;
    /* The CPU time since the sample before, which sets the height of the timeline. */
    case SAMPLE_CPU: rbl_out_int(out, row ? thread->samples.items[row - 1].weight : 0); break;
    case MARKER_NAME: rbl_out_int(out, thread->markers.items[row].name); break;
    case MARKER_START: put_time(w, thread->markers.items[row].start); break;
    case MARKER_END: put_time(w, thread->markers.items[row].end); break;
    case MARKER_CATEGORY: rbl_out_int(out, thread->markers.items[row].category); break;
    case MARKER_DATA: put_marker_data(w, row); break;
    case STACK_FRAME: rbl_out_int(out, stack_at(w, row)->frame - 1); break;
    case STACK_PREFIX: put_or_null(w, stack_at(w, row)->prefix != 0, stack_at(w, row)->prefix - 1); break;
    case STACK_CATEGORY: rbl_out_int(out, frame_at(w, stack_at(w, row)->frame - 1)->category); break;
    case FRAME_CATEGORY: rbl_out_int(out, frame_at(w, row)->category); break;
    case FRAME_FUNCTION: rbl_out_int(out, frame_at(w, row)->function - 1); break;
    case FRAME_LINE: put_or_null(w, frame_at(w, row)->line > 0, frame_at(w, row)->line); break;
    case FUNCTION_NAME: rbl_out_int(out, function_at(w, row)->name); break;
    case FUNCTION_FILE: rbl_out_int(out, function_at(w, row)->file); break;
    case FUNCTION_LINE: put_or_null(w, function_at(w, row)->line > 0, function_at(w, row)->line); break;
    /* The Firefox Profiler's "JavaScript" filter then hides native frames. */
    case FUNCTION_IS_RUBY: rbl_out_puts(out, function_at(w, row)->kind == RBL_KIND_NATIVE ? "false" : "true"); break;
    }
}

/* clang-format off */
#define CELLS(name, cell) {name, cell, NULL}
#define SAME(name, constant) {name, CONSTANT, constant}
#define END {NULL, CONSTANT, NULL}

static const table_column SAMPLES[] = {
    CELLS("stack", SAMPLE_STACK), CELLS("time", SAMPLE_TIME), CELLS("weight", SAMPLE_WEIGHT), END};
/* Only in cpu mode: elsewhere the waits should show on the timeline, and with no CPU time they would have no height. */
static const table_column CPU_SAMPLES[] = {
    CELLS("stack", SAMPLE_STACK), CELLS("time", SAMPLE_TIME), CELLS("weight", SAMPLE_WEIGHT),
    CELLS("threadCPUDelta", SAMPLE_CPU), END};
static const table_column MARKERS[] = {
    CELLS("name", MARKER_NAME), CELLS("startTime", MARKER_START), CELLS("endTime", MARKER_END), SAME("phase", "1"),
    CELLS("category", MARKER_CATEGORY), CELLS("data", MARKER_DATA), END};
static const table_column STACKS[] = {
    CELLS("frame", STACK_FRAME), CELLS("prefix", STACK_PREFIX), CELLS("category", STACK_CATEGORY),
    SAME("subcategory", "0"), END};
static const table_column FRAMES[] = {
    CELLS("func", FRAME_FUNCTION), CELLS("line", FRAME_LINE), CELLS("category", FRAME_CATEGORY),
    SAME("subcategory", "0"), SAME("address", "-1"), SAME("inlineDepth", "0"), SAME("nativeSymbol", "null"),
    SAME("innerWindowID", "0"), SAME("implementation", "null"), SAME("column", "null"), END};
static const table_column FUNCTIONS[] = {
    CELLS("name", FUNCTION_NAME), CELLS("fileName", FUNCTION_FILE), CELLS("lineNumber", FUNCTION_LINE),
    CELLS("isJS", FUNCTION_IS_RUBY), SAME("relevantForJS", "false"), SAME("resource", "-1"),
    SAME("columnNumber", "null"), END};
/* clang-format on */

static void put_table(firefox *w, const char *name, const table_column *columns, size_t rows, const char *more) {
    rbl_out_printf(w->out, ",\n\"%s\":{\"length\":%zu%s", name, rows, more);
    for (; columns->name; columns++) {
        rbl_out_printf(w->out, ",\"%s\":[", columns->name);
        for (size_t row = 0; row < rows && !rbl_cancelled(); row++) {
            if (row) rbl_out_char(w->out, ',');
            put_cell(w, columns, row);
        }
        rbl_out_char(w->out, ']');
    }
    rbl_out_char(w->out, '}');
}

static void put_tables(firefox *w) {
    const rbl_firefox_thread *thread = &w->thread;
    bool objects = rbl_mode_counts_objects(w->profile->mode);
    put_table(w, "samples", w->profile->mode == RBL_MODE_CPU ? CPU_SAMPLES : SAMPLES, thread->samples.len,
              objects ? ",\"weightType\":\"samples\"" : ",\"weightType\":\"tracing-ms\"");
    put_table(w, "markers", MARKERS, thread->markers.len, "");
    put_table(w, "stackTable", STACKS, thread->stacks.last, "");
    put_table(w, "frameTable", FRAMES, thread->frames.last, "");
    put_table(w, "funcTable", FUNCTIONS, thread->functions.last, "");
    rbl_out_puts(w->out, ",\n\"resourceTable\":{\"length\":0,\"lib\":[],\"name\":[],\"host\":[],\"type\":[]},"
                         "\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],"
                         "\"functionSize\":[]},\n\"stringArray\":[");
    for (uint32_t id = 0; id <= rbl_strings_last(&thread->strings); id++) {
        if (id) rbl_out_char(w->out, ',');
        rbl_out_json(w->out, rbl_strings_get(&thread->strings, id));
    }
    rbl_out_puts(w->out, "]}");
}

static void put_field(firefox *w, const char *name, int64_t time) {
    rbl_out_printf(w->out, ",\"%s\":", name);
    put_time(w, time);
}

static void put_identity(firefox *w, rbl_text name, const rbl_thread *thread, const rbl_process *process) {
    const rbl_tables *tables = &w->profile->tables;
    rbl_string_id command = rbl_labels_find(tables, process->attributes, "command");
    rbl_out_puts(w->out, "\n{\"name\":");
    rbl_out_json(w->out, name);
    rbl_out_puts(w->out, ",\"processName\":");
    rbl_out_json(w->out, command ? rbl_string_at(tables, command) : rbl_text_of("ruby"));
    rbl_out_printf(w->out, ",\"processType\":\"default\",\"pausedRanges\":[],\"isMainThread\":%s,\"pid\":\"%u\"",
                   thread->main ? "true" : "false", (unsigned)process->pid);
    put_field(w, "processStartupTime", process->start);
    put_field(w, "processShutdownTime", rbl_max(process->end, thread->end));
    put_field(w, "registerTime", thread->start);
    put_field(w, "unregisterTime", thread->end);
}

/* Ruby reuses native threads, but the Firefox Profiler needs unique tids. */
static bool put_tid(firefox *w, uint32_t tid) {
    uint32_t uses = rbl_map_get(&w->tids, tid) + 1;
    if (uses == 1) {
        rbl_out_printf(w->out, ",\"tid\":%u", (unsigned)tid);
    } else {
        rbl_out_printf(w->out, ",\"tid\":\"%u.%u\"", (unsigned)tid, (unsigned)uses);
    }
    return rbl_map_put(&w->tids, tid, uses);
}

static bool put_thread(firefox *w, uint32_t index) {
    const rbl_profile *profile = w->profile;
    const rbl_thread *thread = &profile->threads.items[index];
    size_t first = w->next_event;
    while (w->next_event < profile->events.len && profile->events.items[w->next_event].thread == index) w->next_event++;
    size_t events = w->next_event - first;

    if (index) rbl_out_char(w->out, ',');
    put_identity(w, rbl_thread_title(profile, index, false, &w->text), thread,
                 &profile->processes.items[thread->process]);
    w->thread = (rbl_firefox_thread){.profile = profile,
                                     .interval = w->interval,
                                     .split_length = w->split_length,
                                     .number = index + 1,
                                     .running = w->running};
    bool done =
        put_tid(w, thread->tid) && rbl_firefox_thread_fill(&w->thread, rbl_profile_samples_of(profile, index),
                                                           events ? profile->events.items + first : NULL, events);
    if (done) put_tables(w);
    rbl_firefox_thread_free(&w->thread);
    return done;
}

/* The Firefox Profiler refuses a profile without a thread. */
static bool put_no_thread(firefox *w) {
    put_identity(w, rbl_text_of("(no samples)"), &(rbl_thread){.main = true}, &(rbl_process){0});
    bool done = put_tid(w, 0);
    put_tables(w);
    return done;
}

static void put_categories(firefox *w) {
    rbl_out_puts(w->out, ",\n\"categories\":[");
    for (size_t i = 0; i < RBL_FIREFOX_CATEGORIES; i++) {
        const rbl_category_style *style = i < RBL_CATEGORIES ? rbl_style_of(i) : &STATES[i - RBL_CATEGORIES];
        rbl_out_printf(w->out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}", i ? "," : "",
                       style->name, style->firefox);
    }
    rbl_out_char(w->out, ']');
}

static void put_selection(firefox *w, bool all_threads) {
    const rbl_profile *profile = w->profile;
    unsigned focus = profile->threads.len ? rbl_profile_focus(profile) : 0;
    rbl_out_printf(w->out, ",\n\"initialSelectedThreads\":[%u],\"initialVisibleThreads\":[%u", focus, focus);
    for (unsigned i = 0; i < profile->threads.len; i++) {
        if (i != focus && (all_threads || !rbl_thread_was_idle(&profile->threads.items[i])))
            rbl_out_printf(w->out, ",%u", i);
    }
    rbl_out_char(w->out, ']');
}

static void put_attributes(firefox *w, const char *section, rbl_labels_id attributes) {
    const rbl_tables *tables = &w->profile->tables;
    rbl_out_printf(w->out, "{\"label\":\"%s\",\"entries\":[", section);
    for (rbl_labels_id id = attributes; id; id = rbl_label_at(tables, id)->rest) {
        rbl_out_puts(w->out, id == attributes ? "{\"label\":" : ",{\"label\":");
        rbl_out_json(w->out, rbl_string_at(tables, rbl_label_at(tables, id)->key));
        rbl_out_puts(w->out, ",\"format\":\"string\",\"value\":");
        rbl_out_json(w->out, rbl_string_at(tables, rbl_label_at(tables, id)->value));
        rbl_out_char(w->out, '}');
    }
    rbl_out_puts(w->out, "]}");
}

static void put_meta(firefox *w, bool all_threads) {
    const rbl_profile *profile = w->profile;
    rbl_process first = profile->processes.len ? profile->processes.items[0] : (rbl_process){0};
    int64_t start = first.start;
    for (size_t i = 0; i < profile->processes.len; i++) start = rbl_min(start, profile->processes.items[i].start);
    rbl_out_printf(w->out,
                   "{\"meta\":{\"version\":28,\"preprocessedProfileVersion\":48,\"processType\":0,\"stackwalk\":0,"
                   "\"symbolicated\":true,\"symbolicationNotSupported\":true,\"sourceCodeIsNotOnSearchfox\":true,"
                   "\"importedFrom\":\"rblens " RBL_VERSION "\",\"product\":\"Ruby, %s\",\"arguments\":",
                   rbl_weight_name(profile->mode));
    rbl_out_json(w->out, rbl_profile_title(profile));
    put_field(w, "interval", w->interval);
    put_field(w, "startTime", profile->epoch);
    put_field(w, "profilingStartTime", start);
    put_field(w, "profilingEndTime", rbl_max(rbl_profile_end(profile), start + w->interval));
    if (profile->mode == RBL_MODE_CPU) {
        rbl_out_puts(w->out, ",\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"}");
    }
    put_categories(w);
    put_selection(w, all_threads);
    rbl_out_printf(w->out, ",\n\"markerSchema\":%s,\n\"extra\":[", MARKER_SCHEMA);
    put_attributes(w, "Recording", first.attributes);
    if (first.metadata) {
        rbl_out_char(w->out, ',');
        put_attributes(w, "Metadata", first.metadata);
    }
    rbl_out_puts(w->out, "]}");
}

bool rbl_export_firefox(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    firefox w = {.profile = profile, .out = out, .interval = RBL_MS};
    w.running = calloc((size_t)profile->tables.stacks.last + 1, sizeof *w.running);
    if (!w.running) return false;
    if (profile->processes.len && profile->processes.items[0].interval > 0)
        w.interval = profile->processes.items[0].interval;
    int64_t lengths = 0;
    for (size_t i = 0; i < profile->samples.len; i++) lengths += profile->samples.items[i].length;
    w.split_length = rbl_max(w.interval, lengths / MAX_SPLITS + 1);

    put_meta(&w, options->all_threads);
    rbl_out_puts(out, ",\n\"libs\":[],\"threads\":[");
    bool done = profile->threads.len > 0 || put_no_thread(&w);
    for (uint32_t i = 0; done && i < profile->threads.len; i++) done = put_thread(&w, i);
    rbl_out_puts(out, "]}\n");

    done = done && !w.text.failed;
    free(w.running);
    rbl_map_free(&w.tids);
    rbl_buf_free(&w.text);
    return done;
}
