#include "report/annotated_source.h"

#include "analysis/app_frames.h"
#include "analysis/hot_methods.h"
#include "analysis/name_lookup.h"
#include "analysis/stack_sums.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"
#include "base/text.h"

enum { CONTEXT = 3, MAX_GAP = 12, MAX_WIDTH = 400, MAX_CALLERS = 10, HOT_PERCENT = 10 };

typedef struct {
    uint32_t key; /* a line; for a method without source, the frame that called it */
    int64_t self, total;
} cost;

typedef struct {
    rbl_profile *profile;
    rbl_page page;
    const rbl_source_map *map;
    rbl_method method;
    bool whole_file; /* in place of a method */
    rbl_stack_sums sums;
    /* For the current file. */
    rbl_string_id file;
    rbl_ids keys; /* by stack */
    rbl_map index;
    RBL_VEC(cost) costs;
    cost sum;
} annotation;

/* Whether `function` is in the current file and is part of the method or file being annotated. */
static bool is_inside(const annotation *state, rbl_function_id function) {
    const rbl_tables *tables = &state->profile->tables;
    return rbl_function_at(tables, function)->file == state->file &&
           (state->whole_file || rbl_method_has(tables, state->method, function));
}

/* NULL when memory runs out. */
static cost *cost_of(annotation *state, uint32_t key) {
    return RBL_VEC_FIND_OR_ADD(&state->costs, &state->index, key, (cost){.key = key});
}

static uint32_t key_of(const annotation *state, const rbl_app_frames *app_frames, rbl_stack_id id) {
    const rbl_stack *stack = rbl_stack_at(&state->profile->tables, id);
    if (state->file) return (uint32_t)rbl_max(rbl_frame_at(&state->profile->tables, stack->frame)->line, 0);
    rbl_app_location caller = app_frames->stacks.items[stack->parent];
    return caller.app ? caller.app : caller.method;
}

/* A sample counts once for a line, though a method, its blocks and its recursion may all be on it. */
static bool sum_lines(annotation *state, const rbl_app_frames *app_frames) {
    const rbl_tables *tables = &state->profile->tables;
    uint32_t *keys = state->keys.items;
    for (rbl_stack_id id = 1; id < state->keys.len; id++) {
        keys[id] = 0;
        if (state->sums.items[id].total == 0 || !is_inside(state, rbl_stack_function(tables, id))) continue;
        cost *line = cost_of(state, key_of(state, app_frames, id));
        if (!line) return false;
        line->self += state->sums.items[id].self;
        state->sum.self += state->sums.items[id].self;
        keys[id] = (uint32_t)(line - state->costs.items) + 1;
    }
    if (!rbl_clear_nested_keys(tables, keys, (uint32_t)state->costs.len)) return false;
    for (rbl_stack_id id = 1; id < state->keys.len; id++) {
        int64_t total = state->sums.items[id].total;
        if (keys[id]) state->costs.items[keys[id] - 1].total += total;
        /* From here on, a key only says that the stack has a frame in the annotated code. */
        bool nested = keys[rbl_stack_at(tables, id)->parent] != 0;
        if (keys[id] && !nested) state->sum.total += total;
        keys[id] |= nested;
    }
    return true;
}

/* An import without stacks has each method's total, but not how the totals overlap, so a whole file's sum omits
 * them. */
static bool add_callee_weights(annotation *state) {
    for (size_t i = 0; i < state->profile->callee_weights.len; i++) {
        const rbl_callee_weight *more = &state->profile->callee_weights.items[i];
        const rbl_frame *frame = rbl_frame_at(&state->profile->tables, more->frame);
        if (!is_inside(state, frame->function)) continue;
        if (!more->of_line && !state->whole_file) state->sum.total += more->weight;
        if (!more->of_line || !state->file) continue;
        cost *line = cost_of(state, (uint32_t)rbl_max(frame->line, 0));
        if (!line) return false;
        line->total += more->weight;
        if (state->whole_file) state->sum.total = rbl_max(state->sum.total, line->total);
    }
    return true;
}

static bool sum_costs(annotation *state, const rbl_app_frames *app_frames) {
    rbl_map_free(&state->index);
    state->costs.len = 0;
    state->sum = (cost){0};
    return sum_lines(state, app_frames) && add_callee_weights(state);
}

static void put_cost(const annotation *state, const cost *line) {
    rbl_mode mode = rbl_weight_mode(state->profile);
    int width = rbl_weight_width(mode, 0);
    if (!line) {
        rbl_out_printf(state->page.out, "%*s", 11 + 2 * width, "");
        return;
    }
    if (line->total >= state->sum.total / 100 * HOT_PERCENT) rbl_page_style(&state->page, RBL_STYLE_WARNING);
    rbl_out_printf(state->page.out, "  %6s %*s  %*s", rbl_format_percent(line->total, state->sum.total).text, width,
                   rbl_format_weight(mode, line->total).text, width,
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

/* Prints from line `first` to the method's apparent end, skipping long runs of lines without cost. */
static void put_lines(annotation *state, rbl_text rest, uint32_t first) {
    const cost *next = state->costs.items;
    const cost *end = next ? next + state->costs.len : NULL;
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
    rbl_stable_sort(state->costs.items, state->costs.len, sizeof(cost), by_key);
    rbl_page_end_heading(&state->page, state->profile->by_bytes ? "            total      self   line"
                                                                : "           total     self   line");
    put_lines(state, source.text, (uint32_t)rbl_max(first, 0));
    rbl_buf_free(&source.bytes);
}

static void put_callers(annotation *state) {
    rbl_stable_sort(state->costs.items, state->costs.len, sizeof(cost), by_total);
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
        if (function->line < first && is_inside(state, list.items[i].function)) first = function->line;
    }
    return first;
}

static void put_file(annotation *state, rbl_hot_list list) {
    rbl_mode mode = rbl_weight_mode(state->profile);
    int32_t first = state->whole_file ? 1 : first_line(state, list);
    rbl_page_style(&state->page, RBL_STYLE_HEADING);
    if (!state->whole_file)
        rbl_page_text(&state->page, rbl_method_name(&state->profile->tables, state->method), MAX_WIDTH);
    if (!state->whole_file && state->file) rbl_out_puts(state->page.out, "  ");
    rbl_page_name(&state->page, state->file);
    if (!state->whole_file && state->file && first > 0) rbl_out_printf(state->page.out, ":%d", (int)first);
    rbl_page_style(&state->page, RBL_STYLE_PLAIN);
    rbl_out_printf(state->page.out, "\n%s in all, %s of the profile; %s in its own code.",
                   rbl_format_weight(mode, state->sum.total).text,
                   rbl_format_percent(state->sum.total, list.weight).text,
                   rbl_format_weight(mode, state->sum.self).text);
    if (state->file) put_source(state, first);
    if (!state->file) put_callers(state);
}

static bool put_files(annotation *state, rbl_hot_list list) {
    const rbl_profile *profile = state->profile;
    rbl_app_frames app_frames = {0};
    rbl_map seen = {0};
    bool done = rbl_sum_stacks(profile, &state->sums) && RBL_VEC_EXTEND(&state->keys, state->sums.len) &&
                rbl_app_frames_find(&app_frames, &profile->tables);
    for (size_t i = 0; done && i < list.len; i++) {
        if (!state->whole_file) state->file = rbl_function_at(&profile->tables, list.items[i].function)->file;
        if (!is_inside(state, list.items[i].function) || rbl_map_get(&seen, state->file)) continue;
        if (seen.len > 0) rbl_out_char(state->page.out, '\n');
        done = rbl_map_put(&seen, state->file, 1) && sum_costs(state, &app_frames);
        if (done) put_file(state, list);
    }
    rbl_map_free(&seen);
    rbl_app_frames_free(&app_frames);
    return done;
}

/* A method's name may have a dot too, but it begins with a capital or has a '#'. */
static bool looks_like_path(const char *wanted) {
    if (strchr(wanted, '#')) return false;
    return strchr(wanted, '/') || rbl_text_ends(rbl_text_of(wanted), ".rb") ||
           (strchr(wanted, '.') && wanted[0] >= 'a' && wanted[0] <= 'z');
}

static rbl_status choose_subject(annotation *state, const char *wanted, rbl_error *error) {
    rbl_status status = rbl_method_find(state->profile, wanted, &state->method, error);
    if (status != RBL_BAD_INPUT) return status;
    state->whole_file = true;
    status = rbl_file_find(state->profile, wanted, &state->file, looks_like_path(wanted) ? error : NULL);
    return status == RBL_NO_MEMORY ? rbl_fail_memory(error) : status;
}

rbl_status rbl_annotate(rbl_profile *profile, const char *wanted, const rbl_source_map *map, bool colour, rbl_out *out,
                        rbl_error *error) {
    annotation state = {.profile = profile, .page = rbl_page_of(profile, out, colour), .map = map};
    rbl_status status = choose_subject(&state, wanted, error);
    if (status != RBL_OK) return status;
    profile->by_bytes = rbl_profile_by_bytes(profile).by_bytes;
    rbl_hot *hot = rbl_hot_new(profile, false);
    if (hot) rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
    bool done = hot && put_files(&state, rbl_hot_take(hot));
    rbl_hot_free(hot);
    rbl_map_free(&state.index);
    RBL_VEC_FREE(&state.sums);
    RBL_VEC_FREE(&state.keys);
    RBL_VEC_FREE(&state.costs);
    return done ? RBL_OK : rbl_fail_memory(error);
}
