#include "report/method_tables.h"

#include "analysis/hot_path.h"
#include "base/stable_sort.h"
#include "base/text.h"

/* The hot path ends where its weight falls below 1/PATH_PARTS of the total. */
enum { PATH_PARTS = 10, MAX_PATH_ROWS = 10 };

/* A row names a C method that has at least 1/CALLEE_PARTS of the row's own weight. */
enum { CALLEE_PARTS = 3 };

static bool lists_frames(const rbl_profile *profile) {
    return (profile->mode != RBL_MODE_WALL && profile->mode != RBL_MODE_CPU) ||
           rbl_profile_attribute(profile, "native").len || profile->callee_weights.len;
}

bool rbl_method_tables_open(rbl_method_tables *tables, rbl_analysis *analysis) {
    const rbl_profile *profile = tables->page->profile;
    tables->methods = &analysis->methods;
    tables->app_frames = &analysis->breakdown.app_frames;
    tables->search = (rbl_spot_search){.methods = tables->methods, .app_frames = tables->app_frames};
    return (!lists_frames(profile) || (tables->hot = rbl_hot_new(profile, false))) &&
           rbl_analysis_need(analysis, RBL_NEED_METHODS | RBL_NEED_BREAKDOWN) && rbl_spot_search_reset(&tables->search);
}

void rbl_method_tables_free(rbl_method_tables *tables) {
    rbl_hot_free(tables->hot);
    rbl_spot_search_free(&tables->search);
}

void rbl_method_tables_add(rbl_method_tables *tables, uint32_t thread, unsigned states) {
    const rbl_profile *profile = tables->page->profile;
    if (tables->hot) rbl_hot_add(tables->hot, thread, states);
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, thread)) {
        int64_t weight = states >> sample->state & 1 ? rbl_sample_weight(sample, rbl_weight_mode(profile)) : 0;
        tables->search.weights.items[sample->stack] += weight;
        tables->weight += weight;
    }
}

void rbl_method_tables_add_scope(rbl_method_tables *tables, const rbl_time_breakdown *breakdown,
                                 const rbl_scope *scope) {
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_cursor(breakdown->profile, scope)) {
        if (rbl_scope_category(breakdown, scope, sample) == RBL_TIME_CATEGORY_SPARE) continue;
        tables->search.weights.items[sample->stack] += rbl_sample_weight(sample, rbl_weight_mode(breakdown->profile));
        tables->weight += rbl_sample_weight(sample, rbl_weight_mode(breakdown->profile));
    }
}

static void put_weight(const rbl_page *page, int64_t weight, int64_t whole) {
    rbl_out_printf(page->out, "  %6s %*s ", rbl_format_percent(weight, whole).text,
                   rbl_weight_width(rbl_weight_mode(page->profile), whole),
                   rbl_format_weight(rbl_weight_mode(page->profile), weight).text);
}

/* A step's priority for display: the weight that leaves the path after it. The two ends always stay, and steps next to
 * a call between the app and a library rank high. */
static int64_t worth_of(const rbl_method_tables *tables, const rbl_hot_path *path, size_t at) {
    if (at == 0 || at + 1 == path->len) return INT64_MAX;
    bool in_app[3];
    for (size_t i = 0; i < RBL_COUNT(in_app); i++)
        in_app[i] = tables->app_frames->origins.items[path->items[at + i - 1].method].kind == RBL_CODE_ORIGIN_APP;
    int64_t leaves = path->items[at].weight - path->items[at + 1].weight;
    return in_app[0] != in_app[1] || in_app[1] != in_app[2] ? rbl_max(leaves, tables->weight / 2) : leaves;
}

/* Fills `rows` with the positions of the steps of highest priority, in rising order, and returns their number. */
static size_t choose_rows(const rbl_method_tables *tables, const rbl_hot_path *path, size_t rows[MAX_PATH_ROWS + 1]) {
    size_t count = 0;
    for (size_t at = 0; at < path->len; at++) {
        rows[count++] = at;
        if (count <= MAX_PATH_ROWS) continue;
        size_t least = 0;
        for (size_t i = 1; i < count; i++)
            least = worth_of(tables, path, rows[i]) < worth_of(tables, path, rows[least]) ? i : least;
        memmove(rows + least, rows + least + 1, (--count - least) * sizeof *rows);
    }
    return count;
}

/* Every request passes through the server and the middleware, so a server's path begins at the app's own method. */
static void skip_to_app(const rbl_method_tables *tables, rbl_hot_path *path) {
    size_t first = 0;
    for (; first < path->len; first++) {
        rbl_function_id method = path->items[first].method;
        if (tables->app_frames->origins.items[method].kind == RBL_CODE_ORIGIN_APP &&
            !rbl_text_ends(rbl_name_of(tables->methods->tables, method), "#call")) {
            break;
        }
    }
    if (first == 0 || first == path->len) return;
    memmove(path->items, path->items + first, (path->len -= first) * sizeof *path->items);
}

bool rbl_page_hot_path(rbl_method_tables *tables, const rbl_thread *thread, const char *whose) {
    const rbl_page *page = tables->page;
    rbl_hot_path path = {0};
    size_t rows[MAX_PATH_ROWS + 1];
    bool done = rbl_hot_path_of(tables->methods, &tables->search.weights, tables->weight / PATH_PARTS, &path);
    if (done && !thread) skip_to_app(tables, &path);
    size_t count = done && path.len > 1 ? choose_rows(tables, &path, rows) : 0;
    if (count) {
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, "Hot path in ");
        if (thread) rbl_page_thread(page, thread);
        if (!thread) rbl_out_puts(page->out, whose);
        rbl_page_end_heading(page, "           total  method; each calls the next, or does so through others (...)");
    }
    for (size_t i = 0; i < count; i++) {
        put_weight(page, path.items[rows[i]].weight, tables->weight);
        rbl_out_puts(page->out, i && rows[i] - rows[i - 1] > 1 ? " ... " : " ");
        rbl_page_function(page, path.items[rows[i]].method);
        rbl_out_char(page->out, '\n');
    }
    RBL_VEC_FREE(&path);
    return done;
}

static void put_frames(const rbl_page *page, rbl_hot_list list, size_t limit) {
    rbl_page_end_heading(page, "            self            total  method");
    for (size_t i = 0; i < list.len && i < limit; i++) {
        put_weight(page, list.items[i].self, list.weight);
        put_weight(page, list.items[i].total, list.weight);
        rbl_out_char(page->out, ' ');
        rbl_page_function(page, list.items[i].function);
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, list.len, limit, "raise --limit");
}

typedef struct {
    rbl_function_id method; /* or the leaf of stacks without Ruby code */
    int64_t own, total;
    rbl_keyed_weight line, callee; /* the heaviest of each */
} method_row;

typedef RBL_VEC(method_row) method_rows;

static int compare_rows(const void *left, const void *right) {
    const method_row *a = left;
    const method_row *b = right;
    if (a->own != b->own) return rbl_compare_signed(b->own, a->own);
    return a->total != b->total ? rbl_compare_signed(b->total, a->total) : rbl_compare_signed(a->method, b->method);
}

/* Each key is a method and one of its lines or callees. */
static bool keep_heaviest(rbl_weight_map *map, method_rows *rows, bool lines) {
    for (const rbl_keyed_weight *sum = map->sums.items; sum && sum < map->sums.items + map->sums.len; sum++) {
        rbl_keyed_weight *best = lines ? &rows->items[sum->key >> 32].line : &rows->items[sum->key >> 32].callee;
        if (sum->weight > best->weight) *best = (rbl_keyed_weight){(uint32_t)sum->key, sum->weight};
    }
    rbl_weight_map_take_max(map);
    return !map->failed;
}

static bool find_rows(const rbl_method_tables *tables, method_rows *rows) {
    const rbl_ruby_methods *methods = tables->methods;
    rbl_method_weights sums = {0};
    rbl_weight_map lines = {0};
    rbl_weight_map callees = {0};
    bool done = rbl_weigh_methods(methods, &tables->search.weights, &sums) && RBL_VEC_EXTEND(rows, sums.len);
    for (rbl_function_id id = 1; done && id < sums.len; id++)
        rows->items[id] = (method_row){.method = id, .own = sums.items[id].own, .total = sums.items[id].total};
    for (rbl_stack_id id = 1; done && id < methods->stacks.len; id++) {
        const rbl_ruby_stack *stack = &methods->stacks.items[id];
        int64_t weight = tables->search.weights.items[id];
        if (weight && !stack->owner) {
            method_row *row = &rows->items[rbl_stack_function(methods->tables, id)];
            row->total = row->own += weight;
        } else if (weight) {
            rbl_weight_map_add(&lines, rbl_line_key(methods, rbl_stack_at(methods->tables, stack->owner)->frame),
                               weight);
            if (stack->callee)
                rbl_weight_map_add(&callees, rbl_pair(rbl_method_at(methods, stack->owner), stack->callee), weight);
        }
    }
    done &= keep_heaviest(&lines, rows, true);
    done &= keep_heaviest(&callees, rows, false);
    if (done) rbl_stable_sort(rows->items, rows->len, sizeof *rows->items, compare_rows);
    while (rows->len > 0 && (!done || rows->items[rows->len - 1].total == 0)) rows->len--;
    RBL_VEC_FREE(&sums);
    return done;
}

static bool put_ruby_methods(const rbl_method_tables *tables, size_t limit) {
    const rbl_page *page = tables->page;
    method_rows rows = {0};
    bool done = find_rows(tables, &rows);
    rbl_page_end_heading(
        page, "             own            total  method and its hottest line; own has its blocks, C calls and GC");
    for (const method_row *row = rows.items; row && row < rows.items + rows.len && row < rows.items + limit; row++) {
        put_weight(page, row->own, tables->weight);
        put_weight(page, row->total, tables->weight);
        rbl_out_char(page->out, ' ');
        rbl_page_line(page, row->method, (int32_t)row->line.key);
        if (row->callee.weight && row->callee.weight >= row->own / CALLEE_PARTS) {
            rbl_out_printf(page->out, "  %s in ", rbl_format_percent(row->callee.weight, row->own).text);
            rbl_page_name(page, rbl_function_at(&page->profile->tables, (rbl_function_id)row->callee.key)->name);
        }
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, rows.len, limit, "raise --limit");
    RBL_VEC_FREE(&rows);
    return done;
}

bool rbl_page_methods(rbl_method_tables *tables, size_t limit) {
    const rbl_page *page = tables->page;
    rbl_mode mode = rbl_weight_mode(page->profile);
    rbl_out_printf(page->out, ": %s %s", rbl_format_weight(mode, tables->weight).text,
                   mode == RBL_MODE_BYTES          ? "of objects"
                   : rbl_mode_counts_objects(mode) ? rbl_mode_unit(mode)
                   : mode == RBL_MODE_CPU          ? "of CPU time"
                   : mode == RBL_MODE_SYSCALL      ? "in system calls"
                                                   : "of wall time");
    if (tables->hot) put_frames(page, rbl_hot_take(tables->hot), limit);
    bool done = tables->hot || put_ruby_methods(tables, limit);
    tables->weight = 0;
    return done && rbl_spot_search_reset(&tables->search);
}
