/* pprof's profile.proto. Its tables may come in any order, so it is read in passes. */
#include "format/pprof_fields.h"
#include "format/protobuf_reader.h"
#include "import/importers.h"
#include "import/pf2_stack.h"
#include "import/timed_samples.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_COLUMNS = 64, NO_COLUMN = MAX_COLUMNS };

typedef struct {
    rbl_text name, unit;
} sample_type;

typedef struct {
    uint32_t first, count; /* within `frames`, the innermost first */
} location;

typedef struct {
    uint32_t name, pid, tid, unused;
    uint64_t pthread;
} thread_key;

typedef RBL_VEC(uint64_t) numbers;

typedef struct {
    rbl_builder *in;
    rbl_text bytes;
    uint64_t header[PROFILE_DEFAULT_TYPE + 1];
    RBL_VEC(rbl_text) strings;
    rbl_ids interned; /* by string */
    sample_type columns[MAX_COLUMNS], period;
    size_t column_count, weight_column, bytes_column, ticks_column, calls_column;
    double unit;
    rbl_map function_by_id, location_by_id;
    RBL_VEC(location) locations;
    rbl_ids frames;
    rbl_pool thread_keys;
    rbl_ids threads; /* by identity */
    numbers path, values;
    bool has_states, pf2, rbspy;
    rbl_timed_samples timed; /* rbspy's */
    double clock;
    double ticks;
} pprof_reader;

static bool whole(pprof_reader *r, bool condition) {
    return rbl_builder_require(r->in, condition, "it is corrupt or cut short");
}

static void each(pprof_reader *r, uint64_t number, void (*read)(pprof_reader *r, rbl_text message)) {
    rbl_cursor cursor = rbl_cursor_of(r->bytes);
    for (rbl_field field; rbl_builder_ok(r->in) && rbl_proto_next(&cursor, &field);) {
        if (field.number == number) read(r, field.text);
    }
}

static rbl_text text_at(pprof_reader *r, uint64_t index) {
    return whole(r, index < r->strings.len) ? r->strings.items[index] : rbl_text_of("");
}

static rbl_string_id string_at(pprof_reader *r, uint64_t index) {
    if (!whole(r, index < r->interned.len)) return 0;
    if (!r->interned.items[index]) r->interned.items[index] = rbl_builder_string(r->in, text_at(r, index));
    return r->interned.items[index];
}

static void read_string(pprof_reader *r, rbl_text text) {
    if (rbl_builder_within(r->in, r->strings.len < RBL_MAX_ENTRIES, "2^26 strings"))
        rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->strings, text) && RBL_VEC_PUSH(&r->interned, 0));
}

static sample_type column_of(pprof_reader *r, rbl_text message) {
    uint64_t fields[TYPE_UNIT + 1] = {0};
    whole(r, rbl_proto_values(message, fields, RBL_COUNT(fields)));
    return (sample_type){text_at(r, fields[TYPE_NAME]), text_at(r, fields[TYPE_UNIT])};
}

static void read_column(pprof_reader *r, rbl_text message) {
    if (rbl_builder_within(r->in, r->column_count < MAX_COLUMNS, "64 sample types"))
        r->columns[r->column_count++] = column_of(r, message);
}

static void read_period(pprof_reader *r, rbl_text message) {
    r->period = column_of(r, message);
}

static void read_function(pprof_reader *r, rbl_text message) {
    uint64_t fields[FUNCTION_LINE + 1] = {0};
    whole(r, rbl_proto_values(message, fields, RBL_COUNT(fields)));
    rbl_text name = text_at(r, fields[fields[FUNCTION_NAME] ? FUNCTION_NAME : FUNCTION_SYSTEM_NAME]);
    rbl_text file = text_at(r, fields[FUNCTION_FILE]);
    /* pf2 marks C methods and C functions alike. A method's name begins with its class. */
    bool unplaced = r->pf2 && rbl_text_is(file, "<unknown>");
    bool method = name.len > 0 && (name.bytes[0] == '#' || (name.bytes[0] >= 'A' && name.bytes[0] <= 'Z')) &&
                  (memchr(name.bytes, '#', name.len) || memchr(name.bytes, '.', name.len));
    rbl_function_id id = (unplaced && !method ? rbl_builder_native_function : rbl_builder_function)(
        r->in, name, unplaced ? rbl_text_of("") : file, (double)fields[FUNCTION_LINE]);
    if (id) rbl_builder_allocated(r->in, rbl_map_put(&r->function_by_id, fields[FUNCTION_ID], id));
}

static void add_frame(pprof_reader *r, rbl_function_id function, double line) {
    rbl_frame_id frame = rbl_builder_frame(r->in, function, line);
    rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->frames, frame));
}

static void read_location(pprof_reader *r, rbl_text message) {
    uint64_t fields[LOCATION_ADDRESS + 1] = {0};
    whole(r, rbl_proto_values(message, fields, RBL_COUNT(fields)));
    size_t first = r->frames.len;
    rbl_cursor cursor = rbl_cursor_of(message);
    for (rbl_field field; rbl_builder_ok(r->in) && rbl_proto_next(&cursor, &field);) {
        uint64_t line[LINE_NUMBER + 1] = {0};
        if (field.number != LOCATION_LINE || !whole(r, rbl_proto_values(field.text, line, RBL_COUNT(line)))) continue;
        add_frame(r, rbl_map_get(&r->function_by_id, line[LINE_FUNCTION]), (double)line[LINE_NUMBER]);
    }
    if (r->frames.len == first) {
        char address[24];
        (void)snprintf(address, sizeof address, "0x%" PRIx64, fields[LOCATION_ADDRESS]);
        add_frame(r, rbl_builder_function(r->in, rbl_text_of(address), rbl_text_of(""), 0), 0);
    }
    location found = {(uint32_t)first, (uint32_t)(r->frames.len - first)};
    rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->locations, found) &&
                                     rbl_map_put(&r->location_by_id, fields[LOCATION_ID], (uint32_t)r->locations.len));
}

static size_t column_named(const pprof_reader *r, const char *name) {
    for (size_t i = 0; i < r->column_count; i++) {
        if (rbl_text_is(r->columns[i].name, name)) return i;
    }
    return NO_COLUMN;
}

/* As in pprof, the default type or else the last one; but a time is better than a count of samples. */
static size_t choose_column(pprof_reader *r) {
    rbl_text wanted = text_at(r, r->header[PROFILE_DEFAULT_TYPE]);
    size_t last_time = r->column_count - 1;
    for (size_t i = 0; i < r->column_count; i++) {
        if (wanted.len && rbl_text_equal(r->columns[i].name, wanted) && !rbl_text_is(wanted, "samples")) return i;
        if (rbl_unit_length(r->columns[i].unit) > 0) last_time = i;
    }
    return last_time;
}

static bool has_string(const pprof_reader *r, const char *string) {
    for (size_t i = 0; i < r->strings.len; i++) {
        if (rbl_text_is(r->strings.items[i], string)) return true;
    }
    return false;
}

/* Neither tool names itself. */
static void find_writer(pprof_reader *r) {
    bool plain = r->header[PROFILE_DEFAULT_TYPE] == 0;
    r->rbspy = plain && r->column_count == 1 && column_named(r, "wall") == 0 &&
               rbl_text_is(r->columns[0].unit, "nanoseconds") && !r->header[PROFILE_TIME] &&
               !r->header[PROFILE_PERIOD] && has_string(r, "thread_id");
    r->pf2 = plain && r->column_count == 2 && column_named(r, "samples") == 0 && column_named(r, "cpu") == 1 &&
             has_string(r, "<unknown>") && (has_string(r, "rb_vm_exec") || has_string(r, "vm_exec_core"));
}

static rbl_mode choose_mode(pprof_reader *r) {
    find_writer(r);
    r->weight_column = choose_column(r);
    r->ticks_column = column_named(r, "samples");
    r->calls_column = column_named(r, "calls");
    r->bytes_column = NO_COLUMN;
    sample_type chosen = r->columns[r->weight_column];
    bool retained = rbl_text_starts(chosen.name, "inuse_");
    size_t objects = column_named(r, retained ? "inuse_objects" : "alloc_objects");
    if ((retained || rbl_text_starts(chosen.name, "alloc_")) && objects != NO_COLUMN) {
        r->weight_column = objects;
        r->bytes_column = column_named(r, retained ? "inuse_space" : "alloc_space");
        r->unit = 1;
        return retained ? RBL_MODE_RETAINED : RBL_MODE_ALLOC;
    }
    if (rbl_text_is(chosen.unit, "bytes")) {
        r->bytes_column = r->weight_column;
        rbl_builder_attribute(r->in, "note", rbl_text_of(RBL_BYTES_NOTE));
        return retained ? RBL_MODE_RETAINED : RBL_MODE_ALLOC;
    }
    r->in->interval = rbl_builder_amount(r->in, (double)r->header[PROFILE_PERIOD] * rbl_unit_length(r->period.unit));
    r->unit = rbl_unit_length(chosen.unit);
    if (r->unit == 0 && rbl_text_is(chosen.name, "samples") && r->in->interval > 0) {
        r->unit = (double)r->in->interval;
        chosen = r->period;
    } else if (r->unit == 0) {
        r->unit = 1;
        r->in->interval = 0;
        r->ticks_column = r->weight_column;
        return RBL_MODE_SAMPLES;
    }
    if (rbl_text_is(chosen.name, "syscall")) return RBL_MODE_SYSCALL;
    return rbl_text_starts(chosen.name, "cpu") ? RBL_MODE_CPU : RBL_MODE_WALL;
}

static void add_numbers(pprof_reader *r, const rbl_field *field, numbers *to) {
    if (!field->is_text) rbl_builder_allocated(r->in, RBL_VEC_PUSH(to, field->value));
    rbl_cursor packed = rbl_cursor_of(field->text);
    while (rbl_cursor_more(&packed) &&
           rbl_builder_within(r->in, to->len <= RBL_MAX_DEPTH, "131,072 frames in a stack")) {
        uint64_t number = rbl_cursor_varint(&packed);
        rbl_builder_allocated(r->in, RBL_VEC_PUSH(to, number));
    }
    whole(r, !packed.failed);
}

static void add_label(pprof_reader *r, rbl_sample *sample, rbl_string_id key, rbl_string_id value) {
    rbl_tables *tables = &r->in->profile->tables;
    size_t count = 0;
    for (rbl_labels_id at = sample->labels; at; at = rbl_label_at(tables, at)->rest, count++) {
        if (rbl_label_at(tables, at)->key == key) return;
    }
    if (rbl_builder_work(r->in, count) && rbl_builder_within(r->in, count < RBL_MAX_LABELS, "256 labels on a sample"))
        sample->labels = rbl_intern_label(tables, sample->labels, key, value);
}

static void read_label(pprof_reader *r, rbl_text message, rbl_sample *sample, thread_key *thread_labels) {
    uint64_t fields[LABEL_NUMBER + 1] = {0};
    whole(r, rbl_proto_values(message, fields, RBL_COUNT(fields)));
    rbl_text key = text_at(r, fields[LABEL_KEY]);
    rbl_string_id value = string_at(r, fields[LABEL_TEXT]);
    rbl_state state = RBL_STATE_RUNNING;
    if (rbl_text_is(key, "thread") || rbl_text_is(key, "thread name")) {
        thread_labels->name = (uint32_t)fields[LABEL_TEXT];
    } else if (!value && (rbl_text_is(key, "pid") || rbl_text_is(key, "tid"))) {
        *(rbl_text_is(key, "pid") ? &thread_labels->pid : &thread_labels->tid) = (uint32_t)fields[LABEL_NUMBER];
    } else if (!value && rbl_text_is(key, "thread_id")) {
        thread_labels->pthread = fields[LABEL_NUMBER];
    } else if (rbl_text_is(key, "class")) {
        sample->class_name = value;
    } else if (rbl_text_is(key, "state") &&
               rbl_state_parse(rbl_string_at(&r->in->profile->tables, value).bytes, &state)) {
        sample->state = state;
        r->has_states = true;
    } else if (value && !rbl_text_is(key, "thread_place")) {
        add_label(r, sample, string_at(r, fields[LABEL_KEY]), value);
    }
}

static uint32_t thread_of(pprof_reader *r, thread_key thread_labels) {
    uint32_t id = rbl_pool_intern(&r->thread_keys, &thread_labels, sizeof thread_labels);
    if (id > r->threads.len) {
        uint32_t thread =
            rbl_builder_thread(r->in, text_at(r, thread_labels.name), thread_labels.pid, thread_labels.tid,
                               thread_labels.tid == thread_labels.pid && !thread_labels.name);
        rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->threads, thread));
    }
    return rbl_builder_allocated(r->in, id != 0) ? r->threads.items[id - 1] : 0;
}

static double value_in(const pprof_reader *r, size_t index) {
    return index < r->values.len ? (double)(int64_t)r->values.items[index] : 0;
}

static rbl_stack_id stack_of_path(pprof_reader *r) {
    rbl_pf2_stack woven = {0};
    rbl_stack_id stack = 0;
    for (size_t i = 0; i < r->path.len; i++) {
        /* Against the format, pf2 puts the root first. */
        uint32_t found = rbl_map_get(&r->location_by_id, r->path.items[r->pf2 ? i : r->path.len - 1 - i]);
        if (!whole(r, found != 0)) return 0;
        for (location place = r->locations.items[found - 1]; place.count > 0 && rbl_builder_ok(r->in);) {
            rbl_frame_id frame = r->frames.items[place.first + --place.count];
            if (r->pf2) woven = rbl_pf2_push(r->in, woven, frame);
            stack = r->pf2 ? woven.stack : rbl_builder_push(r->in, stack, frame);
        }
    }
    return stack;
}

static void read_sample(pprof_reader *r, rbl_text message) {
    rbl_builder *in = r->in;
    rbl_sample sample = {0};
    thread_key thread_labels = {0};
    r->path.len = r->values.len = 0;
    rbl_cursor cursor = rbl_cursor_of(message);
    for (rbl_field field; rbl_builder_ok(in) && rbl_proto_next(&cursor, &field);) {
        if (field.number == SAMPLE_LOCATIONS) add_numbers(r, &field, &r->path);
        if (field.number == SAMPLE_VALUES) add_numbers(r, &field, &r->values);
        if (field.number == SAMPLE_LABEL) read_label(r, field.text, &sample, &thread_labels);
    }
    whole(r, !cursor.failed && r->values.len == r->column_count);
    sample.stack = stack_of_path(r);
    sample.thread = thread_of(r, thread_labels);
    sample.values[RBL_VALUE_BYTES] = rbl_builder_amount(in, value_in(r, r->bytes_column));
    sample.values[RBL_VALUE_CALLS] = rbl_builder_amount(in, value_in(r, r->calls_column));
    double weight = value_in(r, r->weight_column) * r->unit;
    if (r->rbspy) {
        /* Its weight is the time since the last sample of any process. */
        r->clock += (double)rbl_builder_amount(in, weight);
        rbl_timed_samples_add(in, &r->timed,
                              (rbl_timed_sample){r->clock, thread_labels.pid, sample.thread, sample.stack});
    } else {
        rbl_builder_sample(in, sample, weight);
    }
    r->ticks += r->ticks_column != NO_COLUMN ? value_in(r, r->ticks_column)
                : in->interval > 0           ? weight / (double)in->interval
                                             : 1;
}

bool rbl_looks_like_pprof(rbl_text start, bool whole) {
    rbl_cursor cursor = rbl_cursor_of(start);
    size_t known = 0;
    bool has_type = false;
    for (rbl_field field; rbl_proto_next(&cursor, &field); known++) {
        if (field.number <= PROFILE_STRING && !field.is_text) return false;
        has_type |= field.number == PROFILE_SAMPLE_TYPE;
    }
    return known >= 2 && (has_type || !whole);
}

void rbl_import_pprof(rbl_builder *in, rbl_text bytes) {
    in->format = "pprof";
    pprof_reader r = {.in = in, .bytes = bytes, .period = {{"", 0}, {"", 0}}};
    whole(&r, rbl_proto_values(bytes, r.header, RBL_COUNT(r.header)));
    each(&r, PROFILE_STRING, read_string);
    each(&r, PROFILE_SAMPLE_TYPE, read_column);
    each(&r, PROFILE_PERIOD_TYPE, read_period);
    if (whole(&r, r.column_count > 0)) rbl_builder_open(in, choose_mode(&r), (double)r.header[PROFILE_TIME]);
    each(&r, PROFILE_FUNCTION, read_function);
    each(&r, PROFILE_LOCATION, read_location);
    each(&r, PROFILE_SAMPLE, read_sample);
    if (r.pf2) {
        rbl_builder_attribute(
            in, "note",
            rbl_text_of("pf2's pprof file spreads the whole duration over its samples. If the program waited in pf2's "
                        "cpu mode, only shares mean much: give its pf2prof file."));
    }
    if (r.rbspy) rbl_timed_samples_finish(in, &r.timed, false);
    rbl_builder_ticks(in, r.ticks, 0);
    if (r.ticks_column == NO_COLUMN && !r.rbspy) rbl_builder_attribute(in, "ticks", rbl_text_of("estimated"));
    if (!r.has_states || in->profile->mode != RBL_MODE_WALL)
        rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    RBL_VEC_FREE(&r.strings);
    RBL_VEC_FREE(&r.interned);
    RBL_VEC_FREE(&r.locations);
    RBL_VEC_FREE(&r.frames);
    RBL_VEC_FREE(&r.threads);
    RBL_VEC_FREE(&r.path);
    RBL_VEC_FREE(&r.values);
    rbl_pool_free(&r.thread_keys);
    rbl_map_free(&r.function_by_id);
    rbl_map_free(&r.location_by_id);
}
