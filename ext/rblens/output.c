/* Reports and exports for RbLens::Profile. They run without the GVL, so the program's other threads go on. */
#include "binding.h"

#include "base/text.h"
#include "export/export.h"
#include "export/output.h"
#include "profile/reader.h"
#include "report/report.h"

#include <pthread.h>
#include <ruby/thread.h>
#include <signal.h>

typedef struct {
    rbl_buf recording, result;
    char *path;               /* to save to; NULL for a report */
    const rbl_format *format; /* in place of a report */
    ID report;
    bool all_threads;
    rbl_status status;
    rbl_error error;
} task;

static ID id_json, id_brief;

static rbl_status write_report(task *it, const rbl_profile *profile) {
    rbl_out *out = rbl_out_memory(&it->result);
    if (!out) return rbl_fail_memory(&it->error);
    rbl_report_options options = {.all_threads = it->all_threads};
    if (it->format && it->format->gzip) rbl_out_gzip(out);
    bool written = it->format               ? it->format->write(profile, &(rbl_export_options){0}, out)
                   : it->report == id_json  ? rbl_report_json(profile, out)
                   : it->report == id_brief ? rbl_report_brief(profile, out)
                                            : rbl_report_text(profile, &options, out);
    rbl_status status = rbl_out_close(out, &it->error);
    return written ? status : rbl_fail_memory(&it->error);
}

static void work(task *it) {
    rbl_text recording = rbl_buf_text(&it->recording);
    if (it->path && rbl_output_is_recording(it->path)) {
        it->status = rbl_output_copy(recording, it->path, &it->error);
        return;
    }
    rbl_profile profile = {0};
    it->status = rbl_read_bytes(&profile, recording, "the recording", &it->error);
    if (it->status == RBL_OK && !rbl_profile_finish(&profile)) it->status = rbl_fail_memory(&it->error);
    if (it->status == RBL_OK) {
        it->status = it->path ? rbl_output_export(&profile, it->path, &it->error) : write_report(it, &profile);
    }
    rbl_profile_free(&profile);
}

/* A write past RLIMIT_FSIZE must be an error of ours, and not the program's death by SIGXFSZ. */
static void *work_unsignalled(void *argument) {
    sigset_t size_limit, before, pending;
    sigemptyset(&size_limit);
    sigaddset(&size_limit, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &size_limit, &before);
    work(argument);
    int number = 0;
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGXFSZ)) sigwait(&size_limit, &number);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return NULL;
}

static task *task_at(VALUE address) {
    return (task *)address; // NOLINT(performance-no-int-to-ptr)
}

static VALUE run(VALUE address) {
    task *it = task_at(address);
    if (it->recording.failed) rbl_raise_out_of_memory();
    rb_thread_call_without_gvl(work_unsignalled, it, NULL, NULL);
    rbl_raise_unless_ok(it->status, &it->error);
    bool binary = it->format && (it->format->gzip || it->format->binary);
    const char *bytes = rbl_buf_text(&it->result).bytes;
    return binary ? rb_str_new(bytes, (long)it->result.len) : rb_utf8_str_new(bytes, (long)it->result.len);
}

static VALUE clean_up(VALUE address) {
    task *it = task_at(address);
    rbl_buf_free(&it->recording);
    rbl_buf_free(&it->result);
    free(it->path);
    return Qnil;
}

static VALUE perform(task *it, VALUE recording) {
    rbl_buf_put(&it->recording, RSTRING_PTR(recording), (size_t)RSTRING_LEN(recording));
    return rb_ensure(run, (VALUE)it, clean_up, (VALUE)it);
}

/* `kind` is :text, :brief or :json. */
static VALUE report(VALUE self, VALUE recording, VALUE kind, VALUE all_threads) {
    (void)self;
    task it = {.report = rb_sym2id(kind), .all_threads = RTEST(all_threads)};
    return perform(&it, StringValue(recording));
}

static VALUE export(VALUE self, VALUE recording, VALUE name) {
    (void)self;
    task it = {0};
    it.format = rbl_format_named(StringValueCStr(name), &it.error);
    rbl_raise_unless_ok(it.format ? RBL_OK : RBL_USAGE, &it.error);
    return perform(&it, StringValue(recording));
}

static VALUE save(VALUE self, VALUE recording, VALUE path) {
    StringValue(recording);
    task it = {.path = strdup(StringValueCStr(path))};
    if (!it.path) rbl_raise_out_of_memory();
    perform(&it, recording);
    return self;
}

static VALUE check_output(VALUE self, VALUE path) {
    rbl_error error;
    rbl_raise_unless_ok(rbl_output_check(StringValueCStr(path), &error), &error);
    return self;
}

void rbl_define_output(VALUE native) {
    id_json = rb_intern("json");
    id_brief = rb_intern("brief");
    rb_define_singleton_method(native, "report", report, 3);
    rb_define_singleton_method(native, "export", export, 2);
    rb_define_singleton_method(native, "save", save, 2);
    rb_define_singleton_method(native, "check_output", check_output, 1);
}
