/* V8's CPU profile, for Chrome's DevTools and VS Code. The format has one thread, so several are laid end to end,
 * each under a frame that names it.
 *
 * Readers weigh a node either by its samples' times or by its hit count. A hit is one microsecond, so both agree. */
#include "base/cancellation.h"
#include "base/text.h"
#include "export/call_timeline.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/units.h"

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    rbl_timeline timeline;
    RBL_VEC(int64_t) hits; /* by node */
    bool with_pid;
    rbl_buf title, name;
} cpuprofile;

/* Turns the steps' weights into whole units, and returns their sum. */
static int64_t count_hits(cpuprofile *w) {
    rbl_rounder rounder = rbl_rounder_for(w->profile->mode);
    int64_t total = 0;
    for (size_t i = 0; i < w->timeline.steps.len; i++) {
        rbl_step *step = &w->timeline.steps.items[i];
        step->weight = rbl_rounder_next(&rounder, step->weight);
        w->hits.items[step->node] += step->weight;
        total += step->weight;
    }
    return total;
}

static rbl_text node_name(cpuprofile *w, const rbl_node *node) {
    if (node->depth == 0) return rbl_text_of("(root)");
    if (!node->branch) return rbl_function_name(&w->profile->tables, node->key);
    rbl_text title = rbl_thread_title(w->profile, node->key, w->with_pid, &w->title);
    w->name.len = 0;
    rbl_buf_puts(&w->name, "(thread ");
    rbl_buf_put(&w->name, title.bytes, title.len);
    rbl_buf_puts(&w->name, ")");
    return rbl_buf_text(&w->name);
}

/* Ids count from 1, and lines from 0. */
static void put_node(cpuprofile *w, uint32_t index) {
    const rbl_node *nodes = w->timeline.tree.nodes.items;
    const rbl_node *node = &nodes[index];
    rbl_function function = {0};
    if (!node->branch) function = *rbl_function_at(&w->profile->tables, node->key);
    rbl_out_printf(w->out, "%s\n{\"id\":%u,\"callFrame\":{\"functionName\":", index ? "," : "", (unsigned)index + 1);
    rbl_out_json(w->out, node_name(w, node));
    rbl_out_printf(w->out, ",\"scriptId\":\"%u\",\"url\":", (unsigned)function.file);
    rbl_out_json(w->out, rbl_string_at(&w->profile->tables, function.file));
    rbl_out_printf(w->out, ",\"lineNumber\":%d,\"columnNumber\":%d},\"hitCount\":%lld,\"children\":[",
                   (int)rbl_max(function.line, 0) - 1, function.line > 0 ? 0 : -1, (long long)w->hits.items[index]);
    for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling) {
        if (child != node->first_child) rbl_out_char(w->out, ',');
        rbl_out_int(w->out, (int64_t)child + 1);
    }
    rbl_out_puts(w->out, "]}");
}

/* A sample lasts until the next one, so a last sample at the root ends the profile. */
static void put_samples(const cpuprofile *w) {
    const rbl_step *steps = w->timeline.steps.items;
    rbl_out_puts(w->out, "\"samples\":[");
    for (size_t i = 0; i < w->timeline.steps.len; i++) {
        if (steps[i].weight == 0) continue;
        rbl_out_int(w->out, (int64_t)steps[i].node + 1);
        rbl_out_char(w->out, ',');
    }
    rbl_out_puts(w->out, "1],\n\"timeDeltas\":[0");
    for (size_t i = 0; i < w->timeline.steps.len; i++) {
        if (steps[i].weight == 0) continue;
        rbl_out_char(w->out, ',');
        rbl_out_int(w->out, steps[i].weight);
    }
    rbl_out_char(w->out, ']');
}

bool rbl_export_cpuprofile(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    cpuprofile w = {.profile = profile, .out = out, .with_pid = rbl_has_several_pids(profile)};
    bool done = rbl_timeline_build(&w.timeline, profile, profile->threads.len > 1) &&
                RBL_VEC_EXTEND(&w.hits, w.timeline.tree.nodes.len);
    if (done) {
        rbl_out_printf(out, "{\"startTime\":0,\"endTime\":%lld,\"nodes\":[", (long long)count_hits(&w));
        for (uint32_t i = 0; i < w.timeline.tree.nodes.len && !rbl_cancelled(); i++) put_node(&w, i);
        rbl_out_puts(out, "],\n");
        put_samples(&w);
        rbl_out_puts(out, "}\n");
    }
    done = done && !w.title.failed && !w.name.failed;
    rbl_timeline_free(&w.timeline);
    RBL_VEC_FREE(&w.hits);
    rbl_buf_free(&w.title);
    rbl_buf_free(&w.name);
    return done;
}
