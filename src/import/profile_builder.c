#include "import/profile_builder.h"

#include <math.h>

enum { WORK_PER_BYTE = 32, FREE_WORK = 1 << 20, MAX_THREADS = 1 << 20 };

rbl_builder rbl_builder_begin(rbl_profile *profile, const char *name, size_t size, rbl_error *error) {
    return (rbl_builder){.profile = profile,
                         .name = name,
                         .error = error,
                         .work_left = FREE_WORK + (int64_t)size * WORK_PER_BYTE,
                         .first_process = profile->processes.len};
}

bool rbl_builder_require(rbl_builder *in, bool condition, const char *fault) {
    if (!condition && rbl_builder_ok(in)) {
        in->status = rbl_fail(in->error, RBL_BAD_INPUT, "%s cannot be read as %s: %s. Copy or record it again.",
                              in->name, in->format, fault);
    }
    return rbl_builder_ok(in);
}

bool rbl_builder_within(rbl_builder *in, bool condition, const char *limit) {
    if (!condition && rbl_builder_ok(in)) {
        in->status =
            rbl_fail(in->error, RBL_BAD_INPUT, "%s is past the limit of %s. Give a smaller profile.", in->name, limit);
    }
    return rbl_builder_ok(in);
}

bool rbl_builder_allocated(rbl_builder *in, bool condition) {
    if (!condition && rbl_builder_ok(in)) in->status = rbl_fail_memory(in->error);
    return rbl_builder_ok(in);
}

bool rbl_builder_work(rbl_builder *in, size_t steps) {
    if (rbl_builder_ok(in)) in->work_left -= (int64_t)steps;
    return rbl_builder_within(in, in->work_left >= 0, "32 frames or letters of names for each of its bytes");
}

int64_t rbl_builder_amount(rbl_builder *in, double amount) {
    bool fits = rbl_builder_require(in, amount >= 0, "a weight or a time is negative, or is not a number") &&
                rbl_builder_within(in, amount <= (double)RBL_MAX_SUM, "2^61 for a weight or a time");
    return fits ? llround(amount) : 0;
}

static int64_t summed(rbl_builder *in, size_t sum, int64_t value) {
    if (!rbl_builder_within(in, value <= RBL_MAX_SUM - in->profile->sums[sum], "2^61 for a sum of weights")) return 0;
    in->profile->sums[sum] += value;
    return value;
}

void rbl_builder_open(rbl_builder *in, rbl_mode mode, double epoch) {
    rbl_profile *profile = in->profile;
    if (profile->processes.len > 0 && profile->mode != mode && rbl_builder_ok(in)) {
        in->status =
            rbl_fail(in->error, RBL_UNSUPPORTED,
                     "cannot merge %s: it is not in %s mode like what came before it. Read each mode separately.",
                     in->name, rbl_mode_name(profile->mode));
    }
    if (!rbl_builder_ok(in)) return;
    profile->mode = mode;
    bool dated = epoch > 0 && epoch <= (double)RBL_MAX_EPOCH;
    in->epoch = dated ? (int64_t)epoch : profile->processes.len ? profile->processes.items[0].start : 0;
    rbl_builder_attribute(in, "engine", rbl_text_of("import"));
    rbl_builder_attribute(in, "format", rbl_text_of(in->format));
}

rbl_string_id rbl_builder_string(rbl_builder *in, rbl_text text) {
    return rbl_builder_work(in, text.len) ? rbl_intern_string(&in->profile->tables, text) : 0;
}

void rbl_builder_attribute(rbl_builder *in, const char *key, rbl_text value) {
    if (value.len == 0) return;
    rbl_string_id name = rbl_builder_string(in, rbl_text_of(key));
    in->attributes = rbl_intern_label(&in->profile->tables, in->attributes, name, rbl_builder_string(in, value));
}

static uint32_t process_of(rbl_builder *in, uint32_t pid) {
    rbl_profile *profile = in->profile;
    uint32_t found = rbl_map_get(&in->process_by_pid, pid);
    if (found) return found - 1;
    rbl_process process = {.start = in->epoch, .end = in->epoch, .pid = pid, .finished = true};
    rbl_builder_allocated(in, RBL_VEC_PUSH(&profile->processes, process) &&
                                  rbl_map_put(&in->process_by_pid, pid, (uint32_t)profile->processes.len));
    return (uint32_t)profile->processes.len - 1;
}

uint32_t rbl_builder_thread(rbl_builder *in, rbl_text name, uint32_t pid, uint32_t tid, bool main) {
    rbl_profile *profile = in->profile;
    if (!rbl_builder_within(in, profile->threads.len < MAX_THREADS, "2^20 threads")) return 0;
    rbl_thread thread = {.start = INT64_MAX, .tid = tid, .ractor = 1, .main = main};
    thread.process = process_of(in, pid);
    thread.id = (uint32_t)profile->threads.len + 1;
    thread.name = rbl_builder_string(in, name);
    return rbl_builder_ok(in) && rbl_builder_allocated(in, RBL_VEC_PUSH(&profile->threads, thread)) ? thread.id - 1 : 0;
}

void rbl_builder_ticks(rbl_builder *in, double recorded, double missed) {
    rbl_profile *profile = in->profile;
    if (rbl_builder_ok(in) && profile->processes.len == in->first_process) process_of(in, 0);
    rbl_tally tally = {.process = (uint32_t)in->first_process, .start = in->epoch, .end = in->epoch};
    tally.recorded = summed(in, RBL_SUM_COUNTERS, rbl_builder_amount(in, recorded));
    tally.loss.ticks = summed(in, RBL_SUM_COUNTERS, rbl_builder_amount(in, missed));
    tally.loss.reason = rbl_builder_string(in, rbl_text_of("missed"));
    tally.expected = tally.recorded + tally.loss.ticks;
    if (!rbl_builder_ok(in)) return;
    for (size_t i = in->first_process; i < profile->processes.len; i++)
        tally.end = rbl_max(tally.end, profile->processes.items[i].end);
    rbl_builder_allocated(in, RBL_VEC_PUSH(&profile->tallies, tally) && rbl_profile_count(profile, &tally));
}

static int32_t line_of(double line) {
    return line >= INT32_MIN && line <= INT32_MAX ? (int32_t)line : 0;
}

static rbl_kind kind_of(const rbl_builder *in, rbl_text name, rbl_text file) {
    static const char *const GC[] = {RBL_NAME_GC, RBL_NAME_MARKING, RBL_NAME_SWEEPING, RBL_NAME_COMPACTING};
    if (rbl_text_index(name, GC, RBL_COUNT(GC)) < RBL_COUNT(GC)) return RBL_KIND_GC;
    bool unplaced = file.len == 0 && !in->fileless && !rbl_text_starts(name, "(");
    return unplaced || rbl_text_is(file, "<cfunc>") ? RBL_KIND_CFUNC : RBL_KIND_RUBY;
}

/* Our Firefox export writes this for no file. */
static rbl_text without_placeholder(rbl_text file) {
    return rbl_text_is(file, "<none>") ? rbl_text_of("") : file;
}

static rbl_function_id add_function(rbl_builder *in, rbl_text name, rbl_text file, double line, rbl_kind kind) {
    rbl_function function = {.name = rbl_builder_string(in, name), .kind = kind};
    if (kind == RBL_KIND_RUBY || kind == RBL_KIND_NATIVE) function.file = rbl_builder_string(in, file);
    if (function.file) function.line = line_of(line);
    rbl_function_id id = rbl_builder_ok(in) ? rbl_intern_function(&in->profile->tables, function) : 0;
    rbl_builder_allocated(in, id != 0);
    return id;
}

rbl_function_id rbl_builder_function(rbl_builder *in, rbl_text name, rbl_text file, double line) {
    static const char RBSPY_MARK[] = " [c function]";
    file = without_placeholder(file);
    if (!rbl_text_ends(name, RBSPY_MARK)) return add_function(in, name, file, line, kind_of(in, name, file));
    name.len -= strlen(RBSPY_MARK);
    return add_function(in, name, file, line, RBL_KIND_CFUNC);
}

rbl_function_id rbl_builder_native_function(rbl_builder *in, rbl_text name, rbl_text file, double line) {
    return add_function(in, name, without_placeholder(file), line, RBL_KIND_NATIVE);
}

rbl_frame_id rbl_builder_frame(rbl_builder *in, rbl_function_id function, double line) {
    rbl_tables *tables = &in->profile->tables;
    if (!rbl_builder_require(in, function != 0, "it refers to a function that it does not have")) return 0;
    rbl_frame frame = {.function = function, .line = rbl_function_at(tables, function)->file ? line_of(line) : 0};
    rbl_frame_id id = rbl_intern_frame(tables, frame);
    rbl_builder_allocated(in, id != 0);
    return id;
}

rbl_stack_id rbl_builder_push(rbl_builder *in, rbl_stack_id parent, rbl_frame_id frame) {
    rbl_tables *tables = &in->profile->tables;
    if (!rbl_builder_require(in, frame != 0, "it refers to a frame that it does not have")) return 0;
    uint32_t depth = parent ? in->depths.items[parent] + 1 : 1;
    if (!rbl_builder_work(in, 1) || !rbl_builder_within(in, depth <= RBL_MAX_DEPTH, "131,072 frames in a stack") ||
        !rbl_builder_within(in, tables->stacks.last < RBL_MAX_ENTRIES, "2^26 stacks")) {
        return 0;
    }
    rbl_stack_id stack = rbl_intern_stack(tables, parent, frame);
    if (!rbl_builder_allocated(in, stack && RBL_VEC_EXTEND(&in->depths, (size_t)stack + 1))) return 0;
    in->depths.items[stack] = depth;
    return stack;
}

/* Extends the time ranges of a thread and its process to include an interval. */
static bool place(rbl_builder *in, uint32_t index, int64_t start, int64_t length) {
    rbl_profile *profile = in->profile;
    if (!rbl_builder_within(in, start - in->epoch + length <= RBL_MAX_SUM, "2^61 for a time") ||
        !rbl_builder_within(in, profile->samples.len + profile->events.len < RBL_MAX_SAMPLES, "2^26 samples")) {
        return false;
    }
    rbl_thread *thread = &profile->threads.items[index];
    rbl_process *process = &profile->processes.items[thread->process];
    thread->start = rbl_min(thread->start, start);
    thread->end = rbl_max(thread->end, start + length);
    process->end = rbl_max(process->end, thread->end);
    return true;
}

static bool continues(const rbl_sample *last, const rbl_sample *next) {
    return last->thread == next->thread && last->stack == next->stack && last->state == next->state &&
           last->labels == next->labels && last->class_name == next->class_name &&
           last->start + last->length == next->start;
}

void rbl_builder_sample(rbl_builder *in, rbl_sample sample, double weight) {
    rbl_profile *profile = in->profile;
    rbl_tables *tables = &profile->tables;
    int64_t amount = rbl_builder_amount(in, weight);
    if (sample.values[RBL_VALUE_BYTES] > 0 && rbl_builder_ok(in)) amount = rbl_max(amount, 1);
    if (amount == 0) return;
    if (!sample.stack)
        sample.stack = rbl_builder_push(in, 0, rbl_intern_named_frame(tables, RBL_NAME_LOST, RBL_KIND_RUBY));
    if (rbl_mode_counts_objects(profile->mode)) {
        sample.values[RBL_VALUE_OBJECTS] = amount;
    } else {
        sample.length = summed(in, RBL_SUM_LENGTHS, amount);
    }
    if (profile->mode == RBL_MODE_CPU) sample.values[RBL_VALUE_CPU] = amount;
    for (size_t i = 0; i < RBL_VALUES; i++) summed(in, i, sample.values[i]);
    if (!rbl_builder_ok(in)) return;

    rbl_thread *thread = &profile->threads.items[sample.thread];
    sample.start = rbl_max(in->epoch + sample.start, thread->end);
    if (!place(in, sample.thread, sample.start, sample.length)) return;
    bool collects = rbl_function_at(tables, rbl_stack_function(tables, sample.stack))->kind == RBL_KIND_GC;
    if (collects && sample.state == RBL_STATE_RUNNING) sample.state = RBL_STATE_GC;
    thread->states[sample.state] += sample.length;

    rbl_sample *last = profile->samples.len ? &profile->samples.items[profile->samples.len - 1] : NULL;
    if (last && continues(last, &sample)) {
        last->length += sample.length;
        for (size_t i = 0; i < RBL_VALUES; i++) last->values[i] += sample.values[i];
    } else {
        rbl_builder_allocated(in, RBL_VEC_PUSH(&profile->samples, sample));
    }
}

void rbl_builder_span(rbl_builder *in, uint32_t thread, rbl_text name, double start, double end) {
    rbl_event event = {.kind = RBL_EVENT_SPAN, .thread = thread, .name = rbl_builder_string(in, name)};
    event.start = in->epoch + rbl_builder_amount(in, start);
    event.length = summed(in, RBL_SUM_LENGTHS, rbl_builder_amount(in, end - start));
    if (place(in, thread, event.start, event.length))
        rbl_builder_allocated(in, RBL_VEC_PUSH(&in->profile->events, event));
}

rbl_status rbl_builder_end(rbl_builder *in) {
    rbl_profile *profile = in->profile;
    for (size_t i = in->first_process; i < profile->processes.len; i++) {
        profile->processes.items[i].attributes = in->attributes;
        profile->processes.items[i].interval = in->interval;
    }
    rbl_builder_allocated(in, !profile->tables.failed);
    rbl_map_free(&in->process_by_pid);
    RBL_VEC_FREE(&in->depths);
    return in->status;
}

static int compare_numbers(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double rbl_median(double *values, size_t count) {
    if (count == 0) return 0;
    qsort(values, count, sizeof *values, compare_numbers);
    return values[count / 2];
}

double rbl_short_gap(double *gaps, size_t count) {
    return rbl_median(gaps, count) > 0 ? gaps[count / 5] : 0;
}

double rbl_unit_length(rbl_text unit) {
    return (double)(rbl_text_is(unit, "nanoseconds")    ? 1
                    : rbl_text_is(unit, "microseconds") ? RBL_US
                    : rbl_text_is(unit, "milliseconds") ? RBL_MS
                    : rbl_text_is(unit, "seconds")      ? RBL_SECOND
                                                        : 0);
}
