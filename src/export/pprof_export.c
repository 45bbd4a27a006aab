/* pprof's profile.proto. Samples that agree in stack and labels are merged, and only what they use is written. */
#include "base/cancellation.h"
#include "base/text.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/merged_samples.h"
#include "export/protobuf_writer.h"
#include "format/pprof_fields.h"

enum { VALUE_WALL = RBL_VALUES, MAX_COLUMNS = 2 };

typedef struct {
    const char *name, *unit;
    int value; /* an rbl_value, or VALUE_WALL */
} value_type;

/* The mode's own weight comes first. The other column is written if any sample has it. */
static const value_type COLUMNS[RBL_ALL_MODES][MAX_COLUMNS] = {
    [RBL_MODE_WALL] = {{"wall", "nanoseconds", VALUE_WALL}, {"cpu", "nanoseconds", RBL_VALUE_CPU}},
    [RBL_MODE_CPU] = {{"cpu", "nanoseconds", RBL_VALUE_CPU}},
    [RBL_MODE_ALLOC] = {{"alloc_objects", "count", RBL_VALUE_OBJECTS}, {"alloc_space", "bytes", RBL_VALUE_BYTES}},
    [RBL_MODE_RETAINED] = {{"inuse_objects", "count", RBL_VALUE_OBJECTS}, {"inuse_space", "bytes", RBL_VALUE_BYTES}},
    [RBL_MODE_SYSCALL] = {{"syscall", "nanoseconds", VALUE_WALL}, {"calls", "count", RBL_VALUE_CALLS}},
    [RBL_MODE_SAMPLES] = {{"samples", "count", RBL_VALUE_OBJECTS}},
};

typedef enum { KEY_THREAD, KEY_STATE, KEY_CLASS, KEY_PID, KEY_TID, KEY_RACTOR, KEY_FIBER, KEY_PLACE, KEYS } own_key;
static const char *const KEY_NAMES[KEYS] = {"thread", "state",  "class", "pid",
                                            "tid",    "ractor", "fiber", "thread_place"};

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    rbl_names strings;
    rbl_ids string_ids; /* maps the profile's string ids to indexes in `strings` */
    uint32_t keys[KEYS];
    bool anonymous;
    rbl_sample_list samples;
    size_t columns;
    RBL_VEC(bool) used_frames, used_functions;
    rbl_buf top, message, inner;
} pprof_writer;

static uint32_t literal(pprof_writer *w, const char *text) {
    return rbl_strings_intern(&w->strings.strings, rbl_text_of(text));
}

static uint32_t string(pprof_writer *w, rbl_string_id id) {
    uint32_t *known = &w->string_ids.items[id];
    if (id && !*known) *known = rbl_names_add(&w->strings, rbl_string_at(&w->profile->tables, id), NULL);
    return *known;
}

static void flush(pprof_writer *w) {
    rbl_out_put(w->out, w->top.items, w->top.len);
    w->top.len = 0;
}

static void end_message(pprof_writer *w, unsigned field) {
    rbl_proto_nest(&w->top, field, &w->message);
    flush(w);
}

static int64_t value_in(const pprof_writer *w, const rbl_sample *sample, size_t at) {
    int value = COLUMNS[w->profile->mode][at].value;
    return value == VALUE_WALL ? sample->length : sample->values[value];
}

static bool merge_samples(pprof_writer *w) {
    if (!rbl_merge_samples(w->profile, &w->samples)) return false;
    /* In a pushed wall profile, the receiver would store the CPU column as an extra series. */
    if (w->anonymous && w->profile->mode == RBL_MODE_WALL) return true;
    for (size_t i = 0; COLUMNS[w->profile->mode][1].name && i < w->samples.len; i++) {
        if (value_in(w, &w->samples.items[i], 1) > 0) w->columns = MAX_COLUMNS;
    }
    return true;
}

static void put_type(pprof_writer *w, unsigned field, const value_type *type) {
    rbl_proto_int(&w->message, TYPE_NAME, literal(w, type->name));
    rbl_proto_int(&w->message, TYPE_UNIT, literal(w, type->unit));
    end_message(w, field);
}

static void put_header(pprof_writer *w) {
    const rbl_profile *profile = w->profile;
    const value_type *columns = COLUMNS[profile->mode];
    for (size_t i = 0; i < KEYS; i++) w->keys[i] = literal(w, KEY_NAMES[i]);
    for (size_t i = 0; i < w->columns; i++) put_type(w, PROFILE_SAMPLE_TYPE, &columns[i]);
    put_type(w, PROFILE_PERIOD_TYPE, &columns[0]);
    if (profile->processes.len > 0 && !rbl_mode_counts_objects(profile->mode)) {
        rbl_proto_int(&w->top, PROFILE_PERIOD, (uint64_t)profile->processes.items[0].interval);
    }
    rbl_proto_int(&w->top, PROFILE_DEFAULT_TYPE, literal(w, columns[0].name));
    rbl_proto_int(&w->top, PROFILE_TIME, (uint64_t)profile->epoch);
    rbl_proto_int(&w->top, PROFILE_DURATION, (uint64_t)profile->duration);
    rbl_proto_int(&w->top, PROFILE_COMMENT, rbl_names_add(&w->strings, rbl_profile_title(profile), NULL));
}

/* pprof cannot tell an empty or zero value from none. */
static void put_label(pprof_writer *w, uint32_t key, unsigned field, uint32_t value) {
    if (!key || !value) return;
    rbl_proto_int(&w->inner, LABEL_KEY, key);
    rbl_proto_int(&w->inner, field, value);
    rbl_proto_nest(&w->message, SAMPLE_LABEL, &w->inner);
}

/* A user's key that is also one of ours gets a prefix, so that neither hides the other. */
static uint32_t user_key(pprof_writer *w, rbl_string_id key) {
    uint32_t id = string(w, key);
    for (size_t i = 0; i < KEYS; i++) {
        if (id != w->keys[i]) continue;
        rbl_out_printf(w->strings.out, "label.%s", KEY_NAMES[i]);
        return rbl_names_take(&w->strings);
    }
    return id;
}

static void put_thread(pprof_writer *w, const rbl_sample *sample) {
    const rbl_thread *thread = &w->profile->threads.items[sample->thread];
    put_label(w, w->keys[KEY_THREAD], LABEL_TEXT, string(w, thread->name));
    put_label(w, w->keys[KEY_PLACE], LABEL_TEXT, string(w, thread->place));
    put_label(w, w->keys[KEY_PID], LABEL_NUMBER, w->profile->processes.items[thread->process].pid);
    put_label(w, w->keys[KEY_TID], LABEL_NUMBER, thread->tid);
    put_label(w, w->keys[KEY_RACTOR], LABEL_NUMBER, thread->ractor > 1 ? thread->ractor : 0);
    put_label(w, w->keys[KEY_FIBER], LABEL_NUMBER, sample->fiber);
}

static void put_labels(pprof_writer *w, const rbl_sample *sample) {
    if (!w->anonymous) put_thread(w, sample);
    put_label(w, w->keys[KEY_STATE], LABEL_TEXT, literal(w, rbl_state_name(sample->state)));
    put_label(w, w->keys[KEY_CLASS], LABEL_TEXT, string(w, sample->class_name));
    for (rbl_labels_id id = sample->labels; id;) {
        const rbl_label *label = rbl_label_at(&w->profile->tables, id);
        uint32_t key = user_key(w, label->key);
        put_label(w, key, LABEL_TEXT, string(w, label->value));
        id = label->rest;
    }
}

static void put_sample(pprof_writer *w, const rbl_sample *sample) {
    for (rbl_stack_id at = sample->stack; at;) {
        const rbl_stack *stack = rbl_stack_at(&w->profile->tables, at);
        w->used_frames.items[stack->frame] = true;
        rbl_buf_varint(&w->inner, stack->frame);
        at = stack->parent;
    }
    rbl_proto_nest(&w->message, SAMPLE_LOCATIONS, &w->inner);
    for (size_t i = 0; i < w->columns; i++) rbl_buf_varint(&w->inner, (uint64_t)value_in(w, sample, i));
    rbl_proto_nest(&w->message, SAMPLE_VALUES, &w->inner);
    put_labels(w, sample);
    end_message(w, PROFILE_SAMPLE);
}

/* Mapping ids are the profile's plus 1, and Ruby's frames are in mapping 1. Each mapping says that it has its symbols
 * already, or pprof would look for a binary. */
static void put_mapping(pprof_writer *w, rbl_mapping_id id) {
    rbl_mapping mapping = id ? *rbl_mapping_at(&w->profile->tables, id) : (rbl_mapping){0};
    rbl_proto_int(&w->message, MAPPING_ID, (uint64_t)id + 1);
    rbl_proto_int(&w->message, MAPPING_START, mapping.start);
    rbl_proto_int(&w->message, MAPPING_LIMIT, mapping.end);
    rbl_proto_int(&w->message, MAPPING_OFFSET, mapping.offset);
    rbl_proto_int(&w->message, MAPPING_FILE, id ? string(w, mapping.path) : literal(w, "[ruby]"));
    rbl_proto_int(&w->message, MAPPING_BUILD_ID, string(w, mapping.build_id));
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_LINES; field++)
        rbl_proto_int(&w->message, field, 1);
    end_message(w, PROFILE_MAPPING);
}

static void put_location(pprof_writer *w, rbl_frame_id id) {
    const rbl_frame *frame = rbl_frame_at(&w->profile->tables, id);
    w->used_functions.items[frame->function] = true;
    rbl_proto_int(&w->message, LOCATION_ID, id);
    rbl_proto_int(&w->message, LOCATION_MAPPING, (uint64_t)frame->mapping + 1);
    rbl_proto_int(&w->message, LOCATION_ADDRESS, frame->address);
    rbl_proto_int(&w->inner, LINE_FUNCTION, frame->function);
    rbl_proto_int(&w->inner, LINE_NUMBER, (uint64_t)rbl_max(frame->line, 0));
    rbl_proto_nest(&w->message, LOCATION_LINE, &w->inner);
    end_message(w, PROFILE_LOCATION);
}

/* Without a system name: given one, pprof trims names such as <main> as if they were C++. */
static void put_function(pprof_writer *w, rbl_function_id id) {
    const rbl_function *function = rbl_function_at(&w->profile->tables, id);
    rbl_proto_int(&w->message, FUNCTION_ID, id);
    rbl_proto_int(&w->message, FUNCTION_NAME,
                  rbl_names_add(&w->strings, rbl_function_name(&w->profile->tables, id), NULL));
    rbl_proto_int(&w->message, FUNCTION_FILE, string(w, function->file));
    rbl_proto_int(&w->message, FUNCTION_LINE, (uint64_t)rbl_max(function->line, 0));
    end_message(w, PROFILE_FUNCTION);
}

static void put_profile(pprof_writer *w) {
    const rbl_tables *tables = &w->profile->tables;
    put_header(w);
    for (size_t i = 0; i < w->samples.len && !rbl_cancelled(); i++) put_sample(w, &w->samples.items[i]);
    for (rbl_mapping_id id = 0; id <= tables->mappings.last; id++) put_mapping(w, id);
    for (rbl_frame_id id = 1; id <= tables->frames.last; id++) {
        if (w->used_frames.items[id]) put_location(w, id);
    }
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        if (w->used_functions.items[id]) put_function(w, id);
    }
    for (uint32_t id = 0; id <= rbl_strings_last(&w->strings.strings); id++) {
        rbl_proto_text(&w->top, PROFILE_STRING, rbl_strings_get(&w->strings.strings, id));
        flush(w);
    }
}

bool rbl_export_pprof(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    const rbl_tables *tables = &profile->tables;
    pprof_writer w = {.profile = profile, .out = out, .anonymous = options->anonymous, .columns = 1};
    bool done = rbl_names_init(&w.strings) &&
                RBL_VEC_EXTEND(&w.string_ids, (size_t)rbl_strings_last(&tables->strings) + 1) &&
                RBL_VEC_EXTEND(&w.used_frames, (size_t)tables->frames.last + 1) &&
                RBL_VEC_EXTEND(&w.used_functions, (size_t)tables->functions.last + 1) && merge_samples(&w);
    if (done) put_profile(&w);
    done = done && !w.top.failed;
    RBL_VEC_FREE(&w.string_ids);
    RBL_VEC_FREE(&w.samples);
    RBL_VEC_FREE(&w.used_frames);
    RBL_VEC_FREE(&w.used_functions);
    rbl_buf_free(&w.top);
    rbl_buf_free(&w.message);
    rbl_buf_free(&w.inner);
    return rbl_names_free(&w.strings) && done;
}
