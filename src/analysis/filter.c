#include "analysis/filter.h"

#include "analysis/app_only.h"
#include "analysis/span_overlap.h"
#include "analysis/time_window.h"
#include "base/clock.h"
#include "base/text.h"
#include "profile/folding.h"
#include "profile/requests.h"
#include "profile/stuck_threads.h"

#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

/* macOS knows \w, \s and \b only with this flag. */
#ifndef REG_ENHANCED
#define REG_ENHANCED 0
#endif

/* The most thread names that a warning lists, and the most bytes of each. */
enum { MAX_NAMES = 12, MAX_NAME_SIZE = 48 };

struct rbl_pattern {
    rbl_pattern *next;
    regex_t regex;
};

rbl_status rbl_filter_thread(void *filter, const char *value, rbl_error *error) {
    if (!*value) return rbl_fail(error, RBL_USAGE, "--thread is empty. Give a thread's name or tid, such as main.");
    return RBL_VEC_PUSH(&((rbl_filter *)filter)->threads, value) ? RBL_OK : rbl_fail_memory(error);
}

rbl_status rbl_filter_state(void *filter, const char *value, rbl_error *error) {
    for (const char *rest = value;; rest++) {
        rbl_text name = {rest, strcspn(rest, ",")};
        unsigned state = 0;
        while (state < RBL_STATES && !rbl_text_is(name, rbl_state_name((rbl_state)state))) state++;
        if (state == RBL_STATES) {
            return rbl_fail(error, RBL_USAGE,
                            "--state '%s' is not a state. Choose from running, native, waiting, idle and gc.", value);
        }
        ((rbl_filter *)filter)->states |= 1U << state;
        rest += name.len;
        if (!*rest) return RBL_OK;
    }
}

rbl_status rbl_filter_label(void *filter, const char *value, rbl_error *error) {
    if (!strchr(value, '=') || value[0] == '=') {
        return rbl_fail(error, RBL_USAGE, "--label '%s' is not a label. Write KEY=VALUE, such as job=Mailer.", value);
    }
    return RBL_VEC_PUSH(&((rbl_filter *)filter)->labels, value) ? RBL_OK : rbl_fail_memory(error);
}

static rbl_status set_time_spec(rbl_time_spec *time_spec, const char *option, const char *value, rbl_error *error) {
    if (rbl_time_spec_parse(value, time_spec)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "--%s '%s' is not a time. Give an offset such as 2s or 500ms, one before the end such as -10m, a "
                    "local HH:MM[:SS], or ISO 8601 "
                    "such as 2025-01-31T14:05:00Z.",
                    option, value);
}

rbl_status rbl_filter_from(void *filter, const char *value, rbl_error *error) {
    return set_time_spec(&((rbl_filter *)filter)->from, "from", value, error);
}

rbl_status rbl_filter_to(void *filter, const char *value, rbl_error *error) {
    return set_time_spec(&((rbl_filter *)filter)->to, "to", value, error);
}

static rbl_status add_pattern(rbl_pattern **list, const char *option, const char *value, rbl_error *error) {
    if (!*value) return rbl_fail(error, RBL_USAGE, "--%s is empty. Give a regex, such as 'Cart#'.", option);
    rbl_pattern *pattern = calloc(1, sizeof *pattern);
    if (!pattern) return rbl_fail_memory(error);
    int code = regcomp(&pattern->regex, value, REG_EXTENDED | REG_ENHANCED | REG_NOSUB);
    if (code != 0) {
        char cause[128];
        regerror(code, &pattern->regex, cause, sizeof cause);
        free(pattern);
        return rbl_fail(error, RBL_USAGE,
                        "--%s '%s' is not a POSIX extended regex: %s. Put a backslash before each ( [ { * + or ? "
                        "that is part of a name.",
                        option, value, cause);
    }
    pattern->next = *list;
    *list = pattern;
    return RBL_OK;
}

rbl_status rbl_filter_focus(void *filter, const char *value, rbl_error *error) {
    return add_pattern(&((rbl_filter *)filter)->focus, "focus", value, error);
}

rbl_status rbl_filter_ignore(void *filter, const char *value, rbl_error *error) {
    return add_pattern(&((rbl_filter *)filter)->ignore, "ignore", value, error);
}

rbl_status rbl_filter_slowest(void *filter, const char *value, rbl_error *error) {
    rbl_text rest = rbl_text_of(value);
    rbl_slowest slowest = {0};
    if (!rbl_text_ends(rest, "%")) {
        slowest.count = (int64_t)rbl_text_count(rest, UINT32_MAX);
    } else if (!rbl_text_number(&rest, &slowest.percent) || rest.len != 1 || slowest.percent > 100) {
        slowest.percent = 0;
    }
    ((rbl_filter *)filter)->slowest = slowest;
    if (slowest.count > 0 || slowest.percent > 0) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "--slowest '%s' is not a share or a number of requests. Give one such as 5%% or 10.", value);
}

static void free_patterns(rbl_pattern *pattern) {
    while (pattern) {
        rbl_pattern *next = pattern->next;
        regfree(&pattern->regex);
        free(pattern);
        pattern = next;
    }
}

void rbl_filter_free(rbl_filter *filter) {
    RBL_VEC_FREE(&filter->threads);
    RBL_VEC_FREE(&filter->labels);
    free_patterns(filter->focus);
    free_patterns(filter->ignore);
    *filter = (rbl_filter){0};
}

/* The tests that a sample matches. It is kept when it matches STATE, LABELS and FOCUS, and not IGNORE. */
enum { STATE = 1, LABELS = 2, FOCUS = 4, IGNORE = 8, KEPT = STATE | LABELS | FOCUS };

/* Each test is made once for a table's entry, not once for a sample. */
typedef struct {
    const rbl_filter *filter;
    rbl_profile *profile;
    uint8_t *by_function, *by_stack, *by_labels;
    uint32_t *new_index; /* of each thread; hidden ones come after `shown` */
    uint32_t shown;
    uint32_t *sampled; /* for each request, whether it had a sample */
    unsigned matched;  /* by any sample */
} filter_pass;

static bool matches_any(const rbl_pattern *pattern, rbl_text name) {
    while (pattern && regexec(&pattern->regex, name.bytes, 0, NULL, 0) != 0) pattern = pattern->next;
    return pattern != NULL;
}

static void test_stacks(filter_pass *state) {
    const rbl_tables *tables = &state->profile->tables;
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        rbl_text name = rbl_name_of(tables, id);
        if (!state->filter->focus || matches_any(state->filter->focus, name)) state->by_function[id] |= FOCUS;
        if (matches_any(state->filter->ignore, name)) state->by_function[id] |= IGNORE;
    }
    state->by_stack[0] = state->filter->focus ? 0 : FOCUS; /* a span without a call site */
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        state->by_stack[id] =
            state->by_stack[rbl_stack_at(tables, id)->parent] | state->by_function[rbl_stack_function(tables, id)];
    }
}

static bool has_label(const rbl_tables *tables, rbl_labels_id labels, const char *wanted) {
    size_t key_len = strcspn(wanted, "=");
    for (; labels; labels = rbl_label_at(tables, labels)->rest) {
        const rbl_label *label = rbl_label_at(tables, labels);
        rbl_text key = rbl_string_at(tables, label->key);
        if (key.len != key_len || memcmp(key.bytes, wanted, key_len) != 0) continue;
        return rbl_text_is(rbl_string_at(tables, label->value), wanted + key_len + 1);
    }
    return false;
}

/* Every key must match, each with any of the values given for it. */
static bool has_labels(const rbl_filter *filter, const rbl_tables *tables, rbl_labels_id labels) {
    for (size_t i = 0; i < filter->labels.len; i++) {
        const char *wanted = filter->labels.items[i];
        bool found = false;
        for (size_t j = 0; j < filter->labels.len && !found; j++) {
            const char *other = filter->labels.items[j];
            found = strncmp(wanted, other, strcspn(wanted, "=") + 1) == 0 && has_label(tables, labels, other);
        }
        if (!found) return false;
    }
    return true;
}

static bool is_called(const rbl_profile *profile, const rbl_thread *thread, const char *wanted) {
    rbl_text name = rbl_string_at(&profile->tables, thread->name);
    if (rbl_text_is(name, wanted)) return true;
    /* In an export that is read again, an unnamed thread's place is part of its name. */
    if (rbl_text_starts(name, "thread-") && rbl_text_starts(name, wanted) &&
        strncmp(name.bytes + strlen(wanted), " (", 2) == 0)
        return true;
    return thread->tid && rbl_text_count(rbl_text_of(wanted), UINT32_MAX) == thread->tid;
}

static void warn_of_thread(rbl_profile *profile, const char *wanted) {
    char list[MAX_NAMES * (MAX_NAME_SIZE + 2) + 1] = "";
    rbl_string_id names[MAX_NAMES];
    size_t count = 0;
    size_t others = 0;
    for (size_t i = 0; i < profile->threads.len; i++) {
        rbl_string_id name = profile->threads.items[i].name;
        size_t at = 0;
        while (at < count && names[at] != name) at++;
        others += at == MAX_NAMES;
        if (at < count || count == MAX_NAMES) continue;
        size_t len = strlen(list);
        (void)snprintf(list + len, sizeof list - len, "%s%.*s", count ? ", " : "", MAX_NAME_SIZE,
                       rbl_string_at(&profile->tables, name).bytes);
        names[count++] = name;
    }
    rbl_profile_warn(profile, "--thread '%.100s' matches no thread. %s%s%s.", wanted,
                     count ? "The threads are: " : "The recording has none", list,
                     others ? ", and more that 'rblens report --all-threads' lists" : "");
}

static void check_thread_names(const rbl_filter *filter, rbl_profile *profile) {
    for (size_t i = 0; i < filter->threads.len; i++) {
        const char *wanted = filter->threads.items[i];
        size_t at = 0;
        while (at < profile->threads.len && !is_called(profile, &profile->threads.items[at], wanted)) at++;
        if (at == profile->threads.len) warn_of_thread(profile, wanted);
    }
}

static bool is_shown(const filter_pass *state, uint32_t index) {
    const rbl_filter *filter = state->filter;
    const rbl_thread *thread = &state->profile->threads.items[index];
    bool lived = thread->end > thread->start || rbl_profile_has_samples(state->profile, index);
    if ((filter->from.kind || filter->to.kind) && !lived) return false;
    for (size_t i = 0; i < filter->threads.len; i++) {
        if (is_called(state->profile, thread, filter->threads.items[i])) return true;
    }
    return filter->threads.len == 0;
}

static bool filter_threads(filter_pass *state) {
    rbl_profile *profile = state->profile;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        state->new_index[i] = is_shown(state, i) ? state->shown++ : UINT32_MAX;
    }
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        rbl_thread thread = profile->threads.items[i];
        if (state->new_index[i] < state->shown) {
            profile->threads.items[state->new_index[i]] = thread;
            continue;
        }
        state->new_index[i] = state->shown + (uint32_t)profile->hidden_threads.len;
        if (!RBL_VEC_PUSH(&profile->hidden_threads, thread)) return false;
    }
    profile->threads.len = state->shown;
    return true;
}

static bool passes(void *context, rbl_sample *sample) {
    filter_pass *state = context;
    unsigned states = state->filter->states ? state->filter->states : ~0U;
    unsigned matched = state->by_stack[sample->stack] | state->by_labels[sample->labels];
    if (states >> sample->state & 1) matched |= STATE;
    state->matched |= matched;
    sample->thread = state->new_index[sample->thread];
    if (matched == KEPT && sample->thread < state->shown) return true;
    if (rbl_state_holds_gvl((rbl_state)sample->state)) rbl_sample_log_append(state->profile->hidden_holds, sample);
    return false;
}

static bool filter_samples(filter_pass *state) {
    rbl_profile *profile = state->profile;
    profile->hidden_holds = rbl_profile_new_log(profile);
    return profile->hidden_holds && rbl_profile_edit_samples(profile, passes, state) &&
           rbl_sample_log_close(profile->hidden_holds, NULL);
}

/* A sample's edges are off by up to an interval, so this much overlap with a span proves nothing. */
static int64_t edge_error(const rbl_profile *profile, const rbl_event *span) {
    if (rbl_mode_counts_objects(profile->mode)) return 0;
    return 2 * profile->processes.items[profile->threads.items[span->thread].process].interval;
}

/* The sampled time in each span that is yet to be tested. */
typedef struct {
    const rbl_profile *profile;
    const int64_t *all, *unignored;
} span_test;

static bool was_in_state(void *context, rbl_event *span) {
    span_test *test = context;
    int64_t covered = *test->all++;
    return 2 * covered >= rbl_max(span->length, 1) || covered > edge_error(test->profile, span);
}

static bool has_unignored_work(void *context, rbl_event *span) {
    span_test *test = context;
    int64_t left = *test->unignored++;
    int64_t error = edge_error(test->profile, span);
    return *test->all++ - left <= error || left > error;
}

static int64_t length_of(const void *state, const rbl_sample *sample) {
    (void)state;
    return sample->length;
}

/* A sample of objects counts as a nanosecond. */
static int64_t extent_of(const void *state, const rbl_sample *sample) {
    (void)state;
    return rbl_max(sample->length, 1);
}

static int64_t unignored_extent_of(const void *state, const rbl_sample *sample) {
    return ((const filter_pass *)state)->by_stack[sample->stack] & IGNORE ? 0 : extent_of(state, sample);
}

/* Call before the samples are filtered. A span is made outside the code that it wraps, so its call site does not show
 * that all of its work is ignored. */
static bool drop_ignored_spans(const filter_pass *state) {
    rbl_profile *profile = state->profile;
    if (!state->filter->ignore || rbl_count_spans(profile) == 0) return true;
    int64_t *all = rbl_sampled_in_spans(profile, extent_of, state);
    int64_t *kept = rbl_sampled_in_spans(profile, unignored_extent_of, state);
    bool done = all && kept && rbl_profile_edit_spans(profile, has_unignored_work, &(span_test){profile, all, kept});
    free(all);
    free(kept);
    return done;
}

static bool span_passes(void *context, rbl_event *span) {
    const filter_pass *state = context;
    span->thread = state->new_index[span->thread];
    return (STATE | state->by_stack[span->stack] | state->by_labels[span->labels]) == KEPT &&
           span->thread < state->shown;
}

/* Call after the samples are filtered. Objects have no length, and their thread is always running. */
static bool filter_events(filter_pass *state) {
    rbl_profile *profile = state->profile;
    unsigned states = state->filter->states;
    bool any_state = !states || (rbl_mode_counts_objects(profile->mode) && (states >> RBL_STATE_RUNNING & 1));
    if (!rbl_profile_edit_spans(profile, span_passes, state)) return false;
    if (any_state) return true;
    int64_t *covered = rbl_sampled_in_spans(profile, length_of, state);
    bool done = covered && rbl_profile_edit_spans(profile, was_in_state, &(span_test){profile, covered, NULL});
    free(covered);
    return done;
}

/* A thread is running when it raises. */
static void filter_raises(const filter_pass *state) {
    rbl_profile *profile = state->profile;
    bool running = !state->filter->states || (state->filter->states >> RBL_STATE_RUNNING & 1);
    size_t count = 0;
    for (size_t i = 0; running && i < profile->raises.len; i++) {
        rbl_raise raised = profile->raises.items[i];
        unsigned matched = STATE | state->by_stack[raised.stack] | state->by_labels[raised.labels];
        raised.thread = state->new_index[raised.thread];
        if (matched == KEPT && raised.thread < state->shown) profile->raises.items[count++] = raised;
    }
    profile->raises.len = count;
}

static void filter_peaks(filter_pass *state) {
    rbl_profile *profile = state->profile;
    bool running = !state->filter->states || (state->filter->states >> RBL_STATE_RUNNING & 1);
    size_t count = 0;
    for (size_t i = 0; running && i < profile->peak_rows.len; i++) {
        rbl_peak_row row = profile->peak_rows.items[i];
        unsigned matched = STATE | state->by_stack[row.stack] | state->by_labels[row.labels];
        state->matched |= matched;
        row.thread = state->new_index[row.thread];
        if (matched == KEPT && row.thread < state->shown) profile->peak_rows.items[count++] = row;
    }
    profile->peak_rows.len = count;
}

/* A request stays if any of its work does. A short one may have no sample, so it is also tested by its own thread and
 * labels, unless a filter tests states or stacks. */
static bool filter_requests(const filter_pass *state) {
    rbl_profile *profile = state->profile;
    const rbl_filter *filter = state->filter;
    uint32_t *kept = rbl_threads_of_requests(profile, true);
    if (!kept) return false;
    for (size_t i = 0; i < profile->requests.len; i++) {
        rbl_request *request = &profile->requests.items[i];
        request->thread = state->new_index[request->thread];
        bool needs_work = filter->states || filter->focus || (filter->ignore && state->sampled[i + 1]);
        if (request->thread >= state->shown) {
            request->thread = kept[i + 1] - 1;
        } else if (!needs_work && state->by_labels[request->labels]) {
            kept[i + 1] = 1;
        }
    }
    bool done = rbl_profile_keep_requests(profile, kept);
    free(kept);
    return done;
}

static void renumber_sums(const filter_pass *state) {
    rbl_profile *profile = state->profile;
    for (size_t i = 0; i < profile->waits.len; i++) {
        rbl_wait *wait = &profile->waits.items[i];
        wait->waiter = state->new_index[wait->waiter];
        if (wait->holder != RBL_OTHER_HOLDERS) wait->holder = state->new_index[wait->holder];
    }
    for (size_t i = 0; i < profile->callee_weights.len; i++) {
        profile->callee_weights.items[i].thread = state->new_index[profile->callee_weights.items[i].thread];
    }
}

/* Sums each thread's states again from the remaining samples. A focus thread with none left loses the focus. */
static void sum_states(rbl_profile *profile, bool by_content) {
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        rbl_thread *thread = &profile->threads.items[i];
        thread->was_busy = by_content && !rbl_thread_only_waited(thread);
        memset(thread->states, 0, sizeof thread->states);
        RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, i)) thread->states[sample->state] += sample->length;
        thread->focus &= rbl_profile_has_samples(profile, i);
    }
}

static void warn_of_misses(const filter_pass *state) {
    const rbl_filter *filter = state->filter;
    rbl_profile *profile = state->profile;
    size_t warnings = profile->warnings.len;
    if (!(state->matched & STATE)) {
        rbl_profile_warn(profile, "--state matches no sample. %s",
                         profile->mode == RBL_MODE_CPU ? "In cpu mode only time on a CPU has samples; use wall mode."
                                                       : "The report without it shows which states there were.");
    }
    if (!(state->matched & LABELS)) {
        rbl_profile_warn(profile, "--label matches no sample. 'rblens report --json' lists the labels.");
    }
    if (!(state->matched & FOCUS)) {
        rbl_profile_warn(profile, "--focus matches no frame. It is tried on method names, such as Cart#total.");
    }
    if (filter->ignore && !(state->matched & IGNORE)) {
        rbl_profile_warn(profile, "--ignore matches no frame. It is tried on method names, such as Cart#total.");
    }
    if (!rbl_profile_has_samples(profile, RBL_EVERY_THREAD) && profile->threads.len > 0 &&
        profile->warnings.len == warnings) {
        rbl_profile_warn(profile, "no sample passes the filters. Leave one out.");
    }
}

static bool apply_tests(const rbl_filter *filter, rbl_profile *profile) {
    const rbl_tables *tables = &profile->tables;
    filter_pass state = {.filter = filter,
                         .profile = profile,
                         .by_function = calloc((size_t)tables->functions.last + 1, 1),
                         .by_stack = calloc((size_t)tables->stacks.last + 1, 1),
                         .by_labels = calloc((size_t)tables->labels.last + 1, 1),
                         .new_index = calloc(profile->threads.len + 1, sizeof(uint32_t)),
                         .sampled = rbl_threads_of_requests(profile, false)};
    bool had_samples = rbl_profile_has_samples(profile, RBL_EVERY_THREAD);
    bool done = state.by_function && state.by_stack && state.by_labels && state.new_index && state.sampled;
    if (done) {
        test_stacks(&state);
        for (rbl_labels_id id = 0; id <= tables->labels.last; id++) {
            state.by_labels[id] = has_labels(filter, tables, id) ? LABELS : 0;
        }
        check_thread_names(filter, profile);
        done = drop_ignored_spans(&state) && filter_threads(&state) && filter_samples(&state);
    }
    done = done && filter_events(&state);
    if (done) filter_raises(&state);
    if (done) filter_peaks(&state);
    done = done && filter_requests(&state);
    if (done) renumber_sums(&state);
    if (done && had_samples) warn_of_misses(&state);
    free(state.by_function);
    free(state.by_stack);
    free(state.by_labels);
    free(state.new_index);
    free(state.sampled);
    return done;
}

static rbl_status narrow_time(const rbl_filter *filter, rbl_profile *profile, rbl_error *error) {
    int64_t end = rbl_profile_end(profile);
    int64_t from = filter->from.kind ? rbl_time_spec_offset(filter->from, profile->epoch, 0, end) : INT64_MIN;
    int64_t to = INT64_MAX;
    if (filter->to.kind) to = rbl_time_spec_offset(filter->to, profile->epoch, rbl_clamp(from, 0, end), end);
    if (to <= from) return rbl_fail(error, RBL_USAGE, "--to is not after --from. Swap them, or widen the stretch.");
    if (!rbl_profile_clip(profile, from, to)) return rbl_fail_memory(error);
    sum_states(profile, false);
    if (!rbl_profile_find_stuck(profile, rbl_clamp(from, 0, end), rbl_clamp(to, 0, end))) return rbl_fail_memory(error);
    if (rbl_profile_has_samples(profile, RBL_EVERY_THREAD)) return RBL_OK;

    char began[RBL_UTC_SIZE];
    rbl_profile_warn(profile,
                     "--from and --to match no sample. The recording begins at %s, and ends %" PRId64 ".%03ds later.",
                     rbl_utc_format(profile->epoch, began), end / RBL_SECOND, (int)(end % RBL_SECOND / RBL_MS));
    return RBL_OK;
}

static rbl_status choose_samples(const rbl_filter *filter, rbl_profile *profile, rbl_error *error) {
    bool by_time = filter->from.kind || filter->to.kind;
    bool by_duration = filter->slowest.count > 0 || filter->slowest.percent > 0;
    bool had_requests = profile->requests.len > 0;
    bool by_content = by_duration || filter->states || filter->labels.len || filter->focus || filter->ignore;
    if (!by_time && !by_content && filter->threads.len == 0) return RBL_OK;
    if (by_time && !rbl_profile_has_timeline(profile)) {
        return rbl_fail(error, RBL_USAGE, "--from and --to need times, and this format keeps none. Leave them out.");
    }
    if (by_content && profile->callee_weights.len > 0) {
        rbl_profile_warn(profile, "a file without stacks is filtered by its leaves alone, and loses its totals.");
    }
    if (by_time || by_content) profile->waits.len = profile->callee_weights.len = 0;
    profile->filtered = true;
    profile->partial = filter->states || filter->focus || filter->ignore ||
                       ((by_time || by_content) && profile->mode != RBL_MODE_WALL);
    rbl_status status = by_time ? narrow_time(filter, profile, error) : RBL_OK;
    if (status != RBL_OK) return status;
    if (!apply_tests(filter, profile) || profile->tables.failed) return rbl_fail_memory(error);
    if (by_duration) status = rbl_keep_slowest(profile, filter->slowest, had_requests, error);
    if (by_content) sum_states(profile, true);
    return status;
}

rbl_status rbl_filter_apply(const rbl_filter *filter, rbl_profile *profile, rbl_error *error) {
    rbl_status status = choose_samples(filter, profile, error);
    if (status != RBL_OK) return status;
    return rbl_profile_fold(profile) && (!filter->app_only || rbl_profile_app_only(profile)) ? RBL_OK
                                                                                             : rbl_fail_memory(error);
}
