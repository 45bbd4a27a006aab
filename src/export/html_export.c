/* The viewer's data, which src/viewer/model.js reads. */
#include "analysis/groups.h"
#include "analysis/gvl_blame.h"
#include "analysis/memory_timeline.h"
#include "analysis/object_totals.h"
#include "analysis/report_scope.h"
#include "base/text.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/html_attributions.h"
#include "export/units.h"
#include "report/findings.h"
#include "report/report_header.h"
#include "report/retained_report.h"

enum { MAX_READINGS = 20000 }; /* of a process */

typedef struct {
    rbl_html_page page;
    const rbl_profile *profile;
    rbl_findings findings;
    rbl_analysis analysis;
    rbl_html_attributions attributions;
    rbl_buf text;
} viewer;

/* -1 for NULL, or for a thread that a filter hid. */
static int64_t thread_index(const rbl_profile *profile, const rbl_thread *thread) {
    size_t index = ((uintptr_t)thread - (uintptr_t)profile->threads.items) / sizeof *thread;
    return thread && index < profile->threads.len ? (int64_t)index : -1;
}

static bool put_about(viewer *w, const rbl_export_options *options) {
    rbl_json *to = &w->page.to;
    const rbl_profile *profile = w->profile;
    bool done = rbl_summary_notes(profile, &w->text);
    rbl_json_text(rbl_json_top_key(to, "smallPrint"), rbl_buf_text(&w->text));
    rbl_json_text(rbl_json_top_key(to, "ruby"), rbl_profile_attribute(profile, "ruby"));
    rbl_json_word(rbl_json_top_key(to, "mode"), rbl_mode_name(profile->mode));
    rbl_json_word(rbl_json_top_key(to, "weightName"), rbl_weight_name(profile->mode));
    rbl_json_bool(rbl_json_top_key(to, "timed"), rbl_profile_has_timeline(profile));
    rbl_json_bool(rbl_json_top_key(to, "hasStates"),
                  !rbl_mode_counts_objects(profile->mode) && !rbl_profile_has_attribute(profile, "states", "unknown"));
    rbl_json_bool(rbl_json_top_key(to, "partial"), profile->partial);
    rbl_json_bool(rbl_json_top_key(to, "byEntry"), rbl_groups_by_entry(profile, "route"));
    rbl_json_bool(rbl_json_top_key(to, "allLanes"), options->all_threads);
    rbl_json_int(rbl_json_top_key(to, "focus"), w->analysis.scope.thread);
    rbl_json_int(rbl_json_top_key(to, "request"), w->analysis.scope.kind != RBL_SCOPE_REQUESTS ? 0
                                                  : w->analysis.scope.request ? (int64_t)w->analysis.scope.request
                                                                              : -1);
    rbl_json_begin(rbl_json_top_key(to, "warnings"), '[');
    for (size_t i = 0; i < profile->warnings.len; i++)
        rbl_json_string(rbl_json_separate(to), profile->warnings.items[i]);
    rbl_json_end(to, ']');
    return done;
}

static rbl_frame entry_of(const viewer *w, const rbl_finding *finding) {
    return finding->entry ? *rbl_frame_at(&w->profile->tables, finding->entry) : (rbl_frame){0};
}

static void put_findings(viewer *w) {
    static const char *const PARTS[RBL_FINDING_PARTS] = {"statement", "path", "step", "source"};
    rbl_json *to = &w->page.to;
    rbl_json_begin(rbl_json_top_key(to, "findings"), '[');
    for (const rbl_finding *finding = w->findings.items; finding < w->findings.items + w->findings.len; finding++) {
        rbl_json_begin_row(to);
        rbl_json_word(rbl_json_key(to, "kind"), finding->name);
        rbl_json_word(rbl_json_key(to, "title"), finding->title);
        for (rbl_finding_part part = 0; part < RBL_FINDING_PARTS; part++)
            rbl_json_text(rbl_json_key(to, PARTS[part]), rbl_finding_words(&w->findings, finding, part, part));
        rbl_json_int(rbl_json_key(to, "thread"), thread_index(w->profile, finding->thread));
        rbl_json_int(rbl_json_key(to, "holder"), thread_index(w->profile, finding->holder));
        rbl_json_string(rbl_json_key(to, "group"), finding->group);
        rbl_html_put_place(&w->page, "place", (rbl_frame){.function = finding->function, .line = finding->line});
        rbl_html_put_place(&w->page, "entry", entry_of(w, finding));
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static bool is_subject(const viewer *w, uint32_t thread) {
    if (w->analysis.scope.kind == RBL_SCOPE_REQUESTS || rbl_mode_counts_objects(w->profile->mode)) return true;
    return rbl_scope_has(w->profile, &w->analysis.scope, thread, 0);
}

static bool put_threads(viewer *w) {
    rbl_json *to = &w->page.to;
    const rbl_profile *profile = w->profile;
    bool with_pid = rbl_has_several_pids(profile);
    rbl_json_begin(rbl_json_top_key(to, "threads"), '[');
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        const rbl_process *process = &profile->processes.items[thread->process];
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), rbl_thread_title(profile, i, with_pid, &w->text));
        rbl_json_int(rbl_json_key(to, "tid"), thread->tid);
        rbl_json_int(rbl_json_key(to, "pid"), process->pid);
        rbl_json_int(rbl_json_key(to, "process"), process->execs_from ? process->execs_from - 1 : thread->process);
        rbl_json_int(rbl_json_key(to, "image"), thread->process);
        rbl_json_int(rbl_json_key(to, "peakBytes"), profile->filtered ? 0 : process->peak_bytes);
        rbl_json_bool(rbl_json_key(to, "fromStart"), rbl_recorded_from_start(profile, i));
        rbl_json_int(rbl_json_key(to, "ractor"), thread->ractor);
        rbl_json_int(rbl_json_key(to, "interval"), process->interval);
        rbl_json_bool(rbl_json_key(to, "idle"), rbl_thread_was_idle(thread));
        rbl_json_bool(rbl_json_key(to, "own"), rbl_thread_is_own(profile, thread));
        rbl_json_bool(rbl_json_key(to, "subject"), is_subject(w, i));
        rbl_json_int(rbl_json_key(to, "count"), (int64_t)rbl_profile_samples_of(profile, i).len);
        rbl_json_begin(rbl_json_key(to, "states"), '[');
        for (size_t state = 0; state < RBL_STATES; state++) rbl_json_int(rbl_json_separate(to), thread->states[state]);
        rbl_json_end(to, ']');
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    return !w->text.failed;
}

static void put_callee_weights(viewer *w) {
    rbl_json *to = &w->page.to;
    rbl_json_begin(rbl_json_top_key(to, "calleeWeights"), '[');
    for (size_t i = 0; i < w->profile->callee_weights.len; i++) {
        const rbl_callee_weight *weight = &w->profile->callee_weights.items[i];
        if (weight->of_line || weight->thread >= w->profile->threads.len) continue;
        rbl_function_id function = rbl_frame_at(&w->profile->tables, weight->frame)->function;
        rbl_html_begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), weight->thread);
        rbl_json_int(rbl_json_separate(to), rbl_html_function(&w->page.ids, function));
        rbl_json_int(rbl_json_separate(to), weight->weight);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
}

static void put_gvl(viewer *w) {
    rbl_json *to = &w->page.to;
    rbl_json_begin(rbl_json_top_key(to, "gvl"), '[');
    for (size_t i = 0; i < w->analysis.gvl.len; i++) {
        const rbl_gvl_row *row = &w->analysis.gvl.items[i];
        rbl_html_begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), thread_index(w->profile, row->waiter));
        rbl_json_int(rbl_json_separate(to), thread_index(w->profile, row->holder));
        rbl_json_int(rbl_json_separate(to), rbl_html_function(&w->page.ids, row->function));
        rbl_json_int(rbl_json_separate(to), row->time);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
}

static void put_reading(rbl_json *to, const rbl_memory_reading *reading) {
    static const rbl_memory_counter SHOWN[] = {RBL_MEMORY_RSS, RBL_MEMORY_HEAP_BYTES, RBL_MEMORY_HEAP_SLOTS,
                                               RBL_MEMORY_MINOR_GCS, RBL_MEMORY_MAJOR_GCS};
    rbl_html_begin_tuple(to);
    rbl_json_int(rbl_json_separate(to), reading->time);
    for (size_t i = 0; i < RBL_COUNT(SHOWN); i++)
        rbl_json_int(rbl_json_separate(to), rbl_memory_knows(reading, SHOWN[i]) ? reading->values[SHOWN[i]] : -1);
    rbl_json_end(to, ']');
}

static bool put_memory(rbl_json *to) {
    rbl_memory_timeline timeline = {0};
    bool done = rbl_memory_timeline_find(to->profile, &timeline);
    rbl_json_begin(rbl_json_top_key(to, "memory"), '[');
    for (size_t i = 0; done && i < timeline.len; i++) {
        const rbl_memory_track *track = &timeline.items[i];
        rbl_json_begin_row(to);
        rbl_json_int(rbl_json_key(to, "pid"), track->pid);
        rbl_json_begin(rbl_json_key(to, "readings"), '[');
        for (size_t point = 0, at = 0; (at = rbl_memory_track_point(track, point, MAX_READINGS)) < track->len; point++)
            put_reading(to, &track->items[at]);
        rbl_json_end(to, ']');
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_memory_timeline_free(&timeline);
    return done;
}

static void put_peak(viewer *w) {
    rbl_json *to = &w->page.to;
    const rbl_profile *profile = w->profile;
    rbl_json_word(rbl_json_top_key(to, "walkStoppedBy"), rbl_walk_end_name(rbl_total_walks(profile).end));
    rbl_json_begin(rbl_json_top_key(to, "peak"), '[');
    for (size_t i = 0; i < profile->peak_rows.len; i++) {
        const rbl_peak_row *row = &profile->peak_rows.items[i];
        rbl_frame_id site = rbl_site_frame(&profile->tables, &w->page.ids.app_frames, row->stack);
        rbl_json_begin_row(to);
        rbl_json_int(rbl_json_key(to, "thread"), row->thread);
        rbl_json_int(rbl_json_key(to, "labels"), w->page.ids.labels.items[row->labels]);
        rbl_json_int(rbl_json_key(to, "time"), row->time);
        rbl_html_put_place(&w->page, "place", site ? *rbl_frame_at(&profile->tables, site) : (rbl_frame){0});
        rbl_json_string(rbl_json_key(to, "className"), row->class_name);
        rbl_json_int(rbl_json_key(to, "objects"), row->objects);
        rbl_json_int(rbl_json_key(to, "bytes"), row->bytes);
        rbl_json_int(rbl_json_key(to, "garbage"), row->garbage);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static bool analyse(viewer *w) {
    const rbl_profile *profile = w->profile;
    if (!rbl_findings_in(&w->analysis, w->page.sources, &w->findings)) return false;
    (void)rbl_analysis_gvl(&w->analysis, RBL_EVERY_THREAD);
    if (w->analysis.failed || !rbl_html_ids_mark(&w->page.ids, profile)) return false;
    if (!rbl_html_attribute(&w->attributions, &w->page.ids)) return false;
    uint32_t *functions = w->page.ids.functions.items;
    for (size_t i = 0; i < w->analysis.gvl.len; i++) functions[w->analysis.gvl.items[i].function] = 1;
    for (const rbl_finding *finding = w->findings.items; finding < w->findings.items + w->findings.len; finding++)
        functions[finding->function] = functions[entry_of(w, finding).function] = 1;
    rbl_html_ids_number(&w->page.ids);
    return profile->threads.len == 0 || rbl_analysis_need(&w->analysis, RBL_NEED_SCOPE);
}

static bool put_page(viewer *w, const rbl_export_options *options) {
    rbl_html_begin(&w->page, rbl_profile_title(w->profile));
    if (!put_about(w, options) || !put_threads(w) || !put_memory(&w->page.to)) return false;
    rbl_html_put_attributions(&w->attributions, &w->page);
    put_peak(w);
    put_findings(w);
    put_callee_weights(w);
    put_gvl(w);
    return rbl_html_end(&w->page);
}

bool rbl_export_html(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    viewer w = {.page = {.to = {.profile = profile, .out = out}, .sources = options->sources},
                .profile = profile,
                .analysis.profile = profile,
                .attributions.analysis = &w.analysis};
    bool done = analyse(&w) && put_page(&w, options);
    rbl_html_ids_free(&w.page.ids);
    rbl_html_attributions_free(&w.attributions);
    rbl_buf_free(&w.findings.words);
    rbl_analysis_free(&w.analysis);
    rbl_buf_free(&w.text);
    return done;
}
