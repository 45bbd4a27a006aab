#include "export/html_page.h"

#include "analysis/groups.h"
#include "base/text.h"
#include "export/display_names.h"
#include "report/text_format.h"

#include "rblens_viewer.h"

enum { MAX_TITLE = 100, MAX_SOURCES = 32 << 20 };

/* Even if a name did become markup, it could neither run nor load anything. */
static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'nonce-rblens'; "
    "style-src 'nonce-rblens'; img-src data:; base-uri 'none'; form-action 'none'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<link rel=\"icon\" "
    "href=\"data:,\">\n<title>";

static const char *replace_in_html(char letter) {
    return letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : NULL;
}

void rbl_html_begin_tuple(rbl_json *to) {
    rbl_json_begin_line(to, "");
    rbl_json_begin(to, '[');
}

void rbl_html_put_place(rbl_html_page *page, const char *key, rbl_frame frame) {
    rbl_json *to = &page->to;
    rbl_json_begin(rbl_json_key(to, key), '{');
    rbl_json_int(rbl_json_key(to, "method"), rbl_html_function(&page->ids, frame.function));
    rbl_json_int(rbl_json_key(to, "line"), rbl_max(frame.line, 0));
    rbl_json_end(to, '}');
}

void rbl_html_begin(rbl_html_page *page, rbl_text title) {
    rbl_out *out = page->to.out;
    rbl_out_puts(out, HEAD);
    rbl_put_shortened(out, title, MAX_TITLE, replace_in_html);
    rbl_out_puts(out, " - rblens</title>\n<style nonce=\"rblens\">\n");
    rbl_out_puts(out, VIEWER_STYLE);
    rbl_out_puts(out, "</style>\n");
    rbl_out_puts(out, page->kind == RBL_HTML_DIFF ? DIFF_BODY : VIEWER_BODY);
    rbl_out_puts(out, "<script type=\"application/json\" id=\"profile\">");
    rbl_json_begin(&page->to, '{');
    rbl_json_text(rbl_json_top_key(&page->to, "title"), title);
}

/* Each level implies those below it. src/viewer/model.js names them. */
static int level_of(const rbl_tables *tables, rbl_function_id id) {
    return rbl_is_method(tables, id) + rbl_is_ruby_method(tables, id) + rbl_spends_time(tables, id);
}

static bool put_functions(rbl_html_page *w, rbl_ids *files) {
    rbl_json *to = &w->to;
    const rbl_tables *tables = &to->profile->tables;
    rbl_map known = {0};
    bool done = true;
    rbl_json_begin(rbl_json_top_key(to, "functions"), '[');
    for (rbl_function_id id = 1; done && id <= tables->functions.last; id++) {
        if (!w->ids.functions.items[id]) continue;
        const rbl_function *function = rbl_function_at(tables, id);
        const uint32_t *file =
            function->file ? RBL_VEC_FIND_OR_ADD(files, &known, function->file, function->file) : NULL;
        done = file || !function->file;
        rbl_code_origin origin = w->ids.app_frames.origins.items[id];
        rbl_html_begin_tuple(to);
        rbl_json_text(rbl_json_separate(to), rbl_function_name(tables, id));
        rbl_json_int(rbl_json_separate(to), file ? file - files->items : -1);
        rbl_json_int(rbl_json_separate(to), function->line);
        rbl_json_int(rbl_json_separate(to), level_of(tables, id));
        rbl_json_word(rbl_json_separate(to), rbl_code_origin_name(origin.kind));
        rbl_json_text(rbl_json_separate(to), origin.gem);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
    rbl_map_free(&known);
    return done;
}

/* The app's own files may use all of MAX_SOURCES; those of libraries get half as much. */
static void put_files(rbl_html_page *w, const rbl_ids *files) {
    rbl_json *to = &w->to;
    rbl_source source = {0};
    size_t used[2] = {0, MAX_SOURCES / 2};
    rbl_json_begin(rbl_json_top_key(to, "files"), '[');
    for (size_t i = 0; i < files->len; i++) {
        rbl_string_id file = files->items[i];
        size_t *share =
            &used[rbl_code_origin_of_path(rbl_string_at(&to->profile->tables, file)).kind != RBL_CODE_ORIGIN_APP];
        bool wanted = w->sources && *share < MAX_SOURCES;
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "path"), rbl_short_path(to->profile, file));
        bool loaded = wanted && rbl_source_load(&source, to->profile, w->sources, file);
        if (loaded && source.text.len > 0 && memchr(source.text.bytes, 0, source.text.len)) {
            rbl_json_word(rbl_json_key(to, "failure"), "It is not text"); /* as a required extension is */
        } else if (loaded) {
            rbl_json_text(rbl_json_key(to, "text"), source.text);
            rbl_json_bool(rbl_json_key(to, "differs"), source.differs);
            *share += source.text.len;
        } else if (w->sources) {
            rbl_json_word(rbl_json_key(to, "failure"),
                          wanted ? strerror(source.failure) : "The page has no room for it");
        }
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    rbl_buf_free(&source.bytes);
}

static void put_labels(rbl_html_page *w) {
    rbl_json *to = &w->to;
    const rbl_tables *tables = &to->profile->tables;
    rbl_json_begin(rbl_json_top_key(to, "labels"), '[');
    for (rbl_labels_id id = 1; id <= tables->labels.last; id++) {
        if (!w->ids.labels.items[id]) continue;
        rbl_html_begin_tuple(to);
        rbl_json_int(rbl_json_separate(to), w->ids.labels.items[rbl_label_at(tables, id)->rest]);
        rbl_json_string(rbl_json_separate(to), rbl_label_at(tables, id)->key);
        rbl_json_string(rbl_json_separate(to), rbl_label_at(tables, id)->value);
        rbl_json_end(to, ']');
    }
    rbl_json_end(to, ']');
}

static void put_strings(rbl_html_page *w) {
    rbl_json_begin(rbl_json_top_key(&w->to, "strings"), '[');
    rbl_json_word(rbl_json_separate(&w->to), "");
    for (rbl_string_id id = 1; id < w->ids.strings.len; id++) {
        if (w->ids.strings.items[id]) rbl_json_string(rbl_json_separate(&w->to), id);
    }
    rbl_json_end(&w->to, ']');
}

bool rbl_html_end(rbl_html_page *page) {
    rbl_out *out = page->to.out;
    rbl_ids files = {0};
    bool done = put_functions(page, &files);
    put_files(page, &files);
    RBL_VEC_FREE(&files);
    put_labels(page);
    put_strings(page);
    rbl_json_end(&page->to, '}');
    rbl_out_puts(out, "</script>\n<script type=\"text/plain\" id=\"samples\">");
    done = done && rbl_html_put_samples(&page->ids, page->to.profile, out);
    rbl_out_puts(out, "</script>\n<script type=\"module\" nonce=\"rblens\">\n");
    rbl_out_puts(out, COMMON_SCRIPT);
    rbl_out_puts(out, page->kind == RBL_HTML_DIFF ? DIFF_SCRIPT : VIEWER_SCRIPT);
    rbl_out_puts(out, "</script>\n</html>\n");
    return done;
}
