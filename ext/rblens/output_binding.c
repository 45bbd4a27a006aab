/* Reports, exports and saving for RbLens::Profile. Each returns an Async. */
#include "async_task.h"

#include "base/text.h"
#include "export/export.h"
#include "export/output_file.h"
#include "format/chunk.h"
#include "format/file_reader.h"
#include "format/route_rename.h"
#include "format/summary_chunk.h"
#include "profile/mode_choice.h"
#include "record/recording_store.h"
#include "report/report.h"

#include <time.h>

typedef struct {
    rbl_buf recording, summary, result;
    char *path;               /* to save to; NULL for a report */
    const rbl_format *format; /* in place of a report */
    ID report;
    bool all_threads;
    rbl_profile profile; /* empty but for the choice of a mode */
    char *directory;     /* of the store that `path` is in */
    int64_t max_size;    /* to prune the store to, or 0 */
    int64_t room;        /* bytes that may be added before the next pruning */
} output;

/* For a chunk of a few kilobytes, at most. */
enum { DEFLATE_OVERHEAD = 16 };

static ID id_json, id_brief, id_finding;

static rbl_status write_report(output *job, const rbl_profile *profile, rbl_error *error) {
    rbl_out *out = rbl_out_memory(&job->result);
    if (!out) return rbl_fail_memory(error);
    rbl_report_options options = {.all_threads = job->all_threads};
    if (job->format && job->format->gzip) rbl_out_gzip(out);
    bool written = job->format                 ? job->format->write(profile, &(rbl_export_options){0}, out)
                   : job->report == id_json    ? rbl_report_json(profile, out)
                   : job->report == id_brief   ? rbl_report_brief(profile, out)
                   : job->report == id_finding ? rbl_report_chief_finding(profile, out)
                                               : rbl_report_text(profile, &options, out);
    rbl_status status = rbl_out_close(out, error);
    return written ? status : rbl_fail_memory(error);
}

static rbl_status convert(void *data, rbl_error *error) {
    output *job = data;
    rbl_text recording = rbl_buf_text(&job->recording);
    if (job->path && rbl_output_is_recording(job->path)) return rbl_output_copy(recording, job->path, error);
    rbl_profile profile = job->profile;
    rbl_status status = rbl_output_read(&profile, recording, error);
    if (status == RBL_OK)
        status =
            job->path ? rbl_output_export(&profile, job->path, job->path, error) : write_report(job, &profile, error);
    rbl_profile_free(&profile);
    return status;
}

static rbl_status add_to_store(void *data, rbl_error *error) {
    output *job = data;
    rbl_store store = {.directory = job->directory, .max_size = job->max_size};
    rbl_status status = rbl_store_prepare(&store, error);
    if (status == RBL_OK &&
        !rbl_summary_chunk_insert(rbl_buf_text(&job->recording), rbl_buf_text(&job->summary), &job->result))
        status = rbl_fail_memory(error);
    if (status == RBL_OK) status = rbl_output_copy(rbl_buf_text(&job->result), job->path, error);
    if (status == RBL_OK && job->max_size) rbl_store_prune(&store, job->path);
    job->room = store.room;
    return status;
}

static VALUE room_of(void *data) {
    const output *job = data;
    return job->max_size ? LL2NUM(job->room) : Qnil;
}

static rbl_status check_path(void *data, rbl_error *error) {
    return rbl_output_check(((const output *)data)->path, error);
}

static VALUE result_of(void *data) {
    const output *job = data;
    bool binary = job->format && (job->format->gzip || job->format->binary);
    const char *bytes = rbl_buf_text(&job->result).bytes;
    return binary ? rb_str_new(bytes, (long)job->result.len) : rb_utf8_str_new(bytes, (long)job->result.len);
}

static void free_output(void *data) {
    output *job = data;
    rbl_buf_free(&job->recording);
    rbl_buf_free(&job->summary);
    rbl_buf_free(&job->result);
    free(job->path);
    free(job->directory);
    free(job);
}

static const rbl_async_ops CONVERTING = {convert, result_of, free_output};
static const rbl_async_ops STORING = {add_to_store, room_of, free_output};
static const rbl_async_ops CHECKING = {check_path, NULL, free_output};

/* `recording`, `path` and `directory` are Strings to copy, or nil; `summary` is an Array of Strings, or nil. */
static VALUE start(const rbl_async_ops *ops, output fields, VALUE recording, VALUE path, VALUE directory,
                   VALUE summary) {
    const char *path_text = NIL_P(path) ? NULL : StringValueCStr(path);
    const char *directory_text = NIL_P(directory) ? NULL : StringValueCStr(directory);
    rbl_text bytes = NIL_P(recording) ? (rbl_text){"", 0} : rbl_string_text(StringValue(recording));
    long texts = NIL_P(summary) ? 0 : (Check_Type(summary, T_ARRAY), RARRAY_LEN(summary));
    for (long i = 0; i < texts; i++) Check_Type(rb_ary_entry(summary, i), T_STRING);
    output *job = malloc(sizeof *job);
    if (job) {
        *job = fields;
        rbl_buf_put(&job->recording, bytes.bytes, bytes.len);
        for (long i = 0; i < texts; i++) rbl_buf_put_text(&job->summary, rbl_string_text(rb_ary_entry(summary, i)));
        job->path = path_text ? strdup(path_text) : NULL;
        job->directory = directory_text ? strdup(directory_text) : NULL;
        if (!job->recording.failed && !job->summary.failed && !job->path == !path_text &&
            !job->directory == !directory_text)
            return rbl_async_new(ops, job);
        free_output(job);
    }
    rbl_raise_out_of_memory();
    return Qnil;
}

/* `mode` is a Symbol, a String, or nil for the recording's own. */
static output in_mode(output fields, VALUE mode) {
    rbl_error error;
    if (NIL_P(mode)) return fields;
    mode = rb_obj_as_string(mode);
    rbl_raise_unless_ok(rbl_profile_choose_mode(&fields.profile, StringValueCStr(mode), &error), &error);
    return fields;
}

/* `kind` is :text, :brief, :finding or :json. */
static VALUE report(VALUE self, VALUE recording, VALUE kind, VALUE all_threads, VALUE mode) {
    (void)self;
    return start(&CONVERTING, in_mode((output){.report = rb_sym2id(kind), .all_threads = RTEST(all_threads)}, mode),
                 recording, Qnil, Qnil, Qnil);
}

static VALUE export(VALUE self, VALUE recording, VALUE name, VALUE mode) {
    (void)self;
    rbl_error error;
    const rbl_format *format = rbl_format_named(StringValueCStr(name), &error);
    rbl_raise_unless_ok(format ? RBL_OK : RBL_USAGE, &error);
    return start(&CONVERTING, in_mode((output){.format = format}, mode), recording, Qnil, Qnil, Qnil);
}

static VALUE save(VALUE self, VALUE recording, VALUE path, VALUE mode) {
    (void)self;
    return start(&CONVERTING, in_mode((output){0}, mode), recording, path, Qnil, Qnil);
}

/* Makes `directory`, saves to `path` in it, and prunes it to `max_size` unless that is nil. After a pruning, the
 * Async's value is the number of bytes that may be added before the next pruning. */
static VALUE store(VALUE self, VALUE recording, VALUE summary, VALUE path, VALUE directory, VALUE max_size) {
    (void)self;
    return start(&STORING, (output){.max_size = NIL_P(max_size) ? 0 : NUM2LL(max_size)}, recording, path, directory,
                 summary);
}

static VALUE check_output(VALUE self, VALUE path) {
    (void)self;
    return start(&CHECKING, (output){0}, Qnil, path, Qnil, Qnil);
}

/* Replaces a request's name in a recording, on the calling thread, and returns the new bytes. */
static VALUE rename_request(VALUE self, VALUE recording, VALUE from, VALUE to, VALUE labels) {
    (void)self;
    Check_Type(recording, T_STRING);
    Check_Type(from, T_STRING);
    Check_Type(to, T_STRING);
    rbl_buf out = {0};
    bool done =
        rbl_rename_route(rbl_string_text(recording), rbl_string_text(from), rbl_string_text(to), RTEST(labels), &out);
    VALUE renamed = done ? rb_str_new((const char *)out.items, (long)out.len) : Qnil;
    rbl_buf_free(&out);
    if (!done) rbl_raise_out_of_memory();
    return renamed;
}

void rbl_define_output(VALUE native) {
    tzset(); /* or else the first gmtime_r would read the environment, without the GVL */
    id_json = rb_intern("json");
    id_brief = rb_intern("brief");
    id_finding = rb_intern("finding");
    rb_define_const(native, "CHUNK_OVERHEAD", INT2FIX(RBL_CHUNK_HEADER_SIZE + DEFLATE_OVERHEAD));
    rbl_define_store_listing(native);
    rbl_define_async(native);
    rb_define_singleton_method(native, "report", report, 4);
    rb_define_singleton_method(native, "export", export, 3);
    rb_define_singleton_method(native, "save", save, 3);
    rb_define_singleton_method(native, "store", store, 5);
    rb_define_singleton_method(native, "check_output", check_output, 1);
    rb_define_singleton_method(native, "rename", rename_request, 4);
}
