/* Runs each job of the core again and again, failing its first allocation or write, then its second, and so on. It must
 * say that it failed or give the right result, and free all that it took. The Makefile has the linker wrap those calls.
 */
#include "analysis/diff.h"
#include "analysis/diff_groups.h"
#include "analysis/filter.h"
#include "analysis/redaction.h"
#include "export/export.h"
#include "export/output_file.h"
#include "format/summary_chunk.h"
#include "import/import.h"
#include "push/upload_queue.h"
#include "record/alloc_sites.h"
#include "record/live_objects.h"
#include "record/recording_store.h"
#include "report/annotated_source.h"
#include "report/breakdown_report.h"
#include "report/diff_report.h"
#include "support/check.h"
#include "support/foreign_files.h"
#include "support/retained.h"
#include "support/scratch.h"
#include "support/script.h"

#include "base/file_io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_BLOCKS = 4096, OBJECTS = 3000 };

static struct {
    bool armed, lasting, struck;
    long countdown;
    void *blocks[MAX_BLOCKS];
    size_t live;
} faults;

static bool strikes(int code) {
    if (!faults.armed || (--faults.countdown != 0 && !(faults.struck && faults.lasting))) return false;
    errno = code;
    return faults.struck = true;
}

static void *note(void *block) {
    if (block && faults.armed && faults.live < MAX_BLOCKS) faults.blocks[faults.live++] = block;
    return block;
}

static void forget(const void *block) {
    for (size_t i = 0; i < faults.live; i++) {
        if (faults.blocks[i] == block) faults.blocks[i] = faults.blocks[--faults.live];
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chose these names
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);
char *__real_strdup(const char *text);
ssize_t __real_write(int fd, const void *bytes, size_t len);
int __real_regcomp(regex_t *regex, const char *pattern, int flags);

void *__wrap_malloc(size_t size) {
    return strikes(ENOMEM) ? NULL : note(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return strikes(ENOMEM) ? NULL : note(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size) {
    if (strikes(ENOMEM)) return NULL;
    forget(block);
    return note(__real_realloc(block, size));
}

char *__wrap_strdup(const char *text) {
    if (strikes(ENOMEM)) return NULL;
    char *copy = __real_strdup(text);
    forget(copy); /* a static C library's comes through malloc above */
    return note(copy);
}

void __wrap_free(void *block) {
    forget(block);
    __real_free(block);
}

ssize_t __wrap_write(int fd, const void *bytes, size_t len) {
    return strikes(ENOSPC) ? -1 : __real_write(fd, bytes, len);
}

/* A static C library's own allocations are wrapped too, and glibc's regcomp frees a block twice if one fails. */
int __wrap_regcomp(regex_t *regex, const char *pattern, int flags) {
    bool armed = faults.armed;
    faults.armed = false;
    int result = __real_regcomp(regex, pattern, flags);
    faults.armed = armed;
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define SAMPLES                                                                                                        \
    "thread|1||main "                                                                                                  \
    "focus\nthread|2|worker\nsample|1|0|300|running|a@a.rb:1:2;b@/gems/g-1.0/b.rb:3:4;Integer#+|job=x\n"               \
    "sample|1|300|400|waiting|a@a.rb:1:2;c@a.rb:8:9\nsample|1|700|300|idle|a@a.rb:1:2;IO#read||2\n"                    \
    "sample|2|300|400|gc|d@d.rb:1:2;(garbage collection)|job=y\nspan|1|0|4|job||a@a.rb:1:2\n"                          \
    "memory|0|9|0|9\nmemory|500|90000000|0|9\nmemory|999|90000000|0|9|1|1|1|0|1|1\n"                                   \
    "request|1|0|800|http|Late|200|route=GET|||70\nrequest|2|200|900|http|GET||route=GET|open|9\n"                     \
    "end|1000|0|1000|990|late|10\n"
static const char SCRIPT[] =
    "fact|series|1\nmeta|service|shop\nprocess|7\n" SAMPLES "fact|series|1\nprocess|7|wall|1000\n" SAMPLES;

/* It has a finding of each kind that is about time on a CPU. */
#define LOOP "|running|m@bin/g:0:1;Array#each;block in m@bin/g:1:2;t@/gems/g-1.0/g.rb:1:2;"
static const char CAUSES[] =
    "process|7\nthread|1||main focus\nsample|1|0|300" LOOP "r@r.rb:1:2;Kernel#raise|||100\n"
    "sample|1|300|300" LOOP "Logger#info@/gems/l-1.0/l.rb:1:2|||100\nsample|1|600|400" LOOP "Kernel#require|||100\n"
    "sample|1|1000|300" LOOP "u@/gems/g-1.0/g.rb:4:5;Array#include?|||100\n"
    "sample|1|1300|170" LOOP "v@/gems/g-1.0/g.rb:7:8|||50\nsample|1|1470|170" LOOP "w@/gems/g-1.0/g.rb:9:9|||50\n"
    "raise|1|0|300|5000|E|r@r.rb:1:2\nend|1640|0|1640|1640\n";
static const char TREE[] = "process|7\nthread|1||main focus\nsample|1|0|100" LOOP "u@/gems/g-1.0/g.rb:4:5\n"
                           "sample|1|100|100" LOOP "v@/gems/g-1.0/g.rb:7:8\nsample|1|200|100" LOOP
                           "w@/gems/g-1.0/g.rb:9:9\nend|300|0|300|300\n";

/* A boot with an initializer, a locale file and a wait, and then a suite with a hook and a cascade. */
#define LOADED "|running|<main>@m.rb:0:1;Kernel#require;<top (required)>@/gems/g-1.0/g.rb:0:2"
#define HOOK "RSpec::Core::Example#run_before_example@/gems/r-1.0/e.rb:1:2;a@a.rb:1:2"
static const char SUITE[] =
    "process|7\nthread|1||main\nsample|1|0|100" LOADED "\nsample|1|100|100" LOADED "|locale_file=/gems/f-1.0/e.yml\n"
    "sample|1|200|100|idle|Rails::Initializable::Initializer#run@/gems/r-1.0/i.rb:1:2;b@a.rb:3:4;Kernel#sleep"
    "|initializer=i\nsample|1|300|200|idle|" HOOK ";Kernel#sleep|example=e (a.rb:1)\n"
    "sample|1|500|400|running|" HOOK "\nspan|1|300|600|example: e (a.rb:1)|example=e (a.rb:1),location=a.rb:1\n"
    "span|1|310|50|factory: a|factory=a|" HOOK "\nspan|1|320|10|factory: b|factory=b\nend|900|0|900|900\n";

/* They differ in a method, in a generated name, and in their numbers of requests and raises. */
#define SIDE(id, rest)                                                                                                 \
    "fact|raises|counted\nprocess|7\nthread|1||main\nspan|1|0|400|request\n"                                           \
    "sample|1|0|400|running|<main>@a.rb:0:1;_a_erb__" id "@a.erb:0:1|||400\n" rest "end|1000|0|1000|1000\n"
static const char *const SIDE_SCRIPTS[] = {
    SIDE("123_8", ""),
    SIDE("456_16", "span|1|400|600|request\nsample|1|400|600|running|<main>@a.rb:0:2;b@b.rb:1:2|||600\n"
                   "raise|1|500|600|90|KeyError|b@b.rb:1:2\n"),
};

static rbl_buf input, recording, objects, sides[2];
static const rbl_format *format;
static const char *subject;
static size_t fold_above;

/* A job is false if it says that it failed. Otherwise its result is in the file "out". */
typedef bool job(void);

static rbl_buf result_of(job *work, long countdown, bool *done) {
    (void)unlink("out");
    faults.countdown = countdown;
    faults.struck = false;
    faults.armed = true;
    *done = work();
    faults.armed = false;
    rbl_buf result = {0};
    (void)rbl_file_load("out", SIZE_MAX / 4, &result);
    return result;
}

/* Without `exact`, the job may instead do with less. */
static void try_all(const char *name, job *work, bool exact) {
    bool done = false;
    rbl_buf right = result_of(work, -1, &done);
    CHECK(done && right.len > 0);
    for (int lasting = 0; lasting < 2; lasting++) {
        faults.lasting = lasting;
        long count = 0;
        do {
            faults.live = 0;
            rbl_buf result = result_of(work, ++count, &done);
            bool same = rbl_text_equal(rbl_buf_text(&result), rbl_buf_text(&right));
            if (!CHECK(faults.live == 0 && (same || !done || !exact)))
                printf("    %s %s, failure %ld: %zu blocks are left; the result is %s\n", name, subject, count,
                       faults.live, same ? "right" : "wrong");
            rbl_buf_free(&result);
        } while (faults.struck);
        CHECK(count > 2 && done);
    }
    rbl_buf_free(&right);
}

static bool load(rbl_profile *profile) {
    profile->fold_above = fold_above;
    return rbl_import_bytes(profile, rbl_buf_text(&input), "input", NULL) == RBL_OK && rbl_profile_finish(profile);
}

static bool export(void) {
    rbl_profile profile = {0};
    bool done = load(&profile) && rbl_export(&profile, format, &(rbl_export_options){0}, "out", NULL) == RBL_OK;
    rbl_profile_free(&profile);
    return done;
}

static bool write_breakdown(const rbl_profile *profile, rbl_out *out) {
    rbl_breakdown breakdown = {.by = "gem", .methods = {"a", "a"}};
    bool done = rbl_breakdown_find(&breakdown, profile, NULL) == RBL_OK && rbl_breakdown_json(&breakdown, profile, out);
    rbl_breakdown_free(&breakdown);
    return done;
}

static bool write_reports(rbl_profile *profile) {
    rbl_out *out = NULL;
    if (rbl_out_open("out", &out, NULL) != RBL_OK) return false;
    rbl_diff diff = {0};
    bool done = rbl_report_text(profile, &(rbl_report_options){0}, out) && rbl_report_json(profile, out) &&
                rbl_report_brief(profile, out) && write_breakdown(profile, out) &&
                rbl_diff_build(&diff, profile, profile) &&
                rbl_annotate(profile, "a", &(rbl_source_map){0}, false, out, NULL) != RBL_NO_MEMORY &&
                rbl_annotate(profile, "a.rb", &(rbl_source_map){0}, false, out, NULL) != RBL_NO_MEMORY;
    done = done && rbl_diff_json(&diff, out);
    rbl_diff_free(&diff);
    return rbl_out_close(out, NULL) == RBL_OK && done && !rbl_profile_failed(profile);
}

static bool report(void) {
    rbl_profile profile = {0};
    bool done = load(&profile) && write_reports(&profile);
    rbl_profile_free(&profile);
    return done;
}

static bool report_text(void) {
    rbl_profile profile = {0};
    rbl_out *out = NULL;
    bool done = load(&profile) && rbl_out_open("out", &out, NULL) == RBL_OK;
    if (done) done = rbl_out_finish(out, rbl_report_text(&profile, &(rbl_report_options){0}, out), NULL) == RBL_OK;
    rbl_profile_free(&profile);
    return done;
}

static bool break_down(void) {
    static const char *const KEYS[] = {"require", "example"};
    rbl_profile profile = {0};
    rbl_out *out = NULL;
    bool done = load(&profile) && rbl_out_open("out", &out, NULL) == RBL_OK;
    for (size_t i = 0; done && i < RBL_COUNT(KEYS); i++) {
        rbl_breakdown breakdown = {.by = KEYS[i]};
        done = rbl_breakdown_find(&breakdown, &profile, NULL) == RBL_OK &&
               (i > 0 || rbl_require_tree_add_allocations(&breakdown.tree, &profile));
        if (done) rbl_breakdown_text(&breakdown, &profile, &(rbl_report_options){0}, out);
        rbl_breakdown_free(&breakdown);
    }
    if (out) done = rbl_out_finish(out, done, NULL) == RBL_OK;
    rbl_profile_free(&profile);
    return done;
}

static bool compare(void) {
    rbl_profile profiles[RBL_SIDES] = {0};
    rbl_diff diff = {.by = "file"};
    rbl_out *out = NULL;
    bool done = true;
    for (rbl_side side = 0; done && side < RBL_SIDES; side++) {
        input = sides[side];
        done = load(&profiles[side]);
    }
    done = done && rbl_diff_build(&diff, &profiles[RBL_BEFORE], &profiles[RBL_AFTER]) &&
           CHECK(diff.mode == RBL_MODE_BYTES || (diff.changes.len > 0 && diff.counts.len > 0 && diff.per)) &&
           rbl_diff_find_groups(&diff) && rbl_out_open("out", &out, NULL) == RBL_OK;
    if (done) {
        bool written = rbl_diff_markdown(&diff, 5, out) && rbl_diff_json(&diff, out) &&
                       rbl_diff_flamegraph(&diff, out) && rbl_diff_html(&diff, out);
        done = rbl_out_finish(out, written, NULL) == RBL_OK;
    }
    rbl_diff_free(&diff);
    for (rbl_side side = 0; side < RBL_SIDES; side++) rbl_profile_free(&profiles[side]);
    return done;
}

static bool filter(void) {
    rbl_profile profile = {0};
    rbl_filter kept = {.app_only = true, .slowest.count = 1};
    bool done = load(&profile) && !rbl_filter_thread(&kept, "main", NULL) && !rbl_filter_from(&kept, "100ms", NULL) &&
                !rbl_filter_state(&kept, "running,waiting", NULL) && !rbl_filter_ignore(&kept, "^zzz", NULL) &&
                !rbl_filter_apply(&kept, &profile, NULL) && rbl_profile_redact(&profile) && write_reports(&profile);
    rbl_filter_free(&kept);
    rbl_profile_free(&profile);
    return done;
}

static void feed(rbl_recorder *recorder, rbl_tables *tables, rbl_mode mode) {
    rbl_alloc_sites sites = {0};
    rbl_live_objects live = {0};
    for (uint32_t i = 0; i < OBJECTS; i++) {
        rbl_frame_id frame = rbl_intern_named_frame(tables, i % 2 ? "a" : "b", RBL_KIND_RUBY);
        rbl_stack_id stack = frame ? rbl_intern_stack(tables, 0, frame) : 0;
        if (!stack) continue;
        rbl_alloc_site site = {.thread = rbl_recorder_thread_id(recorder, 0), .stack = stack, .slice = i / 100};
        site.class_name = rbl_intern_string(tables, rbl_text_of("String"));
        if (mode == RBL_MODE_ALLOC && site.thread) (void)rbl_alloc_sites_add(&sites, &site, (rbl_alloc_sum){i, 1, 40});
        (void)rbl_live_objects_put(&live, (rbl_live_object){.address = (uint64_t)i + 1, .site = 1});
        rbl_recorder_slice(recorder, 0,
                           &(rbl_slice){.start = (i + 1) * RBL_MS, .end = (i + 2) * RBL_MS, .stack = stack});
        if (i % 1000 != 999) continue;
        rbl_alloc_sites_record(&sites, recorder, 1);
        rbl_recorder_cut(recorder, (i + 2) * RBL_MS, 0, i == OBJECTS - 1);
        rbl_recorder_deliver(recorder);
    }
    rbl_alloc_sites_free(&sites);
    rbl_live_objects_free(&live);
}

/* Whatever was lost, what reached the file must not be corrupt. */
static bool record_in(rbl_mode mode) {
    rbl_tables tables = {0};
    rbl_sink *sink = NULL;
    if (rbl_sink_open("out", false, &sink, NULL) != RBL_OK) return false;
    rbl_recorder_options options = {.origin = {.interval = mode == RBL_MODE_WALL ? RBL_MS : 0, .mode = mode}};
    rbl_recorder *recorder = rbl_recorder_new(&tables, sink, &options);
    if (recorder) rbl_recorder_watch(recorder, 0, &(rbl_thread){.id = 1});
    if (recorder && mode == RBL_MODE_RETAINED && rbl_recorder_thread_id(recorder, 0))
        retained_feed(recorder, &tables, true);
    if (recorder && mode != RBL_MODE_RETAINED) feed(recorder, &tables, mode);
    bool done = recorder && rbl_sink_status(sink, NULL) == RBL_OK;
    rbl_recorder_free(recorder);
    rbl_sink_free(sink);
    rbl_tables_free(&tables);
    faults.armed = false;
    rbl_profile profile = {0};
    if (rbl_import_file(&profile, "out", NULL) == RBL_OK && profile.warnings.len)
        CHECK(!check_has(rbl_string_at(&profile.tables, profile.warnings.items[0]), "corrupt"));
    rbl_profile_free(&profile);
    return done;
}

static bool record_time(void) {
    return record_in(RBL_MODE_WALL);
}

static bool record_objects(void) {
    return record_in(RBL_MODE_ALLOC);
}

static bool record_survivors(void) {
    return record_in(RBL_MODE_RETAINED);
}

static bool save(const char *path, rbl_text bytes) {
    rbl_out *out = NULL;
    if (rbl_out_open(path, &out, NULL) != RBL_OK) return false;
    rbl_out_put(out, bytes.bytes, bytes.len);
    return rbl_out_close(out, NULL) == RBL_OK;
}

static bool push(void) {
    rbl_store store = {.directory = "archive", .max_size = 1, .pushed = true};
    char path[PATH_MAX];
    if (rbl_store_begin(&store, 0, path, NULL) != RBL_OK || !save(path, rbl_buf_text(&input))) return false;
    rbl_store_end(&store, path);
    rbl_upload_queue *upload_queue = NULL;
    if (rbl_upload_queue_new("archive", subject, &upload_queue, NULL) != RBL_OK) return false;
    const rbl_payload *payload = rbl_upload_queue_next(upload_queue);
    bool done = payload && save("out", rbl_buf_text(&payload->body));
    if (payload) (void)rbl_upload_queue_on_response(upload_queue, 200, 0, rbl_text_of(""));
    rbl_upload_queue_free(upload_queue);
    return done;
}

static void recording_to_a_file(void) {
    bool done = false;
    subject = "";
    try_all("recording time", record_time, false);
    try_all("recording objects", record_objects, false);
    try_all("recording survivors", record_survivors, false);
    objects = result_of(record_objects, -1, &done);
}

static void reporting(void) {
    input = recording;
    try_all("reports", report, true);
    try_all("filters", filter, true);
    fold_above = 1;
    try_all("filters of folded samples", filter, true);
    fold_above = 0;
    input = objects;
    try_all("reports of objects", report, true);
    input = (rbl_buf){0};
    retained_record(&input, true);
    try_all("reports of holders and the peak", report, true);
    rbl_buf_free(&input);
    const char *const scripts[] = {SUITE, CAUSES, TREE};
    for (size_t i = 0; i < RBL_COUNT(scripts); i++) {
        input = (rbl_buf){0};
        script_record(scripts[i], &input);
        try_all("findings", report_text, true);
        if (scripts[i] == SUITE) try_all("the require tree and examples", break_down, true);
        rbl_buf_free(&input);
    }
}

static bool summarize(void) {
    rbl_buf file = {0};
    rbl_buf summary = {0};
    rbl_profile profile = {0};
    bool done = rbl_summary_chunk_insert(rbl_buf_text(&input), rbl_text_of("\004mode\004wall"), &file) &&
                rbl_output_copy(rbl_buf_text(&file), "summarized.rbl", NULL) == RBL_OK;
    int fd = done ? open("summarized.rbl", O_RDONLY | O_CLOEXEC) : -1;
    rbl_out *out = NULL;
    done =
        fd >= 0 && rbl_summary_chunk_read(fd, &summary) && load(&profile) && rbl_out_open("out", &out, NULL) == RBL_OK;
    if (done) rbl_out_put(out, summary.items, summary.len);
    done = done && rbl_out_finish(out, rbl_report_chief_finding(&profile, out), NULL) == RBL_OK;
    if (fd >= 0) close(fd);
    rbl_profile_free(&profile);
    rbl_buf_free(&summary);
    rbl_buf_free(&file);
    return done;
}

static void listing(void) {
    input = recording;
    try_all("summary", summarize, true);
}

static void comparing(void) {
    for (rbl_side side = 0; side < RBL_SIDES; side++) script_record(SIDE_SCRIPTS[side], &sides[side]);
    try_all("diff", compare, true);
    for (rbl_side side = 0; side < RBL_SIDES; side++) rbl_buf_free(&sides[side]);
    sides[RBL_BEFORE] = sides[RBL_AFTER] = objects;
    try_all("diff of memory", compare, true);
}

static void exporting(void) {
    input = recording;
    for (size_t i = 0; (format = rbl_format_at(i)); i++) {
        subject = format->name;
        try_all("export", export, true);
    }
}

static void importing(void) {
    static const char *const NAMES[] = {"firefox", "pprof", "speedscope", "collapsed", "stackprof"};
    for (size_t i = 0; i < RBL_COUNT(NAMES); i++) {
        bool done = false;
        input = recording;
        format = rbl_format_named(subject = NAMES[i], NULL);
        rbl_buf foreign = input = result_of(export, -1, &done);
        format = rbl_format_named("collapsed", NULL);
        try_all("import", export, true);
        rbl_buf_free(&foreign);
    }
    for (size_t i = 0; i < RBL_COUNT(FOREIGN_FILES); i++) {
        input = (rbl_buf){0};
        rbl_buf_puts(&input, subject = FOREIGN_FILES[i]);
        try_all("import", export, true);
        rbl_buf_free(&input);
    }
}

static void pushing(void) {
    input = recording;
    subject = "http://pyroscope";
    try_all("push", push, true);
    subject = "http://collector/v1development/profiles";
    try_all("push", push, true);
}

int main(void) {
    scratch_enter();
    script_record(SCRIPT, &recording);
    RUN(recording_to_a_file);
    RUN(reporting);
    RUN(listing);
    RUN(comparing);
    RUN(exporting);
    RUN(importing);
    RUN(pushing);
    rbl_buf_free(&recording);
    rbl_buf_free(&objects);
    return check_summary();
}
