/* Native.summaries: what the page lists of a store's files. It returns an Async. */
#include "async_task.h"

#include "base/cancellation.h"
#include "format/summary_chunk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    rbl_buf names;   /* the directory, then each file's name; each ends in a NUL */
    rbl_buf results; /* for each file: its size + 1, or 0 if it is not a regular file; then its summary, as a text */
} listing;

static bool summarize(int directory, const char *name, rbl_buf *summary, rbl_buf *results) {
    struct stat about;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    bool regular = (fd >= 0 ? fstat(fd, &about) : fstatat(directory, name, &about, AT_SYMLINK_NOFOLLOW)) == 0 &&
                   S_ISREG(about.st_mode);
    summary->len = 0;
    bool done = fd < 0 || !regular || rbl_summary_chunk_read(fd, summary);
    if (fd >= 0) close(fd);
    rbl_buf_varint(results, regular ? (uint64_t)about.st_size + 1 : 0);
    rbl_buf_put_text(results, rbl_buf_text(summary));
    return done && !results->failed;
}

static rbl_status summarize_all(void *data, rbl_error *error) {
    listing *job = data;
    rbl_text names = rbl_buf_text(&job->names);
    int directory = open(names.bytes, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 && errno != ENOENT) return rbl_fail_io(error, "read", names.bytes, errno);
    rbl_buf summary = {0};
    bool done = true;
    for (const char *name = names.bytes; done && (name += strlen(name) + 1) < names.bytes + names.len;)
        done = !rbl_cancelled() && summarize(directory, name, &summary, &job->results);
    rbl_buf_free(&summary);
    if (directory >= 0) close(directory);
    return done ? RBL_OK : rbl_fail_memory(error);
}

static VALUE next_string(rbl_cursor *in) {
    rbl_text text = rbl_cursor_text(in);
    return rb_utf8_str_new(text.bytes, (long)text.len);
}

static VALUE summaries_of(void *data) {
    VALUE all = rb_ary_new();
    for (rbl_cursor in = rbl_cursor_of(rbl_buf_text(&((listing *)data)->results)); rbl_cursor_more(&in);) {
        uint64_t size = rbl_cursor_varint(&in);
        VALUE summary = rb_hash_new();
        for (rbl_cursor pairs = rbl_cursor_of(rbl_cursor_text(&in)); rbl_cursor_more(&pairs);) {
            VALUE key = rb_obj_freeze(next_string(&pairs));
            rb_hash_aset(summary, key, next_string(&pairs));
        }
        rb_ary_push(all, size ? rb_assoc_new(ULL2NUM(size - 1), summary) : Qnil);
    }
    return all;
}

static void free_listing(void *data) {
    listing *job = data;
    rbl_buf_free(&job->names);
    rbl_buf_free(&job->results);
    free(job);
}

static const rbl_async_ops SUMMARIZING = {summarize_all, summaries_of, free_listing};

/* The value has, for each name, nil or the file's size and a Hash, which is empty if the file is damaged. */
static VALUE summaries(VALUE self, VALUE directory, VALUE names) {
    (void)self;
    Check_Type(names, T_ARRAY);
    listing *job = calloc(1, sizeof *job);
    if (!job) rbl_raise_out_of_memory();
    VALUE task = rbl_async_new(&SUMMARIZING, job);
    for (long i = -1; i < RARRAY_LEN(names); i++) {
        VALUE name = i < 0 ? directory : rb_ary_entry(names, i);
        const char *text = StringValueCStr(name);
        rbl_buf_put(&job->names, text, strlen(text) + 1);
    }
    if (job->names.failed) rbl_raise_out_of_memory();
    return task;
}

void rbl_define_store_listing(VALUE native) {
    rb_define_singleton_method(native, "summaries", summaries, 2);
}
