/* The Callgrind format, for KCachegrind and callgrind_annotate.
 *
 * Both take a function's inclusive cost to be the sum of the calls into it. So a call carries only the weight for which
 * it is its callee's outermost call, and every stack begins at one synthetic caller. */
#include "base/stable_sort.h"
#include "base/text.h"
#include "base/version.h"
#include "export/callgraph.h"
#include "export/calltree.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/units.h"

static const char *const EVENTS[RBL_ALL_MODES] = {
    [RBL_MODE_WALL] = "wall_ns",      [RBL_MODE_CPU] = "cpu_ns",         [RBL_MODE_ALLOC] = "objects",
    [RBL_MODE_RETAINED] = "retained", [RBL_MODE_SYSCALL] = "syscall_ns", [RBL_MODE_SAMPLES] = "samples",
};

/* The cost of one line of a function or, if `callee` is set, of one call from that line. */
typedef struct {
    rbl_function_id function, callee;
    int32_t line;
    int64_t weight;
} cost_entry;

typedef struct {
    uint32_t file, name; /* in `names` */
    int32_t line;
    bool ambiguous; /* another function has the same file and name */
} symbol;

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    rbl_callgraph graph;
    rbl_names names;
    RBL_VEC(symbol) symbols; /* by function id; 0 is the synthetic root */
    RBL_VEC(cost_entry) entries;
    RBL_VEC(bool) known_files, known_names; /* already written in full */
} callgrind;

static const char *replace_space(char letter) {
    return letter == ' ' ? "\\x20" : NULL;
}

/* Readers skip the spaces before a name. */
static void put_name(rbl_names *names, rbl_text name) {
    size_t spaces = name.len > 0 && name.bytes[0] == ' ';
    rbl_out_printable(names->out, (rbl_text){name.bytes, spaces}, replace_space);
    rbl_out_printable(names->out, (rbl_text){name.bytes + spaces, name.len - spaces}, NULL);
}

static uint32_t add_name(rbl_names *names, rbl_text name) {
    put_name(names, name);
    return rbl_names_take(names);
}

/* Readers identify a function by file and name alone, so duplicates get their first line added to the name. */
static bool name_symbols(callgrind *w) {
    const rbl_tables *tables = &w->profile->tables;
    if (!RBL_VEC_EXTEND(&w->symbols, w->graph.functions.len)) return false;
    symbol *symbols = w->symbols.items;
    symbols[0].file = add_name(&w->names, rbl_text_of("???"));
    symbols[0].name = add_name(&w->names, rbl_text_of("(root)"));

    rbl_map seen = {0};
    bool done = true;
    for (rbl_function_id id = 1; done && id < w->symbols.len; id++) {
        if (w->graph.functions.items[id].total == 0) continue;
        const rbl_function *function = rbl_function_at(tables, id);
        symbol *own = &symbols[id];
        /* callgrind_annotate prints each file that it is given, and fails on one that has only line 0. */
        rbl_text file = rbl_string_at(tables, function->file);
        bool source = file.len > 0 && !rbl_text_ends(file, ".so") && !rbl_text_ends(file, ".bundle");
        own->file = source ? add_name(&w->names, file) : symbols[0].file;
        own->name = add_name(&w->names, rbl_function_name(tables, id));
        own->line = (int32_t)rbl_max(function->line, source);
        uint32_t twin = rbl_map_get(&seen, rbl_pair(own->file, own->name));
        if (twin) own->ambiguous = symbols[twin].ambiguous = true;
        done = rbl_map_put(&seen, rbl_pair(own->file, own->name), id);
    }
    rbl_map_free(&seen);

    for (rbl_function_id id = 1; id < w->symbols.len; id++) {
        if (!symbols[id].ambiguous) continue;
        put_name(&w->names, rbl_function_name(tables, id));
        rbl_out_printf(w->names.out, " (line %d)", (int)rbl_function_at(tables, id)->line);
        symbols[id].name = rbl_names_take(&w->names);
    }
    size_t count = (size_t)rbl_strings_last(&w->names.strings) + 1;
    return done && RBL_VEC_EXTEND(&w->known_files, count) && RBL_VEC_EXTEND(&w->known_names, count);
}

static int compare_entries(const void *left, const void *right) {
    const cost_entry *a = left;
    const cost_entry *b = right;
    if (a->function != b->function) return rbl_compare_signed(a->function, b->function);
    return a->line != b->line ? rbl_compare_signed(a->line, b->line) : rbl_compare_signed(a->callee, b->callee);
}

/* A line that only calls is listed too, or callgrind_annotate would not show it in the source. */
static bool list_entries(callgrind *w) {
    if (!RBL_VEC_RESERVE(&w->entries, w->graph.frames.len + w->graph.edges.len)) return false;
    cost_entry *entries = w->entries.items;
    entries[w->entries.len++] = (cost_entry){0};
    for (rbl_frame_id id = 1; id < w->graph.frames.len; id++) {
        const rbl_frame *frame = rbl_frame_at(&w->profile->tables, id);
        const rbl_cost *cost = &w->graph.frames.items[id];
        if (cost->total > 0) entries[w->entries.len++] = (cost_entry){frame->function, 0, frame->line, cost->self};
    }
    for (size_t i = 0; i < w->graph.edges.len; i++) {
        const rbl_edge *edge = &w->graph.edges.items[i];
        entries[w->entries.len++] = (cost_entry){edge->call.caller, edge->call.callee, edge->call.line, edge->entering};
    }
    rbl_stable_sort(entries, w->entries.len, sizeof *entries, compare_entries);
    return true;
}

/* Refers to a name by its number: a reader would take a bare name that starts with a parenthesis for a number. */
static void put_reference(callgrind *w, const char *field, uint32_t id, bool *known) {
    rbl_out_printf(w->out, "%s=(%u)", field, (unsigned)id);
    if (!known[id]) {
        rbl_out_char(w->out, ' ');
        rbl_names_put(&w->names, id, w->out);
    }
    known[id] = true;
    rbl_out_char(w->out, '\n');
}

static void put_entry(callgrind *w, const cost_entry *cost, bool first_of_function) {
    const symbol *own = &w->symbols.items[cost->function];
    if (first_of_function) {
        rbl_out_char(w->out, '\n');
        put_reference(w, "fl", own->file, w->known_files.items);
        put_reference(w, "fn", own->name, w->known_names.items);
    }
    if (cost->callee) {
        const symbol *callee = &w->symbols.items[cost->callee];
        if (callee->file != own->file) put_reference(w, "cfi", callee->file, w->known_files.items);
        put_reference(w, "cfn", callee->name, w->known_names.items);
        /* Sampling does not count calls, but readers ignore a call that was made 0 times. */
        rbl_out_printf(w->out, "calls=1 %d\n", (int)callee->line);
    }
    rbl_out_printf(w->out, "%d %lld\n", (int)(cost->line > 0 ? cost->line : own->line), (long long)cost->weight);
}

static void put_header(const callgrind *w) {
    rbl_mode mode = w->profile->mode;
    rbl_out_puts(w->out, "# callgrind format\nversion: 1\ncreator: rblens " RBL_VERSION "\ncmd: ");
    rbl_out_printable(w->out, rbl_profile_title(w->profile), NULL);
    rbl_out_printf(w->out, "\npositions: line\nevent: %s : %s (%s)\n", EVENTS[mode], rbl_weight_name(mode),
                   rbl_mode_counts_objects(mode) ? rbl_mode_unit(mode) : "ns");
    rbl_out_printf(w->out, "events: %s\nsummary: %lld\n", EVENTS[mode], (long long)w->graph.total);
}

bool rbl_export_callgrind(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    callgrind w = {.profile = profile, .out = out};
    bool done = rbl_names_init(&w.names) &&
                rbl_callgraph_build(&w.graph, profile, (rbl_callgraph_options){.lines = true}) && name_symbols(&w) &&
                list_entries(&w);
    if (done) put_header(&w);
    for (size_t i = 0; done && i < w.entries.len; i++) {
        put_entry(&w, &w.entries.items[i], i == 0 || w.entries.items[i - 1].function != w.entries.items[i].function);
    }
    rbl_callgraph_free(&w.graph);
    RBL_VEC_FREE(&w.symbols);
    RBL_VEC_FREE(&w.entries);
    RBL_VEC_FREE(&w.known_files);
    RBL_VEC_FREE(&w.known_names);
    return rbl_names_free(&w.names) && done;
}
