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
    /* For the file at hand. */
    rbl_string_id file;
    rbl_ids nearest; /* by stack: it, or the first of its callers, that is in the method */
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

static rbl_text name_of(const rbl_profile *profile, rbl_function_id function) {
    return rbl_string_at(&profile->tables, rbl_function_at(&profile->tables, function)->name);
}

static bool is_named(const annotation *it, rbl_function_id function) {
    rbl_text wanted = rbl_string_at(&it->profile->tables, it->name);
    rbl_text name = name_of(it->profile, function);
    return rbl_text_equal(name, wanted) || rbl_text_equal(enclosing(name), wanted);
}

static rbl_status choose_name(annotation *it, rbl_hot_list list, const char *wanted, rbl_error *error) {
    char candidates[MAX_CANDIDATES][100] = {""};
    size_t count = 0;
    rbl_text found = rbl_text_of("");
    for (const rbl_hot_function *at = list.items; at < list.items + list.len; at++) {
        rbl_text name = name_of(it->profile, at->function);
        if (rbl_text_is(name, wanted) || rbl_text_is(enclosing(name), wanted)) {
            it->name = rbl_intern_string(&it->profile->tables, rbl_text_of(wanted));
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
        if (copy) it->name = rbl_intern_string(&it->profile->tables, rbl_text_of(copy));
        free(copy);
        return it->name ? RBL_OK : rbl_fail_memory(error);
    }
    rbl_fail(error, RBL_BAD_INPUT, "'%.100s' is part of several names. Give one in full, such as:", wanted);
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s %.99s", i ? "," : "", candidates[i]);
    }
    return RBL_BAD_INPUT;
}

static bool charge(annotation *it, uint32_t key, rbl_stack_id leaf, bool own) {
    if (!rbl_map_get(&it->index, key) &&
        !(RBL_VEC_PUSH(&it->costs, (cost){.key = key}) && rbl_map_put(&it->index, key, (uint32_t)it->costs.len))) {
        return false;
    }
    cost *line = &it->costs.items[rbl_map_get(&it->index, key) - 1];
    if (line->counted_for != leaf) line->total += it->weights[leaf];
    if (own) line->self += it->weights[leaf];
    line->counted_for = leaf;
    return true;
}

static uint32_t key_of(const annotation *it, const rbl_places *places, rbl_stack_id id) {
    const rbl_stack *stack = rbl_stack_at(&it->profile->tables, id);
    if (it->file) return (uint32_t)rbl_max(rbl_frame_at(&it->profile->tables, stack->frame)->line, 0);
    rbl_whereabouts caller = places->stacks.items[stack->parent];
    return caller.app ? caller.app : caller.method;
}

/* A sample counts once for a line, though a method, its blocks and its recursion may all be on it. */
static bool sum_costs(annotation *it, const rbl_places *places) {
    const rbl_tables *tables = &it->profile->tables;
    rbl_map_free(&it->index);
    it->costs.len = 0;
    it->sum = (cost){0};
    bool done = true;
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        rbl_function_id function = rbl_stack_function(tables, id);
        bool inside = rbl_function_at(tables, function)->file == it->file && is_named(it, function);
        it->nearest.items[id] = inside ? id : it->nearest.items[rbl_stack_at(tables, id)->parent];
        if (it->weights[id] == 0 || !it->nearest.items[id]) continue;
        it->sum.total += it->weights[id];
        it->sum.self += inside ? it->weights[id] : 0;
        for (rbl_stack_id at = it->nearest.items[id]; done && at;
             at = it->nearest.items[rbl_stack_at(tables, at)->parent])
            done = charge(it, key_of(it, places, at), id, at == id);
    }
    for (size_t i = 0; done && i < it->profile->callee_weights.len; i++) {
        const rbl_callee_weight *more = &it->profile->callee_weights.items[i];
        const rbl_frame *frame = rbl_frame_at(tables, more->frame);
        if (rbl_function_at(tables, frame->function)->file != it->file || !is_named(it, frame->function)) continue;
        if (!more->of_line) it->sum.total += more->weight;
        if (!more->of_line || !it->file) continue;
        uint32_t key = (uint32_t)rbl_max(frame->line, 0);
        done = charge(it, key, 0, false);
        if (done) it->costs.items[rbl_map_get(&it->index, key) - 1].total += more->weight;
    }
    return done;
}

static void put_cost(const annotation *it, const cost *line) {
    rbl_mode mode = it->profile->mode;
    if (!line) {
        rbl_out_printf(it->page.out, "%25s", "");
        return;
    }
    if (line->total >= it->sum.total / 100 * HOT_PERCENT) rbl_page_style(&it->page, RBL_STYLE_CAUTION);
    rbl_out_printf(it->page.out, "  %6s %7s  %7s", rbl_word_percent(line->total, it->sum.total).text,
                   rbl_word_weight(mode, line->total).text, line->self ? rbl_word_weight(mode, line->self).text : "-");
    rbl_page_style(&it->page, RBL_STYLE_PLAIN);
}

static void put_line(const annotation *it, const cost *line, uint32_t number, rbl_text code) {
    put_cost(it, line);
    rbl_out_printf(it->page.out, " %6u%s", (unsigned)number, code.len ? "  " : "");
    for (size_t left = MAX_WIDTH; code.len > 0;) {
        rbl_text piece = rbl_text_split(&code, '\t');
        rbl_page_text(&it->page, piece, left);
        if (piece.len >= left) break;
        left -= piece.len + 1;
        if (code.len > 0) rbl_out_puts(it->page.out, "    ");
    }
    rbl_out_char(it->page.out, '\n');
}

static int by_key(const void *left, const void *right) {
    return (((const cost *)left)->key > ((const cost *)right)->key) -
           (((const cost *)left)->key < ((const cost *)right)->key);
}

static int by_total(const void *left, const void *right) {
    int64_t lead = ((const cost *)right)->total - ((const cost *)left)->total;
    return lead ? (lead > 0 ? 1 : -1) : by_key(left, right);
}

static size_t indent_of(rbl_text line) {
    return rbl_text_trim(line).len ? (size_t)(rbl_text_trim(line).bytes - line.bytes) : SIZE_MAX;
}

/* From the first line on, without long stretches that cost nothing, and up to what looks like the method's end. */
static void put_lines(annotation *it, rbl_text rest, uint32_t first) {
    const cost *next = it->costs.items;
    const cost *end = next + it->costs.len;
    if (next < end && next->key == 0) {
        put_cost(it, next++);
        rbl_out_puts(it->page.out, "      ?  (the line is not known)\n");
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
            put_line(it, costs ? next : NULL, number, code);
        } else if (number == last + CONTEXT + 1) {
            rbl_out_printf(it->page.out, "%32s\n", "...");
        }
        next += costs;
    }
    for (; next < end; next++) put_line(it, next, next->key, rbl_text_of(""));
}

static void put_source(annotation *it, int32_t first) {
    rbl_source source = {0};
    if (!rbl_source_load(&source, it->profile, it->map, it->file)) {
        rbl_profile_warn(it->profile, "cannot read %.600s: %s. If it is elsewhere here, add --source-map FROM=TO.",
                         source.path, strerror(source.failure));
    } else if (source.differs) {
        rbl_profile_warn(it->profile,
                         "%.600s differs from the file that was profiled, so the costs may be beside the wrong lines. "
                         "Check out the version that ran.",
                         source.path);
    }
    if (it->costs.len > 1) qsort(it->costs.items, it->costs.len, sizeof(cost), by_key);
    rbl_page_end_heading(&it->page, "           total     self   line");
    put_lines(it, source.text, (uint32_t)rbl_max(first, 0));
    rbl_buf_free(&source.bytes);
}

static void put_callers(annotation *it) {
    if (it->costs.len > 1) qsort(it->costs.items, it->costs.len, sizeof(cost), by_total);
    rbl_out_puts(it->page.out, " It has no source here; --native shows the C in a C method.");
    rbl_page_end_heading(&it->page, "           total     self  called from");
    for (size_t i = 0; i < it->costs.len && i < MAX_CALLERS; i++) {
        put_cost(it, &it->costs.items[i]);
        rbl_out_puts(it->page.out, it->costs.items[i].key ? "  " : "  no known caller");
        if (it->costs.items[i].key) rbl_page_frame(&it->page, it->costs.items[i].key);
        rbl_out_char(it->page.out, '\n');
    }
}

static int32_t first_line(const annotation *it, rbl_hot_list list) {
    int32_t first = INT32_MAX;
    for (size_t i = 0; i < list.len; i++) {
        const rbl_function *function = rbl_function_at(&it->profile->tables, list.items[i].function);
        if (function->file == it->file && function->line < first && is_named(it, list.items[i].function))
            first = function->line;
    }
    return first;
}

static void put_file(annotation *it, rbl_hot_list list) {
    rbl_mode mode = it->profile->mode;
    int32_t first = first_line(it, list);
    rbl_page_style(&it->page, RBL_STYLE_HEADING);
    rbl_page_name(&it->page, it->name);
    if (it->file) rbl_out_puts(it->page.out, "  ");
    rbl_page_name(&it->page, it->file);
    if (it->file && first > 0) rbl_out_printf(it->page.out, ":%d", (int)first);
    rbl_page_style(&it->page, RBL_STYLE_PLAIN);
    rbl_out_printf(it->page.out, "\n%s in all, %s of the profile; %s in its own code.",
                   rbl_word_weight(mode, it->sum.total).text, rbl_word_percent(it->sum.total, it->whole).text,
                   rbl_word_weight(mode, it->sum.self).text);
    if (it->file) put_source(it, first);
    if (!it->file) put_callers(it);
}

static bool put_files(annotation *it, rbl_hot_list list) {
    const rbl_profile *profile = it->profile;
    rbl_places places = {0};
    rbl_map seen = {0};
    it->weights = calloc((size_t)profile->tables.stacks.last + 1, sizeof *it->weights);
    bool done = it->weights && RBL_VEC_EXTEND(&it->nearest, (size_t)profile->tables.stacks.last + 1) &&
                rbl_places_find(&places, &profile->tables);
    for (size_t i = 0; done && i < profile->samples.len; i++)
        it->weights[profile->samples.items[i].stack] += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    for (size_t i = 0; done && i < list.len; i++) {
        it->file = rbl_function_at(&profile->tables, list.items[i].function)->file;
        if (!is_named(it, list.items[i].function) || rbl_map_get(&seen, it->file)) continue;
        if (seen.len > 0) rbl_out_char(it->page.out, '\n');
        done = rbl_map_put(&seen, it->file, 1) && sum_costs(it, &places);
        if (done) put_file(it, list);
    }
    free(it->weights);
    rbl_map_free(&seen);
    rbl_places_free(&places);
    return done;
}

rbl_status rbl_annotate(rbl_profile *profile, const char *wanted, const rbl_source_map *map, bool colour, rbl_out *out,
                        rbl_error *error) {
    rbl_hot *hot = rbl_hot_new(profile, false);
    if (!hot) return rbl_fail_memory(error);
    rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    annotation it = {.profile = profile, .page = rbl_page_of(profile, out, colour), .map = map, .whole = list.weight};
    rbl_status status = choose_name(&it, list, wanted, error);
    if (status == RBL_OK && !put_files(&it, list)) status = rbl_fail_memory(error);
    rbl_hot_free(hot);
    rbl_map_free(&it.index);
    RBL_VEC_FREE(&it.nearest);
    RBL_VEC_FREE(&it.costs);
    return status;
}
