/* speedscope's own format: shared frames, and one profile for each thread, its samples laid end to end.
 *
 * A "sampled" profile repeats every stack in full, and an "evented" one lists the frames that open and close. Each
 * thread gets the smaller of the two, so a deep stack that changes little stays cheap. */
#include "base/cancellation.h"
#include "base/version.h"
#include "export/call_timeline.h"
#include "export/display_names.h"
#include "export/exporters.h"

/* An event takes about this many times the bytes of one frame in a sampled stack. */
enum { EVENT_COST = 12 };

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    rbl_timeline timeline;
    rbl_ids frames; /* by function id: its place among the shared frames, from 1 */
    rbl_ids path;
    rbl_buf title;
} speedscope_writer;

typedef struct {
    const rbl_step *items;
    size_t len;
} steps;

static void put_frames(speedscope_writer *w) {
    const rbl_tables *tables = &w->profile->tables;
    uint32_t count = 0;
    for (size_t i = 1; i < w->timeline.tree.nodes.len; i++) {
        rbl_function_id id = w->timeline.tree.nodes.items[i].key;
        if (w->frames.items[id]) continue;
        const rbl_function *function = rbl_function_at(tables, id);
        rbl_out_puts(w->out, count ? ",\n{\"name\":" : "\n{\"name\":");
        rbl_out_json(w->out, rbl_function_name(tables, id));
        if (function->file) {
            rbl_out_puts(w->out, ",\"file\":");
            rbl_out_json(w->out, rbl_string_at(tables, function->file));
            rbl_out_printf(w->out, ",\"line\":%d", (int)function->line);
        }
        rbl_out_char(w->out, '}');
        w->frames.items[id] = ++count;
    }
}

static void put_sampled(speedscope_writer *w, steps thread) {
    rbl_out_puts(w->out, "\"type\":\"sampled\",\"samples\":[");
    for (size_t i = 0; i < thread.len && !rbl_cancelled(); i++) {
        rbl_calltree_path(&w->timeline.tree, thread.items[i].node, w->path.items);
        rbl_out_puts(w->out, i ? ",[" : "[");
        for (uint32_t depth = 0; depth < w->timeline.tree.nodes.items[thread.items[i].node].depth; depth++) {
            if (depth) rbl_out_char(w->out, ',');
            rbl_out_int(w->out, w->frames.items[w->path.items[depth]] - 1);
        }
        rbl_out_char(w->out, ']');
    }
    rbl_out_puts(w->out, "],\"weights\":[");
    for (size_t i = 0; i < thread.len; i++) {
        if (i) rbl_out_char(w->out, ',');
        rbl_out_int(w->out, thread.items[i].weight);
    }
}

static uint32_t common_ancestor(const rbl_node *nodes, uint32_t a, uint32_t b) {
    while (a != b) {
        if (a > b) {
            a = nodes[a].parent;
        } else {
            b = nodes[b].parent;
        }
    }
    return a;
}

static void put_event(speedscope_writer *w, char type, rbl_function_id function, int64_t at, bool first) {
    rbl_out_printf(w->out, "%s{\"type\":\"%c\",\"frame\":%u,\"at\":%lld}", first ? "" : ",", type,
                   (unsigned)w->frames.items[function] - 1, (long long)at);
}

static void put_evented(speedscope_writer *w, steps thread) {
    const rbl_node *nodes = w->timeline.tree.nodes.items;
    uint32_t open = 0;
    int64_t at = 0;
    rbl_out_puts(w->out, "\"type\":\"evented\",\"events\":[");
    for (size_t i = 0; i <= thread.len && !rbl_cancelled(); i++) {
        rbl_step step = i < thread.len ? thread.items[i] : (rbl_step){0};
        uint32_t shared = common_ancestor(nodes, open, step.node);
        for (; open != shared; open = nodes[open].parent) put_event(w, 'C', nodes[open].key, at, false);
        size_t count = 0;
        for (uint32_t node = step.node; node != shared; node = nodes[node].parent) w->path.items[count++] = node;
        while (count > 0) {
            open = w->path.items[--count];
            put_event(w, 'O', nodes[open].key, at, i == 0 && nodes[open].depth == 1);
        }
        at += step.weight;
    }
}

static bool events_are_smaller(const rbl_node *nodes, steps thread) {
    uint64_t frames = 0;
    uint64_t openings = 0;
    for (size_t i = 0; i < thread.len; i++) {
        uint32_t node = thread.items[i].node;
        frames += nodes[node].depth;
        openings += nodes[node].depth - nodes[common_ancestor(nodes, i ? thread.items[i - 1].node : 0, node)].depth;
    }
    return 2 * openings * EVENT_COST < frames;
}

static void put_profile(speedscope_writer *w, rbl_text name, steps thread) {
    int64_t total = 0;
    for (size_t i = 0; i < thread.len; i++) total += thread.items[i].weight;
    rbl_out_puts(w->out, "\n{\"name\":");
    rbl_out_json(w->out, name);
    rbl_out_printf(w->out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%lld,",
                   rbl_mode_counts_objects(w->profile->mode) ? "none" : "nanoseconds", (long long)total);
    (events_are_smaller(w->timeline.tree.nodes.items, thread) ? put_evented : put_sampled)(w, thread);
    rbl_out_puts(w->out, "]}");
}

static void put_profiles(speedscope_writer *w) {
    const rbl_profile *profile = w->profile;
    bool with_pid = rbl_has_several_pids(profile);
    size_t next = 0;
    for (uint32_t index = 0; index < profile->threads.len; index++) {
        steps thread = {0};
        for (; next < w->timeline.steps.len && w->timeline.steps.items[next].thread == index; next++) {
            if (thread.len++ == 0) thread.items = &w->timeline.steps.items[next];
        }
        if (index) rbl_out_char(w->out, ',');
        put_profile(w, rbl_thread_title(profile, index, with_pid, &w->title), thread);
    }
    /* speedscope needs a profile to show. */
    if (profile->threads.len == 0) put_profile(w, rbl_profile_title(profile), (steps){0});
}

bool rbl_export_speedscope(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    speedscope_writer w = {.profile = profile, .out = out};
    bool done = rbl_timeline_build(&w.timeline, profile, false) && RBL_VEC_EXTEND(&w.path, w.timeline.tree.nodes.len) &&
                RBL_VEC_EXTEND(&w.frames, (size_t)profile->tables.functions.last + 1);
    if (done) {
        rbl_out_puts(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                          "\"exporter\":\"rblens " RBL_VERSION "\",\"name\":");
        rbl_out_json(out, rbl_profile_title(profile));
        rbl_out_printf(out, ",\"activeProfileIndex\":%u,\"shared\":{\"frames\":[",
                       (unsigned)(profile->threads.len ? rbl_profile_focus(profile) : 0));
        put_frames(&w);
        rbl_out_puts(out, "]},\"profiles\":[");
        put_profiles(&w);
        rbl_out_puts(out, "]}\n");
    }
    done = done && !w.title.failed;
    rbl_timeline_free(&w.timeline);
    RBL_VEC_FREE(&w.frames);
    RBL_VEC_FREE(&w.path);
    rbl_buf_free(&w.title);
    return done;
}
