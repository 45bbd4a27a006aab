/* The viewer: one page that holds its own script, style and data. src/viewer/model.js reads the data. */
#include "analysis/gvl_blame.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/frame_category.h"
#include "export/html_samples.h"
#include "export/units.h"
#include "report/json_writer.h"
#include "report/report_header.h"

#include "rblens_viewer.h"

enum { MAX_TITLE = 100, MAX_SOURCES = 32 << 20, MAX_SPANS = 200000 };

/* Even if a name did become markup, it could neither run nor load anything. */
static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'nonce-rblens'; "
    "style-src 'nonce-rblens'; img-src data:; base-uri 'none'; form-action 'none'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<link rel=\"icon\" href=\"data:,\">\n<title>";

typedef struct {
    rbl_json to;
    const rbl_export_options *options;
    rbl_html_ids ids;
    rbl_map files; /* from a string's id to its place in the list, from 1 */
    rbl_ids file_list;
    rbl_buf text;
} html_page;

static const char *replace_in_html(char letter) {
    return letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : NULL;
}

static void begin_tuple(rbl_json *to) {
    rbl_json_begin_line(to, "");
    rbl_json_begin(to, '[');
}

static bool put_about(html_page *w) {
    rbl_json *to = &w->to;
    const rbl_profile *profile = to->profile;
    bool done = rbl_summary_notes(profile, &w->text);
    rbl_json_text(rbl_json_top_key(to, "title"), rbl_profile_title(profile));
    rbl_json_text(rbl_json_top_key(to, "smallPrint"), rbl_buf_text(&w->text));
    rbl_json_text(rbl_json_top_key(to, "ruby"), rbl_profile_attribute(profile, "ruby"));
    rbl_json_word(rbl_json_top_key(to, "weightName"), rbl_weight_name(profile->mode));
    rbl_json_bool(rbl_json_top_key(to, "objects"), rbl_mode_counts_objects(profile->mode));
    rbl_json_bool(rbl_json_top_key(to, "timed"), rbl_profile_has_timeline(profile));
    rbl_json_bool(rbl_json_top_key(to, "hasStates"), !rbl_profile_has_attribute(profile, "states", "unknown"));
    rbl_json_bool(rbl_json_top_key(to, "unfolded"), w->options->all_threads);
    rbl_json_int(rbl_json_top_key(to, "focus"), profile->threads.len ? rbl_profile_focus(profile) : 0);
    rbl_json_begin(rbl_json_top_key(to, "warnings"), '[');
    for (size_t i = 0; i < profile->warnings.len; i++)
        rbl_json_string(rbl_json_separate(to), profile->warnings.items[i]);
    if (profile->events.len > MAX_SPANS)
        rbl_json_word(rbl_json_separate(to), "Only the first 200,000 spans are shown.");
    rbl_json_end(to, ']');
    rbl_json_begin(rbl_json_top_key(to, "categories"), '[');
    for (rbl_category i = 0; i < RBL_CATEGORIES; i++) rbl_json_word(rbl_json_separate(to), rbl_style_of(i)->name);
    rbl_json_end(to, ']');
    return done && rbl_json_findings(to, w->options->sources);
}

static bool put_threads(html_page *w) {
    rbl_json *to = &w->to;
    const rbl_profile *profile = to->profile;
    bool with_pid = rbl_has_several_pids(profile);
    rbl_json_begin(rbl_json_top_key(to, "threads"), '[');
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), rbl_thread_title(profile, i, with_pid, &w->text));
        rbl_json_int(rbl_json_key(to, "tid"), thread->tid);
        rbl_json_int(rbl_json_key(to, "pid"), profile->processes.items[thread->process].pid);
        rbl_json_int(rbl_json_key(to, "ractor"), thread->ractor);
        rbl_json_bool(rbl_json_key(to, "idle"), rbl_thread_was_idle(thread));
        rbl_json_int(rbl_json_key(to, "count"), (int64_t)rbl_profile_samples_of(profile, i).len);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    return !w->text.failed;
}

static bool put_functions(html_page *w) {
    rbl_json *to = &w->to;
    const rbl_tables *tables = &to->profile->tables;
    rbl_json_begin(rbl_json_top_key(to, "functions"), '[');
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        if (!w->ids.functions.items[id]) continue;
        const rbl_function *function = rbl_function_at(tables, id);
        const uint32_t *file =
            function->file ? RBL_VEC_FIND_OR_ADD(&w->file_list, &w->files, function->file, function->file) : NULL;
        if (function->file && !file) return false;
        rbl_code_origin code_origin = rbl_code_origin_of(tables, id);
        begin_tuple(to);
        rbl_json_text(rbl_json_separate(to), rbl_function_name(tables, id));
        rbl_json_int(rbl_json_separate(to), file ? file - w->file_list.items : -1);
        rbl_json_int(rbl_json_separate(to), function->line);
        rbl_json_int(rbl_json_separate(to), rbl_category_of(tables, id));
        rbl_json_word(rbl_json_separate(to), rbl_code_origin_name(code_origin.kind));
        rbl_json_text(rbl_json_separate(to), code_origin.gem);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
    rbl_json_begin(rbl_json_top_key(to, "calleeWeights"), '[');
    for (size_t i = 0; i < to->profile->callee_weights.len; i++) {
        const rbl_callee_weight *weight = &to->profile->callee_weights.items[i];
        if (weight->of_line || weight->thread >= to->profile->threads.len) continue;
        begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), weight->thread);
        rbl_json_int(rbl_json_separate(to), w->ids.functions.items[rbl_frame_at(tables, weight->frame)->function] - 1);
        rbl_json_int(rbl_json_separate(to), weight->weight);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
    return true;
}

/* The app's own files may use all of MAX_SOURCES; those of libraries get half as much. */
static void put_files(html_page *w) {
    rbl_json *to = &w->to;
    rbl_source source = {0};
    size_t used[2] = {0, MAX_SOURCES / 2};
    rbl_json_begin(rbl_json_top_key(to, "files"), '[');
    for (size_t i = 0; i < w->file_list.len; i++) {
        rbl_string_id file = w->file_list.items[i];
        size_t *share =
            &used[rbl_code_origin_of_path(rbl_string_at(&to->profile->tables, file)).kind != RBL_CODE_ORIGIN_APP];
        bool wanted = w->options->sources && *share < MAX_SOURCES;
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "path"), rbl_short_path(to->profile, file));
        if (wanted && rbl_source_load(&source, to->profile, w->options->sources, file)) {
            rbl_json_text(rbl_json_key(to, "text"), source.text);
            rbl_json_bool(rbl_json_key(to, "differs"), source.differs);
            *share += source.text.len;
        } else if (w->options->sources) {
            rbl_json_word(rbl_json_key(to, "failure"),
                          wanted ? strerror(source.failure) : "The page has no room for it");
        }
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_buf_free(&source.bytes);
}

static void put_labels(html_page *w) {
    rbl_json *to = &w->to;
    const rbl_tables *tables = &to->profile->tables;
    rbl_json_begin(rbl_json_top_key(to, "labels"), '[');
    for (rbl_labels_id id = 1; id <= tables->labels.last; id++) {
        if (!w->ids.labels.items[id]) continue;
        begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), w->ids.labels.items[rbl_label_at(tables, id)->rest]);
        rbl_json_string(rbl_json_separate(to), rbl_label_at(tables, id)->key);
        rbl_json_string(rbl_json_separate(to), rbl_label_at(tables, id)->value);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
}

static void put_spans(html_page *w) {
    rbl_json *to = &w->to;
    rbl_json_begin(rbl_json_top_key(to, "spans"), '[');
    for (size_t i = 0; i < to->profile->events.len && i < MAX_SPANS; i++) {
        const rbl_event *event = &to->profile->events.items[i];
        begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), event->thread);
        rbl_json_int(rbl_json_separate(to), event->start);
        rbl_json_int(rbl_json_separate(to), event->length);
        rbl_json_string(rbl_json_separate(to), event->name);
        rbl_json_int(rbl_json_separate(to), w->ids.labels.items[event->labels]);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
}

static bool put_gvl(html_page *w) {
    rbl_json *to = &w->to;
    const rbl_tables *tables = &to->profile->tables;
    rbl_gvl_rows rows = {0};
    bool done = rbl_gvl_blame(to->profile, RBL_EVERY_THREAD, &rows);
    rbl_json_begin(rbl_json_top_key(to, "gvl"), '[');
    for (size_t i = 0; i < rows.len; i++) {
        const rbl_gvl_row *row = &rows.items[i];
        begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), row->waiter - to->profile->threads.items);
        rbl_json_string(rbl_json_separate(to), row->holder->name);
        rbl_json_text(rbl_json_separate(to),
                      row->function ? rbl_function_name(tables, row->function) : rbl_text_of(RBL_NAME_OTHER));
        rbl_json_int(rbl_json_separate(to), row->time);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
    RBL_VEC_FREE(&rows);
    return done;
}

static bool put_data(html_page *w) {
    rbl_json_begin(&w->to, '{');
    if (!put_about(w) || !put_threads(w) || !put_functions(w) || !put_gvl(w)) return false;
    put_files(w);
    put_labels(w);
    put_spans(w);
    rbl_json_end(&w->to, '}');
    return true;
}

bool rbl_export_html(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    html_page w = {.to = {.profile = profile, .out = out}, .options = options};
    rbl_out_puts(out, HEAD);
    rbl_put_shortened(out, rbl_profile_title(profile), MAX_TITLE, replace_in_html);
    rbl_out_puts(out, " - rblens</title>\n<style nonce=\"rblens\">\n");
    rbl_out_puts(out, VIEWER_STYLE);
    rbl_out_puts(out, "</style>\n");
    rbl_out_puts(out, VIEWER_BODY);
    rbl_out_puts(out, "<script type=\"application/json\" id=\"profile\">");
    bool done = rbl_html_ids_assign(&w.ids, profile) && put_data(&w);
    rbl_out_puts(out, "</script>\n<script type=\"text/plain\" id=\"samples\">");
    done = done && rbl_html_put_samples(&w.ids, profile, out);
    rbl_out_puts(out, "</script>\n<script type=\"module\" nonce=\"rblens\">\n");
    rbl_out_puts(out, VIEWER_SCRIPT);
    rbl_out_puts(out, "</script>\n</html>\n");
    rbl_html_ids_free(&w.ids);
    rbl_map_free(&w.files);
    RBL_VEC_FREE(&w.file_list);
    rbl_buf_free(&w.text);
    return done;
}
