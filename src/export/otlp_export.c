/* OpenTelemetry's ProfilesData, as of opentelemetry-proto 1.11.0; it is also the body of an export request. Each run of
 * samples from one process is a resource. The dictionary holds only what the samples use. */
#include "base/cancellation.h"
#include "base/text.h"
#include "base/version.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/merged_samples.h"
#include "export/protobuf_writer.h"

enum { DATA_RESOURCES = 1, DATA_DICTIONARY };
enum { MAPPINGS = 1, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS, TABLES };
enum {
    RESOURCE = 1,
    RESOURCE_SCOPES,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE = 1,
    SCOPE_PROFILES,
    SCOPE_NAME = 1,
    SCOPE_VERSION
};
enum { PROFILE_TYPE = 1, PROFILE_SAMPLES, PROFILE_TIME, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD };
enum { SAMPLE_STACK = 1, SAMPLE_ATTRIBUTES, SAMPLE_LINK, SAMPLE_VALUES, STACK_LOCATIONS = 1 };
enum { LOCATION_ADDRESS = 2, LOCATION_LINES, LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 1, FUNCTION_FILE = 3, FUNCTION_LINE, TYPE_NAME = 1, TYPE_UNIT };
enum { PAIR_KEY = 1, PAIR_VALUE, ANY_TEXT = 1, ANY_INT = 3, LINK_TRACE = 1, LINK_SPAN };
enum { TRACE_ID_SIZE = 16, SPAN_ID_SIZE = 8, WIRE_FIXED64 = 1 };

static const char *const TYPES[RBL_ALL_MODES][2] = {
    {"wall", "nanoseconds"},    {"cpu", "nanoseconds"},     {"alloc_objects", "count"},
    {"inuse_objects", "count"}, {"syscall", "nanoseconds"}, [RBL_MODE_SAMPLES] = {"samples", "count"}};

typedef struct {
    const rbl_profile *profile;
    rbl_names strings;
    rbl_strings tables[TABLES]; /* of encoded entries; the empty one is index 0, as the schema wants */
    rbl_ids locations;          /* by frame, once it has one */
    rbl_buf entry, part, indexes, sample, message, scope;
} otlp;

static uint32_t string(otlp *w, rbl_text text) {
    return rbl_names_add(&w->strings, text, NULL);
}

static rbl_text printable(otlp *w, rbl_text text) {
    return rbl_strings_get(&w->strings.strings, string(w, text));
}

static uint32_t end_entry(otlp *w, unsigned table) {
    uint32_t index = rbl_strings_intern(&w->tables[table], rbl_buf_text(&w->entry));
    w->entry.len = 0;
    return index;
}

static uint32_t location(otlp *w, rbl_frame_id id) {
    if (w->locations.items[id]) return w->locations.items[id];
    const rbl_tables *tables = &w->profile->tables;
    const rbl_frame *frame = rbl_frame_at(tables, id);
    const rbl_function *function = rbl_function_at(tables, frame->function);
    rbl_proto_int(&w->entry, FUNCTION_NAME, string(w, rbl_function_name(tables, frame->function)));
    rbl_proto_int(&w->entry, FUNCTION_FILE, string(w, rbl_string_at(tables, function->file)));
    rbl_proto_int(&w->entry, FUNCTION_LINE, (uint64_t)rbl_max(function->line, 0));
    rbl_proto_int(&w->part, LINE_FUNCTION, end_entry(w, FUNCTIONS));
    rbl_proto_int(&w->part, LINE_NUMBER, (uint64_t)rbl_max(frame->line, 0));
    rbl_proto_int(&w->entry, LOCATION_ADDRESS, frame->address);
    rbl_proto_nest(&w->entry, LOCATION_LINES, &w->part);
    return w->locations.items[id] = end_entry(w, LOCATIONS);
}

static uint32_t stack(otlp *w, rbl_stack_id id) {
    for (; id; id = rbl_stack_at(&w->profile->tables, id)->parent)
        rbl_buf_varint(&w->indexes, location(w, rbl_stack_at(&w->profile->tables, id)->frame));
    rbl_proto_nest(&w->entry, STACK_LOCATIONS, &w->indexes);
    return end_entry(w, STACKS);
}

/* The value is `text` if that is not empty, else `number` if that is not 0; otherwise there is no attribute. */
static bool put_value(otlp *w, rbl_text text, uint32_t number) {
    if (text.len) {
        rbl_proto_text(&w->part, ANY_TEXT, printable(w, text));
    } else if (number) {
        rbl_proto_int(&w->part, ANY_INT, number);
    }
    return text.len || number;
}

static void add_attribute(otlp *w, rbl_text key, rbl_text text, uint32_t number) {
    if (!put_value(w, text, number)) return;
    rbl_proto_int(&w->entry, PAIR_KEY, string(w, key));
    rbl_proto_nest(&w->entry, PAIR_VALUE, &w->part);
    rbl_buf_varint(&w->indexes, end_entry(w, ATTRIBUTES));
}

static bool read_id(const rbl_tables *tables, rbl_labels_id labels, const char *key, char *id, size_t size) {
    rbl_text digits = rbl_string_at(tables, rbl_labels_find(tables, labels, key));
    uint32_t byte = 0;
    for (size_t i = 0; i < size; i++) {
        if (digits.len != 2 * size || !rbl_text_hex((rbl_text){digits.bytes + 2 * i, 2}, &byte)) return false;
        id[i] = (char)byte;
    }
    return true;
}

static uint32_t link_of(otlp *w, rbl_labels_id labels) {
    char trace[TRACE_ID_SIZE];
    char span[SPAN_ID_SIZE];
    if (!read_id(&w->profile->tables, labels, "trace_id", trace, sizeof trace) ||
        !read_id(&w->profile->tables, labels, "span_id", span, sizeof span)) {
        return 0;
    }
    rbl_proto_text(&w->entry, LINK_TRACE, (rbl_text){trace, sizeof trace});
    rbl_proto_text(&w->entry, LINK_SPAN, (rbl_text){span, sizeof span});
    return end_entry(w, LINKS);
}

static void put_sample(otlp *w, const rbl_sample *sample, rbl_mode mode) {
    const rbl_tables *tables = &w->profile->tables;
    const rbl_thread *thread = &w->profile->threads.items[sample->thread];
    rbl_proto_int(&w->sample, SAMPLE_STACK, stack(w, sample->stack));
    uint32_t link = link_of(w, sample->labels);
    add_attribute(w, rbl_text_of("thread.name"), rbl_string_at(tables, thread->name), 0);
    add_attribute(w, rbl_text_of("thread.id"), rbl_text_of(""), thread->tid);
    add_attribute(w, rbl_text_of("rblens.thread_place"), rbl_string_at(tables, thread->place), 0);
    add_attribute(w, rbl_text_of("rblens.state"), rbl_text_of(rbl_state_name((rbl_state)sample->state)), 0);
    add_attribute(w, rbl_text_of("rblens.class"), rbl_string_at(tables, sample->class_name), 0);
    for (rbl_labels_id id = sample->labels; id; id = rbl_label_at(tables, id)->rest) {
        rbl_text key = rbl_string_at(tables, rbl_label_at(tables, id)->key);
        bool linked = link && (rbl_text_is(key, "trace_id") || rbl_text_is(key, "span_id"));
        bool ours = rbl_text_starts(key, "rblens.") || rbl_text_is(key, "thread.name") || rbl_text_is(key, "thread.id");
        if (!linked && !ours) add_attribute(w, key, rbl_string_at(tables, rbl_label_at(tables, id)->value), 0);
    }
    rbl_proto_nest(&w->sample, SAMPLE_ATTRIBUTES, &w->indexes);
    rbl_proto_int(&w->sample, SAMPLE_LINK, link);
    rbl_buf_varint(&w->indexes, (uint64_t)rbl_sample_weight(sample, mode));
    rbl_proto_nest(&w->sample, SAMPLE_VALUES, &w->indexes);
    rbl_proto_nest(&w->message, PROFILE_SAMPLES, &w->sample);
}

static void put_header(otlp *w, const rbl_process *process, rbl_mode mode) {
    const rbl_profile *profile = w->profile;
    for (unsigned field = PROFILE_TYPE; field <= PROFILE_PERIOD_TYPE; field += PROFILE_PERIOD_TYPE - PROFILE_TYPE) {
        rbl_proto_int(&w->part, TYPE_NAME, string(w, rbl_text_of(TYPES[mode][0])));
        rbl_proto_int(&w->part, TYPE_UNIT, string(w, rbl_text_of(TYPES[mode][1])));
        rbl_proto_nest(&w->message, field, &w->part);
    }
    rbl_proto_int(&w->message, PROFILE_PERIOD,
                  (uint64_t)(process->interval ? process->interval : rbl_profile_every(profile)));
    rbl_buf_varint(&w->message, PROFILE_TIME << 3 | WIRE_FIXED64);
    for (int shift = 0; shift < 64; shift += 8)
        rbl_buf_put(&w->message, &(uint8_t){(uint8_t)(profile->epoch >> shift)}, 1);
    rbl_proto_int(&w->message, PROFILE_DURATION, (uint64_t)rbl_profile_end(profile));
}

static void put_pair(otlp *w, rbl_text key, rbl_text text, uint32_t number) {
    if (!put_value(w, text, number)) return;
    rbl_proto_text(&w->entry, PAIR_KEY, printable(w, key));
    rbl_proto_nest(&w->entry, PAIR_VALUE, &w->part);
    rbl_proto_nest(&w->sample, RESOURCE_ATTRIBUTES, &w->entry);
}

/* Wraps the profiles in `scope` as a resource. */
static void end_resource(otlp *w, const rbl_process *process, rbl_buf *out) {
    static const char *const PROCESS_ATTRIBUTES[][2] = {{"host", "host.name"}, {"ruby", "process.runtime.version"}};
    const rbl_tables *tables = &w->profile->tables;
    rbl_proto_text(&w->part, SCOPE_NAME, rbl_text_of("rblens"));
    rbl_proto_text(&w->part, SCOPE_VERSION, rbl_text_of(RBL_VERSION));
    rbl_proto_nest(&w->scope, SCOPE, &w->part);
    if (!rbl_labels_find(tables, process->metadata, "process.pid"))
        put_pair(w, rbl_text_of("process.pid"), rbl_text_of(""), process->pid);
    for (size_t i = 0; i < RBL_COUNT(PROCESS_ATTRIBUTES); i++) {
        rbl_text attribute =
            rbl_string_at(tables, rbl_labels_find(tables, process->attributes, PROCESS_ATTRIBUTES[i][0]));
        if (!rbl_labels_find(tables, process->metadata, PROCESS_ATTRIBUTES[i][1]))
            put_pair(w, rbl_text_of(PROCESS_ATTRIBUTES[i][1]), attribute, 0);
    }
    bool named = rbl_labels_find(tables, process->metadata, "service.name");
    for (rbl_labels_id id = process->metadata; id; id = rbl_label_at(tables, id)->rest) {
        rbl_text key = rbl_string_at(tables, rbl_label_at(tables, id)->key);
        if (!named && rbl_text_is(key, "service")) key = rbl_text_of("service.name");
        put_pair(w, key, rbl_string_at(tables, rbl_label_at(tables, id)->value), 0);
    }
    rbl_proto_nest(&w->message, RESOURCE, &w->sample);
    rbl_proto_nest(&w->message, RESOURCE_SCOPES, &w->scope);
    rbl_proto_nest(out, DATA_RESOURCES, &w->message);
}

/* A profile has one type of value, so the CPU time of wall mode is a second profile, if there is any. */
static void put_profile(otlp *w, const rbl_process *process, const rbl_sample *samples, size_t count, rbl_mode mode) {
    for (size_t i = 0; i < count && !rbl_cancelled(); i++) {
        if (mode != w->profile->mode && rbl_sample_weight(&samples[i], mode) <= 0) continue;
        if (!w->message.len) put_header(w, process, mode);
        put_sample(w, &samples[i], mode);
    }
    if (w->message.len) rbl_proto_nest(&w->scope, SCOPE_PROFILES, &w->message);
}

static void put_resources(otlp *w, const rbl_sample_list *samples, rbl_buf *out) {
    const rbl_profile *profile = w->profile;
    for (size_t first = 0, end = 0; first < samples->len; first = end) {
        uint32_t index = profile->threads.items[samples->items[first].thread].process;
        const rbl_process *process = &profile->processes.items[index];
        while (end < samples->len && profile->threads.items[samples->items[end].thread].process == index) end++;
        put_profile(w, process, samples->items + first, end - first, profile->mode);
        if (profile->mode == RBL_MODE_WALL) put_profile(w, process, samples->items + first, end - first, RBL_MODE_CPU);
        end_resource(w, process, out);
    }
}

bool rbl_export_otlp(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    otlp w = {.profile = profile};
    rbl_sample_list samples = {0};
    rbl_buf data = {0};
    bool done = rbl_names_init(&w.strings) && rbl_merge_samples(profile, &samples) &&
                RBL_VEC_EXTEND(&w.locations, (size_t)profile->tables.frames.last + 1);
    if (done) put_resources(&w, &samples, &data);
    for (unsigned table = MAPPINGS; table < TABLES; table++) {
        const rbl_strings *entries = table == STRINGS ? &w.strings.strings : &w.tables[table];
        for (uint32_t i = 0; i <= rbl_strings_last(entries); i++)
            rbl_proto_text(&w.message, table, rbl_strings_get(entries, i));
        done &= !entries->failed;
        rbl_strings_free(&w.tables[table]);
    }
    rbl_proto_nest(&data, DATA_DICTIONARY, &w.message);
    rbl_buf *buffers[] = {&data, &w.entry, &w.part, &w.indexes, &w.sample, &w.message, &w.scope};
    for (size_t i = 0; i < RBL_COUNT(buffers); i++) done &= !buffers[i]->failed;
    if (done) rbl_out_put(out, data.items, data.len);
    for (size_t i = 0; i < RBL_COUNT(buffers); i++) rbl_buf_free(buffers[i]);
    RBL_VEC_FREE(&samples);
    RBL_VEC_FREE(&w.locations);
    return rbl_names_free(&w.strings) && done;
}
