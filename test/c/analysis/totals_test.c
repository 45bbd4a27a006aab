/* The fast sums agree with slow, plain ones, on random profiles. */
#include "analysis/gvl_blame.h"
#include "analysis/hot_methods.h"
#include "base/output_stream.h"
#include "support/check.h"
#include "support/model.h"
#include "support/script.h"

/* A `line` of NULL is any line. */
static bool passes_through(const rbl_tables *tables, rbl_stack_id stack, rbl_function_id function,
                           const int32_t *line) {
    for (; stack; stack = rbl_stack_at(tables, stack)->parent) {
        const rbl_frame *frame = rbl_frame_at(tables, rbl_stack_at(tables, stack)->frame);
        if (frame->function == function && (!line || frame->line == *line)) return true;
    }
    return false;
}

static rbl_hot_function slow_sums(const rbl_profile *profile, rbl_samples samples, rbl_function_id function,
                                  const int32_t *line) {
    rbl_hot_function sums = {0};
    for (size_t i = 0; i < samples.len; i++) {
        int64_t weight = rbl_sample_weight(&samples.items[i], profile->mode);
        if (rbl_stack_function(&profile->tables, samples.items[i].stack) == function) sums.self += weight;
        if (!passes_through(&profile->tables, samples.items[i].stack, function, line)) continue;
        sums.total += weight;
        if (profile->mode == RBL_MODE_SYSCALL) sums.calls += samples.items[i].values[RBL_VALUE_CALLS];
    }
    return sums;
}

static void check_list(const rbl_profile *profile, rbl_samples samples, rbl_hot_list list) {
    int64_t weight = 0;
    size_t reached = 0;
    for (size_t i = 0; i < list.len; i++) {
        rbl_hot_function slow = slow_sums(profile, samples, list.items[i].function, NULL);
        CHECK_INT(list.items[i].self, slow.self);
        CHECK_INT(list.items[i].total, slow.total);
        CHECK(i == 0 || list.items[i - 1].self >= list.items[i].self);
        CHECK_INT(list.items[i].calls, slow.calls);
        weight += slow.self;
    }
    for (rbl_function_id id = 1; id <= profile->tables.functions.last; id++) {
        rbl_hot_function slow = slow_sums(profile, samples, id, NULL);
        reached += slow.total > 0 || slow.calls > 0;
    }
    CHECK_INT(list.weight, weight);
    CHECK_INT(list.len, reached);
}

static void functions_and_lines_count_once_for_a_sample(void) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        model truth;
        rbl_profile profile = {0};
        model_make(&truth, seed, 300);
        CHECK_INT(sink_read(&profile, rbl_buf_text(&truth.file), NULL), RBL_OK);
        rbl_hot *hot = rbl_hot_new(&profile, true);
        for (uint32_t i = 0; i < profile.threads.len; i++) {
            rbl_hot_add(hot, i, RBL_ALL_STATES);
            check_list(&profile, rbl_profile_samples_of(&profile, i), rbl_hot_take(hot));
        }
        rbl_samples all = {profile.samples.items, profile.samples.len};
        for (rbl_function_id id = 1; id <= profile.tables.functions.last; id++) {
            rbl_hot_lines lines = rbl_hot_lines_of(hot, id);
            for (size_t i = 0; i < lines.len; i++) {
                CHECK_INT(lines.items[i].total, slow_sums(&profile, all, id, &lines.items[i].line).total);
                CHECK(i == 0 || lines.items[i - 1].line < lines.items[i].line);
            }
        }
        rbl_hot_free(hot);
        rbl_profile_free(&profile);
        model_free(&truth);
    }
}

static void put_sample(rbl_out *out, unsigned thread, unsigned start, unsigned end, const char *state,
                       unsigned method) {
    rbl_out_printf(out, "sample|%u|%u|%u|%s|m%u@a.rb:1:1\n", thread + 1, start, end - start, state, method);
}

/* One thread holds the GVL at a time. The others wait, or sleep, in stretches that have nothing to do with that. */
static rbl_profile contended(uint64_t seed, unsigned threads, unsigned methods, unsigned length, unsigned waiting) {
    rbl_buf script = {0};
    rbl_out *out = rbl_out_memory(&script);
    rbl_out_puts(out, "process|1\n");
    for (unsigned i = 0; i < threads; i++) rbl_out_printf(out, "thread|%u\n", i + 1);
    for (unsigned start = 0, end = 0; start < length; start = end + (check_below(&seed, 8) == 0)) {
        end = start + 1 + check_below(&seed, 4);
        unsigned thread = check_below(&seed, threads);
        put_sample(out, thread, start, end, end % 5 ? "running" : "gc", check_below(&seed, methods));
    }
    for (unsigned thread = 0; thread < threads; thread++) {
        for (unsigned start = 0, end = 0; start < length; start = end) {
            end = start + 1 + check_below(&seed, length / 8);
            put_sample(out, thread, start, end, check_below(&seed, 100) < waiting ? "waiting" : "idle", 0);
        }
    }
    rbl_out_printf(out, "end|%u%c", length, 0);
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    rbl_profile profile = script_profile((const char *)script.items);
    rbl_buf_free(&script);
    return profile;
}

/* A `function` of 0 is any function. */
static int64_t slow_blame(const rbl_profile *profile, uint32_t waiter, uint32_t holder, rbl_function_id function) {
    rbl_samples waits = rbl_profile_samples_of(profile, waiter);
    rbl_samples holds = rbl_profile_samples_of(profile, holder);
    int64_t time = 0;
    for (const rbl_sample *wait = waits.items; waiter != holder && wait < waits.items + waits.len; wait++) {
        for (size_t i = 0; wait->state == RBL_STATE_WAITING && i < holds.len; i++) {
            const rbl_sample *hold = &holds.items[i];
            if (!rbl_state_holds_gvl((rbl_state)hold->state)) continue;
            if (function && rbl_stack_function(&profile->tables, hold->stack) != function) continue;
            int64_t end = rbl_min(wait->start + wait->length, hold->start + hold->length);
            time += rbl_max(0, end - rbl_max(wait->start, hold->start));
        }
    }
    return time;
}

/* Returns the number of rows that name no function. */
static size_t check_blame(rbl_profile profile) {
    size_t threads = profile.threads.len;
    int64_t *pairs = calloc(threads * threads, sizeof *pairs);
    size_t folded = 0;
    rbl_gvl_rows rows = {0};
    rbl_gvl_rows windowed = {0};
    CHECK(rbl_gvl_blame(&profile, RBL_EVERY_THREAD, &rows));
    profile.fold_above = profile.samples.len / 200 + 1; /* so that there are many windows, and several sweeps */
    CHECK(rbl_gvl_blame(&profile, RBL_EVERY_THREAD, &windowed));
    for (size_t i = 0; CHECK_INT(windowed.len, rows.len) && i < rows.len; i++) {
        const rbl_gvl_row *a = &rows.items[i];
        const rbl_gvl_row *b = &windowed.items[i];
        CHECK(a->waiter == b->waiter && a->holder == b->holder && a->function == b->function && a->time == b->time);
    }
    RBL_VEC_FREE(&windowed);
    for (size_t i = 0; i < rows.len; i++) {
        const rbl_gvl_row *row = &rows.items[i];
        uint32_t waiter = row->waiter->id - 1;
        uint32_t holder = row->holder->id - 1;
        if (row->function) CHECK_INT(row->time, slow_blame(&profile, waiter, holder, row->function));
        CHECK(row->time > 0 && (i == 0 || row[-1].time >= row->time));
        pairs[waiter * threads + holder] += row->time;
        folded += !row->function;
    }
    for (uint32_t i = 0; i < threads * threads; i++)
        CHECK_INT(pairs[i], slow_blame(&profile, i / threads, i % threads, 0));
    CHECK(rows.len - folded <= RBL_GVL_ROWS);
    free(pairs);
    RBL_VEC_FREE(&rows);
    rbl_profile_free(&profile);
    return folded;
}

static void blame_is_the_overlap_of_waits_and_holds(void) {
    for (unsigned seed = 0; seed <= 100; seed++) CHECK_INT(check_blame(contended(seed, 2 + seed % 5, 3, 300, seed)), 0);
}

static void rows_past_the_cap_are_folded_and_keep_their_time(void) {
    CHECK(check_blame(contended(1, 50, 40, 3000, 90)) > 0);
}

int main(void) {
    RUN(functions_and_lines_count_once_for_a_sample);
    RUN(blame_is_the_overlap_of_waits_and_holds);
    RUN(rows_past_the_cap_are_folded_and_keep_their_time);
    return check_summary();
}
