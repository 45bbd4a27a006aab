#include "report/annotated_source.h"

#include "analysis/app_frames.h"
#include "analysis/hot_methods.h"
#include "base/hash_map.h"
#include "base/text.h"

#include <stdio.h>

enum { CONTEXT = 3, MAX_GAP = 12, MAX_WIDTH = 400, MAX_CANDIDATES = 8, MAX_CALLERS = 10, HOT_PERCENT = 10 };

typedef struct {
    uint32_t key; /* a line; for a method without source, the frame that called it */
    int64_t self, total;
    rbl_stack_id counted_for;
} cost;

typedef struct {
    rbl_profile *profile;
    rbl_page page;
    const rbl_source_map *map;
    rbl_string_id name;
    int64_t *weights; /* by stack */
    int64_t whole;
    /* For the current file. */
    rbl_string_id file;
    rbl_ids nearest; /* by stack: the stack or its nearest ancestor that is in the method */
    rbl_map index;
    RBL_VEC(cost) costs;
    cost sum;
} annotation;

/* "Cart#total" of "block (2 levels) in Cart#total". */
static rbl_text enclosing(rbl_text name) {
    while (rbl_text_starts(name, "block ") || rbl_text_starts(name, "rescue in ") ||
           rbl_text_starts(name, "ensure in ")) {
        const char *in = strstr(name.bytes, " in ");
        if (!in) break;
        name = rbl_text_after(name, (size_t)(in - name.bytes) + strlen(" in "));
    }
    return name;
}

static bool is_named(const annotation *state, rbl_function_id function) {
    rbl_text wanted = rbl_string_at(&state->profile->tables, state->name);
    rbl_text name = rbl_name_of(&state->profile->tables, function);
    return rbl_text_equal(name, wanted) || rbl_text_equal(enclosing(name), wanted);
}

static rbl_status choose_name(annotation *state, rbl_hot_list list, const char *wanted, rbl_error *error) {
    char candidates[MAX_CANDIDATES][100] = {""};
    size_t count = 0;
    rbl_text found = rbl_text_of("");
    for (const rbl_hot_function *at = list.items; at < list.items + list.len; at++) {
        rbl_text name = rbl_name_of(&state->profile->tables, at->function);
        if (rbl_text_is(name, wanted) || rbl_text_is(enclosing(name), wanted)) {
            state->name = rbl_intern_string(&state->profile->tables, rbl_text_of(wanted));
            return RBL_OK;
        }
        name = enclosing(name);
        if (count == MAX_CANDIDATES || !strstr(name.bytes, wanted)) continue;
        (void)snprintf(candidates[count], sizeof *candidates, "%s", name.bytes);
        size_t same = 0;
        while (strcmp(candidates[same], candidates[count]) != 0) same++;
        count += same == count;
        found = name;
    }
    if (count == 0) {
        return rbl_fail(error, RBL_BAD_INPUT,
                        "no sample has a method named like '%.200s'. 'rblens report' lists those that there are.",
                        wanted);
    }
    if (count == 1) {
        char *copy = strdup(found.bytes);
        if (copy) state->name = rbl_intern_string(&state->profile->tables, rbl_text_of(copy));
        free(copy);
        return state->name ? RBL_OK : rbl_fail_memory(error);
    }
    rbl_fail(error, RBL_BAD_INPUT, "'%.100s' is part of several names. Give one in full, such as:", wanted);
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s %.99s", i ? "," : "", candidates[i]);
    }
    return RBL_BAD_INPUT;
}

static bool charge(annotation *state, uint32_t key, rbl_stack_id leaf, bool own) {
    cost *line = RBL_VEC_FIND_OR_ADD(&state->costs, &state->index, key, (cost){.key = key});
    if (!line) return false;
    if (line->counted_for != leaf) line->total += state->weights[leaf];
    if (own) line->self += state->weights[leaf];
    line->counted_for = leaf;
    return true;
}

static uint32_t key_of(const annotation *state, const rbl_app_frames *app_frames, rbl_stack_id id) {
    const rbl_stack *stack = rbl_stack_at(&state->profile->tables, id);
    if (state->file) return (uint32_t)rbl_max(rbl_frame_at(&state->profile->tables, stack->frame)->line, 0);
    rbl_app_location caller = app_frames->stacks.items[stack->parent];
    return caller.app ? caller.app : caller.method;
}

/* A sample counts once for a line, though a method, its blocks and its recursion may all be on it. */
static bool sum_costs(annotation *state, const rbl_app_frames *app_frames) {
    const rbl_tables *tables = &state->profile->tables;
    rbl_map_free(&state->index);
    state->costs.len = 0;
    state->sum = (cost){0};
    bool done = true;
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        rbl_function_id function = rbl_stack_function(tables, id);
        bool inside = rbl_function_at(tables, function)->file == state->file && is_named(state, function);
        state->nearest.items[id] = inside ? id : state->nearest.items[rbl_stack_at(tables, id)->parent];
        if (state->weights[id] == 0 || !state->nearest.items[id]) continue;
        state->sum.total += state->weights[id];
        state->sum.self += inside ? state->weights[id] : 0;
        for (rbl_stack_id at = state->nearest.items[id]; done && at;
             at = state->nearest.items[rbl_stack_at(tables, at)->parent])
            done = charge(state, key_of(state, app_frames, at), id, at == id);
    }
    for (size_t i = 0; done && i < state->profile->callee_weights.len; i++) {
        const rbl_callee_weight *more = &state->profile->callee_weights.items[i];
        const rbl_frame *frame = rbl_frame_at(tables, more->frame);
        if (rbl_function_at(tables, frame->function)->file != state->file || !is_named(state, frame->function))
            continue;
        if (!more->of_line) state->sum.total += more->weight;
        if (!more->of_line || !state->file) continue;
        uint32_t key = (uint32_t)rbl_max(frame->line, 0);
        done = charge(state, key, 0, false);
        if (done) state->costs.items[rbl_map_get(&state->index, key) - 1].total += more->weight;
    }
    return done;
}

static void put_cost(const annotation *state, const cost *line) {
    rbl_mode mode = state->profile->mode;
    if (!line) {
        rbl_out_printf(state->page.out, "%25s", "");
        return;
    }
    if (line->total >= state->sum.total / 100 * HOT_PERCENT) rbl_page_style(&state->page, RBL_STYLE_WARNING);
    rbl_out_printf(state->page.out, "  %6s %7s  %7s", rbl_format_percent(line->total, state->sum.total).text,
                   rbl_format_weight(mode, line->total).text,
                   line->self ? rbl_format_weight(mode, line->self).text : "-");
    rbl_page_style(&state->page, RBL_STYLE_PLAIN);
}

static void put_line(const annotation *state, const cost *line, uint32_t number, rbl_text code) {
    put_cost(state, line);
    rbl_out_printf(state->page.out, " %6u%s", (unsigned)number, code.len ? "  " : "");
    for (size_t left = MAX_WIDTH; code.len > 0;) {
        rbl_text part = rbl_text_split(&code, '\t');
        rbl_page_text(&state->page, part, left);
        if (part.len >= left) break;
        left -= part.len + 1;
        if (code.len > 0) rbl_out_puts(state->page.out, "    ");
    }
    rbl_out_char(state->page.out, '\n');
}

static int by_key(const void *left, const void *right) {
    return rbl_compare_signed(((const cost *)left)->key, ((const cost *)right)->key);
}

static int by_total(const void *left, const void *right) {
    int64_t lead = ((const cost *)right)->total - ((const cost *)left)->total;
    return lead ? (lead > 0 ? 1 : -1) : by_key(left, right);
}

static size_t indent_of(rbl_text line) {
    return rbl_text_trim(line).len ? (size_t)(rbl_text_trim(line).bytes - line.bytes) : SIZE_MAX;
}

/* From the first line on, without long stretches that cost nothing, and up to what looks like the method's end. */
static void put_lines(annotation *state, rbl_text rest, uint32_t first) {
    const cost *next = state->costs.items;
    const cost *end = next + state->costs.len;
    if (next < end && next->key == 0) {
        put_cost(state, next++);
        rbl_out_puts(state->page.out, "      ?  (the line is not known)\n");
    }
    if (first == 0 && next < end) first = next->key > CONTEXT ? next->key - CONTEXT : 1;
    if (next < end && next->key < first) first = next->key;
    size_t indent = 0;
    bool closed = false;
    for (uint32_t number = 1, last = first; rest.len > 0 && first > 0; number++) {
        rbl_text code = rbl_text_line(&rest);
        bool costs = next < end && next->key == number;
        if (number < first) continue;
        if (next == end && (closed || number > last + CONTEXT)) break;
        if (number == first) indent = indent_of(code);
        closed = number > first && !costs && indent_of(code) <= indent;
        if (costs) last = number;
        if (next == end || next->key - last <= MAX_GAP || number <= last + CONTEXT || number + CONTEXT >= next->key) {
            put_line(state, costs ? next : NULL, number, code);
        } else if (number == last + CONTEXT + 1) {
            rbl_out_printf(state->page.out, "%32s\n", "...");
        }
        next += costs;
    }
    for (; next < end; next++) put_line(state, next, next->key, rbl_text_of(""));
}

static void put_source(annotation *state, int32_t first) {
    rbl_source source = {0};
    if (!rbl_source_load(&source, state->profile, state->map, state->file)) {
        rbl_profile_warn(state->profile, "cannot read %.600s: %s. If it is elsewhere here, add --source-map FROM=TO.",
                         source.path, strerror(source.failure));
    } else if (source.differs) {
        rbl_profile_warn(state->profile,
                         "%.600s differs from the file that was profiled, so the costs may be beside the wrong lines. "
                         "Check out the version that ran.",
                         source.path);
    }
    if (state->costs.len > 1) qsort(state->costs.items, state->costs.len, sizeof(cost), by_key);
    rbl_page_end_heading(&state->page, "           total     self   line");
    put_lines(state, source.text, (uint32_t)rbl_max(first, 0));
    rbl_buf_free(&source.bytes);
}

static void put_callers(annotation *state) {
    if (state->costs.len > 1) qsort(state->costs.items, state->costs.len, sizeof(cost), by_total);
    rbl_out_puts(state->page.out, " It has no source here; --native shows the C in a C method.");
    rbl_page_end_heading(&state->page, "           total     self  called from");
    for (size_t i = 0; i < state->costs.len && i < MAX_CALLERS; i++) {
        put_cost(state, &state->costs.items[i]);
        rbl_out_puts(state->page.out, state->costs.items[i].key ? "  " : "  no known caller");
        if (state->costs.items[i].key) rbl_page_frame(&state->page, state->costs.items[i].key);
        rbl_out_char(state->page.out, '\n');
    }
}

static int32_t first_line(const annotation *state, rbl_hot_list list) {
    int32_t first = INT32_MAX;
    for (size_t i = 0; i < list.len; i++) {
        const rbl_function *function = rbl_function_at(&state->profile->tables, list.items[i].function);
        if (function->file == state->file && function->line < first && is_named(state, list.items[i].function))
            first = function->line;
    }
    return first;
}

static void put_file(annotation *state, rbl_hot_list list) {
    rbl_mode mode = state->profile->mode;
    int32_t first = first_line(state, list);
    rbl_page_style(&state->page, RBL_STYLE_HEADING);
    rbl_page_name(&state->page, state->name);
    if (state->file) rbl_out_puts(state->page.out, "  ");
    rbl_page_name(&state->page, state->file);
    if (state->file && first > 0) rbl_out_printf(state->page.out, ":%d", (int)first);
    rbl_page_style(&state->page, RBL_STYLE_PLAIN);
    rbl_out_printf(state->page.out, "\n%s in all, %s of the profile; %s in its own code.",
                   rbl_format_weight(mode, state->sum.total).text,
                   rbl_format_percent(state->sum.total, state->whole).text,
                   rbl_format_weight(mode, state->sum.self).text);
    if (state->file) put_source(state, first);
    if (!state->file) put_callers(state);
}

static bool put_files(annotation *state, rbl_hot_list list) {
    const rbl_profile *profile = state->profile;
    rbl_app_frames app_frames = {0};
    rbl_map seen = {0};
    state->weights = calloc((size_t)profile->tables.stacks.last + 1, sizeof *state->weights);
    bool done = state->weights && RBL_VEC_EXTEND(&state->nearest, (size_t)profile->tables.stacks.last + 1) &&
                rbl_app_frames_find(&app_frames, &profile->tables);
    for (size_t i = 0; done && i < profile->samples.len; i++)
        state->weights[profile->samples.items[i].stack] += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    for (size_t i = 0; done && i < list.len; i++) {
        state->file = rbl_function_at(&profile->tables, list.items[i].function)->file;
        if (!is_named(state, list.items[i].function) || rbl_map_get(&seen, state->file)) continue;
        if (seen.len > 0) rbl_out_char(state->page.out, '\n');
        done = rbl_map_put(&seen, state->file, 1) && sum_costs(state, &app_frames);
        if (done) put_file(state, list);
    }
    free(state->weights);
    rbl_map_free(&seen);
    rbl_app_frames_free(&app_frames);
    return done;
}

rbl_status rbl_annotate(rbl_profile *profile, const char *wanted, const rbl_source_map *map, bool colour, rbl_out *out,
                        rbl_error *error) {
    rbl_hot *hot = rbl_hot_new(profile, false);
    if (!hot) return rbl_fail_memory(error);
    rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    annotation state = {
        .profile = profile, .page = rbl_page_of(profile, out, colour), .map = map, .whole = list.weight};
    rbl_status status = choose_name(&state, list, wanted, error);
    if (status == RBL_OK && !put_files(&state, list)) status = rbl_fail_memory(error);
    rbl_hot_free(hot);
    rbl_map_free(&state.index);
    RBL_VEC_FREE(&state.nearest);
    RBL_VEC_FREE(&state.costs);
    return status;
}
