/* A call graph in Graphviz's DOT language: the heaviest functions, and the heaviest calls between them. */
#include "base/stable_sort.h"
#include "export/callgraph.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/frame_category.h"
#include "export/units.h"

/* Past these, dot takes minutes and its picture cannot be read. */
enum { MAX_BY_SELF = 40, MAX_FUNCTIONS = 80, MAX_CALLS = 200, MAX_NAME = 100 };

typedef struct {
    int64_t weight;
    uint32_t id;
} ranked;

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    rbl_callgraph graph;
    RBL_VEC(bool) kept; /* by function id */
    RBL_VEC(ranked) ranking;
    size_t functions, kept_functions;
} graphviz;

static const char *replace_in_label(char letter) {
    return letter == '"' ? "\\\"" : letter == '\\' ? "\\\\" : letter == '&' ? "&amp;" : NULL;
}

static int heaviest_first(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    if (a->weight != b->weight) return a->weight > b->weight ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void keep(graphviz *w, rbl_function_id function) {
    w->kept_functions += !w->kept.items[function];
    w->kept.items[function] = true;
}

static void keep_heaviest(graphviz *w, bool by_self, size_t limit) {
    ranked *ranking = w->ranking.items;
    size_t count = w->graph.functions.len;
    for (uint32_t id = 0; id < count; id++) {
        ranking[id] = (ranked){by_self ? w->graph.functions.items[id].self : w->graph.functions.items[id].total, id};
    }
    rbl_stable_sort(ranking, count, sizeof *ranking, heaviest_first);
    for (size_t i = 0; i < count && ranking[i].weight > 0 && w->kept_functions < limit; i++) keep(w, ranking[i].id);
}

/* Ranking by total alone would keep a deep chain of callers and drop the functions with self weight. */
static bool choose_functions(graphviz *w) {
    size_t count = w->graph.functions.len;
    if (!RBL_VEC_EXTEND(&w->kept, count) || !RBL_VEC_RESERVE(&w->ranking, count)) return false;
    for (rbl_function_id id = 1; id < count; id++) {
        if (w->graph.functions.items[id].total == 0) continue;
        rbl_category category = rbl_category_of(&w->profile->tables, id);
        bool synthetic = category == RBL_CATEGORY_GC || category == RBL_CATEGORY_UNKNOWN;
        if (synthetic && w->kept_functions < MAX_BY_SELF) keep(w, id);
        w->functions++;
    }
    keep_heaviest(w, true, MAX_BY_SELF);
    keep_heaviest(w, false, MAX_FUNCTIONS);
    return true;
}

/* The calls between the kept functions, heaviest first. */
static bool rank_calls(graphviz *w) {
    rbl_callgraph_free(&w->graph);
    if (!rbl_callgraph_build(&w->graph, w->profile, (rbl_callgraph_options){.kept = w->kept.items})) return false;
    for (uint32_t i = 0; i < w->graph.edges.len; i++) {
        const rbl_edge *edge = &w->graph.edges.items[i];
        if (edge->call.caller && !RBL_VEC_PUSH(&w->ranking, ((ranked){edge->weight, i}))) return false;
    }
    rbl_stable_sort(w->ranking.items, w->ranking.len, sizeof(ranked), heaviest_first);
    return true;
}

static void put_heading(const graphviz *w) {
    rbl_out *out = w->out;
    rbl_out_puts(out, "  graph [fontname=\"Helvetica\", labelloc=t, labeljust=l, label=\"");
    rbl_put_shortened(out, rbl_profile_title(w->profile), MAX_NAME, replace_in_label);
    rbl_out_puts(out, "\\l");
    rbl_put_amount(out, w->graph.total, w->profile->mode);
    size_t threads = w->profile->threads.len;
    if (w->profile->mode != RBL_MODE_SAMPLES) rbl_out_printf(out, " of %s", rbl_weight_name(w->profile->mode));
    rbl_out_printf(out, ", in %zu thread%s\\l", threads, threads == 1 ? "" : "s");
    if (w->kept_functions < w->functions) {
        rbl_out_printf(out, "Showing %zu of %zu functions. A dashed call passes through some that are left out.\\l",
                       w->kept_functions, w->functions);
    }
    if (w->ranking.len > MAX_CALLS) rbl_out_printf(out, "Showing %d of %zu calls.\\l", MAX_CALLS, w->ranking.len);
    rbl_out_puts(out, "\"];\n"
                      "  node [fontname=\"Helvetica\", shape=box, style=\"filled,rounded\", color=\"#00000040\"];\n"
                      "  edge [fontname=\"Helvetica\", fontsize=10, color=\"#5b6470\"];\n");
}

static void put_function(const graphviz *w, rbl_function_id id) {
    const rbl_tables *tables = &w->profile->tables;
    const rbl_function *function = rbl_function_at(tables, id);
    const rbl_cost *cost = &w->graph.functions.items[id];
    rbl_out *out = w->out;
    rbl_out_printf(out, "  f%u [label=\"", (unsigned)id);
    rbl_put_shortened(out, rbl_function_name(tables, id), MAX_NAME, replace_in_label);
    if (function->file) {
        rbl_text path = rbl_string_at(tables, function->file);
        size_t start = path.len;
        while (start > 0 && path.bytes[start - 1] != '/') start--;
        rbl_out_puts(out, "\\n");
        rbl_put_shortened(out, (rbl_text){path.bytes + start, path.len - start}, MAX_NAME, replace_in_label);
        rbl_out_printf(out, ":%d", (int)function->line);
    }
    rbl_out_puts(out, "\\nself ");
    rbl_put_cost(out, cost->self, w->graph.total, w->profile->mode);
    rbl_out_puts(out, "\\ntotal ");
    rbl_put_cost(out, cost->total, w->graph.total, w->profile->mode);
    rbl_out_printf(out, "\", fillcolor=\"%s\", fontsize=%d];\n", rbl_style_of(rbl_category_of(tables, id))->fill,
                   10 + (int)rbl_scale(30, cost->self, w->graph.total));
}

static void put_call(const graphviz *w, const rbl_edge *edge) {
    rbl_out *out = w->out;
    rbl_out_printf(out, "  f%u -> f%u [label=\" ", (unsigned)edge->call.caller, (unsigned)edge->call.callee);
    rbl_put_amount(out, edge->weight, w->profile->mode);
    int percent = (int)rbl_scale(100, edge->weight, w->graph.total);
    rbl_out_printf(out, "\", weight=%d, penwidth=", 1 + percent);
    rbl_out_decimal(out, 100 + 5 * percent, 2);
    rbl_out_puts(out, edge->call.indirect ? ", style=dashed];\n" : "];\n");
}

static void put_graph(const graphviz *w) {
    rbl_out_puts(w->out, "digraph rblens {\n");
    put_heading(w);
    for (rbl_function_id id = 1; id < w->kept.len; id++) {
        if (w->kept.items[id]) put_function(w, id);
    }
    for (size_t i = 0; i < w->ranking.len && i < MAX_CALLS; i++) {
        put_call(w, &w->graph.edges.items[w->ranking.items[i].id]);
    }
    rbl_out_puts(w->out, "}\n");
}

bool rbl_export_graphviz(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    graphviz w = {.profile = profile, .out = out};
    bool done =
        rbl_callgraph_build(&w.graph, profile, (rbl_callgraph_options){0}) && choose_functions(&w) && rank_calls(&w);
    if (done) put_graph(&w);
    rbl_callgraph_free(&w.graph);
    RBL_VEC_FREE(&w.kept);
    RBL_VEC_FREE(&w.ranking);
    return done;
}
