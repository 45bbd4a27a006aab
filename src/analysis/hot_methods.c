#include "analysis/hot_methods.h"

#include "base/stable_sort.h"

#include <string.h>

/* A stack's sums and links, together so that walking to the root touches little memory. */
typedef struct {
    int64_t self, total, calls, self_bytes, bytes;
    rbl_stack_id parent;
    rbl_frame_id frame;
    uint32_t unsummed; /* children that are reached, and not yet added to `total` */
    bool reached;
    bool first_call, first_line; /* no frame nearer the root has the same function; the same function and line */
} node;

struct rbl_hot {
    const rbl_profile *profile;
    node *nodes;
    rbl_stack_id *reached;
    size_t reached_count;
    rbl_hot_function *ranked;
    size_t ranked_count;
    uint32_t *rank_of; /* for each function, its index in `ranked` + 1 */

    rbl_hot_line *lines; /* by function, then by line */
    uint32_t *line_of_frame;
    uint32_t *first_line_of; /* for each function, and one past the last */
};

typedef struct {
    rbl_function_id function;
    int32_t line;
    rbl_frame_id frame;
} line_key;

static int compare_lines(const void *left, const void *right) {
    const line_key *a = left;
    const line_key *b = right;
    return a->function != b->function ? rbl_compare_signed(a->function, b->function)
                                      : rbl_compare_signed(a->line, b->line);
}

/* Native frames that differ only in their address share a line. */
static bool number_lines(rbl_hot *hot) {
    const rbl_tables *tables = &hot->profile->tables;
    size_t frames = tables->frames.last;
    line_key *keys = calloc(frames + 1, sizeof *keys);
    hot->lines = calloc(frames + 1, sizeof *hot->lines);
    hot->line_of_frame = calloc(frames + 1, sizeof *hot->line_of_frame);
    hot->first_line_of = calloc((size_t)tables->functions.last + 2, sizeof *hot->first_line_of);
    bool ready = keys && hot->lines && hot->line_of_frame && hot->first_line_of;
    if (ready) {
        for (rbl_frame_id id = 1; id <= frames; id++) {
            keys[id - 1] = (line_key){rbl_frame_at(tables, id)->function, rbl_frame_at(tables, id)->line, id};
        }
        rbl_stable_sort(keys, frames, sizeof *keys, compare_lines);
        for (uint32_t i = 0, count = 0; i < frames; i++) {
            if (i == 0 || compare_lines(&keys[i - 1], &keys[i]) != 0) {
                hot->lines[count++] = (rbl_hot_line){keys[i].function, keys[i].line, 0};
                hot->first_line_of[keys[i].function + 1]++;
            }
            hot->line_of_frame[keys[i].frame] = count - 1;
        }
        for (size_t i = 1; i <= tables->functions.last; i++) hot->first_line_of[i + 1] += hot->first_line_of[i];
    }
    free(keys);
    return ready;
}

/* How often each function, and each line, is on the path from the root. */
typedef struct {
    uint32_t *calls, *lines;
} path;

static void enter(rbl_hot *hot, const path *open, node *at) {
    at->first_call = open->calls[rbl_frame_at(&hot->profile->tables, at->frame)->function]++ == 0;
    at->first_line = hot->lines && open->lines[hot->line_of_frame[at->frame]]++ == 0;
}

static void leave(const rbl_hot *hot, const path *open, const node *at) {
    open->calls[rbl_frame_at(&hot->profile->tables, at->frame)->function]--;
    if (hot->lines) open->lines[hot->line_of_frame[at->frame]]--;
}

/* Walks the tree depth first, using up `child` as its list of what is left to visit. */
static bool find_recursion(rbl_hot *hot) {
    const rbl_tables *tables = &hot->profile->tables;
    struct {
        rbl_stack_id child, sibling;
    } *links = calloc((size_t)tables->stacks.last + 1, sizeof *links);
    path open = {calloc((size_t)tables->functions.last + 1, sizeof(uint32_t)),
                 calloc((size_t)tables->frames.last + 1, sizeof(uint32_t))};
    bool ready = links && open.calls && open.lines;
    for (rbl_stack_id id = tables->stacks.last; ready && id > 0; id--) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        hot->nodes[id] = (node){.parent = stack->parent, .frame = stack->frame};
        links[id].sibling = links[stack->parent].child;
        links[stack->parent].child = id;
    }
    for (rbl_stack_id at = 0; ready && (at || links[0].child);) {
        rbl_stack_id child = links[at].child;
        if (child) {
            links[at].child = links[child].sibling;
            enter(hot, &open, &hot->nodes[child]);
        } else {
            leave(hot, &open, &hot->nodes[at]);
        }
        at = child ? child : hot->nodes[at].parent;
    }
    free(links);
    free(open.calls);
    free(open.lines);
    return ready;
}

rbl_hot *rbl_hot_new(const rbl_profile *profile, bool with_lines) {
    rbl_hot *hot = calloc(1, sizeof *hot);
    if (!hot) return NULL;
    size_t stacks = (size_t)profile->tables.stacks.last + 1;
    size_t functions = (size_t)profile->tables.functions.last + 1;
    hot->profile = profile;
    hot->nodes = calloc(stacks, sizeof *hot->nodes);
    hot->reached = calloc(stacks, sizeof *hot->reached);
    hot->ranked = calloc(functions, sizeof *hot->ranked);
    hot->rank_of = calloc(functions, sizeof *hot->rank_of);
    bool allocated = hot->nodes && hot->reached && hot->ranked && hot->rank_of;
    if (allocated && (!with_lines || number_lines(hot)) && find_recursion(hot)) return hot;
    rbl_hot_free(hot);
    return NULL;
}

void rbl_hot_free(rbl_hot *hot) {
    if (!hot) return;
    free(hot->nodes);
    free(hot->reached);
    free(hot->ranked);
    free(hot->rank_of);
    free(hot->lines);
    free(hot->line_of_frame);
    free(hot->first_line_of);
    free(hot);
}

static rbl_hot_function *sums_of(rbl_hot *hot, rbl_frame_id frame) {
    rbl_function_id function = rbl_frame_at(&hot->profile->tables, frame)->function;
    if (!hot->rank_of[function]) {
        hot->ranked[hot->ranked_count++] = (rbl_hot_function){.function = function};
        hot->rank_of[function] = (uint32_t)hot->ranked_count;
    }
    return &hot->ranked[hot->rank_of[function] - 1];
}

static void add_callee_weights(rbl_hot *hot, uint32_t thread) {
    const rbl_profile *profile = hot->profile;
    for (size_t i = 0; i < profile->callee_weights.len; i++) {
        const rbl_callee_weight *weight = &profile->callee_weights.items[i];
        if (thread == RBL_EVERY_THREAD ? weight->thread >= profile->threads.len : weight->thread != thread) continue;
        if (!weight->of_line) sums_of(hot, weight->frame)->total += weight->weight;
        if (weight->of_line && hot->lines) hot->lines[hot->line_of_frame[weight->frame]].total += weight->weight;
    }
}

void rbl_hot_add(rbl_hot *hot, uint32_t thread, unsigned states) {
    add_callee_weights(hot, thread);
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(hot->profile, thread)) {
        int64_t weight = rbl_sample_weight(sample, rbl_weight_mode(hot->profile));
        int64_t calls = hot->profile->mode == RBL_MODE_SYSCALL ? sample->values[RBL_VALUE_CALLS] : 0;
        if ((weight == 0 && calls == 0) || !(states >> sample->state & 1)) continue;
        hot->nodes[sample->stack].self += weight;
        hot->nodes[sample->stack].calls += calls;
        hot->nodes[sample->stack].self_bytes += sample->values[RBL_VALUE_BYTES];
        for (rbl_stack_id id = sample->stack; id && !hot->nodes[id].reached; id = hot->nodes[id].parent) {
            hot->nodes[id].reached = true;
            hot->nodes[hot->nodes[id].parent].unsummed++;
            hot->reached[hot->reached_count++] = id;
        }
    }
}

/* Charges a stack whose children are all summed, and clears it for the next list. */
static void charge_stack(rbl_hot *hot, node *at) {
    int64_t total = at->total + at->self;
    int64_t bytes = at->bytes + at->self_bytes;
    rbl_hot_function *sums = sums_of(hot, at->frame);
    sums->self += at->self;
    sums->self_bytes += at->self_bytes;
    if (at->first_call) sums->bytes += bytes;
    hot->nodes[at->parent].bytes += bytes;
    if (at->first_call) sums->total += total;
    if (at->first_call) sums->calls += at->calls;
    if (at->first_line) hot->lines[hot->line_of_frame[at->frame]].total += total;
    hot->nodes[at->parent].total += total;
    hot->nodes[at->parent].calls += at->calls;
    hot->nodes[at->parent].unsummed--;
    at->self = at->total = at->calls = at->self_bytes = at->bytes = 0;
    at->reached = false;
}

static int compare_functions(const void *left, const void *right) {
    const rbl_hot_function *a = left;
    const rbl_hot_function *b = right;
    if (a->self != b->self) return rbl_compare_signed(b->self, a->self);
    return a->total != b->total ? rbl_compare_signed(b->total, a->total) : rbl_compare_signed(a->function, b->function);
}

rbl_hot_list rbl_hot_take(rbl_hot *hot) {
    for (size_t i = 0; i < hot->reached_count; i++) {
        node *at = &hot->nodes[hot->reached[i]];
        for (; at->reached && at->unsummed == 0; at = &hot->nodes[at->parent]) charge_stack(hot, at);
    }
    rbl_hot_list list = {hot->ranked, hot->ranked_count, hot->nodes[0].total};
    for (size_t i = 0; i < list.len; i++) hot->rank_of[list.items[i].function] = 0;
    rbl_stable_sort(hot->ranked, list.len, sizeof *hot->ranked, compare_functions);
    hot->reached_count = hot->ranked_count = 0;
    hot->nodes[0].total = hot->nodes[0].calls = hot->nodes[0].bytes = 0;
    return list;
}

rbl_hot_lines rbl_hot_lines_of(const rbl_hot *hot, rbl_function_id function) {
    uint32_t first = hot->first_line_of[function];
    return (rbl_hot_lines){hot->lines + first, hot->first_line_of[function + 1] - first};
}
