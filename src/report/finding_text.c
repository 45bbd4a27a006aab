#include "report/finding_text.h"

#include "analysis/call_path.h"
#include "base/text.h"
#include "profile/generated_names.h"

/* In bytes. */
enum { MAX_NAME = 100, MAX_FILE = 80, MAX_SOURCE = 200, LINE_AND_SIGNS = 16 };

#define EVAL_AT "(eval at "

enum { MAX_CALLERS = 7, MAX_APP_CALLERS = 3 };
enum { MEDIUM_SAMPLES = 25, HIGH_SAMPLES = 100 };

static const struct {
    const char *name, *title;
} KINDS[RBL_FINDING_KINDS] = {
    [RBL_FINDING_FEW_SAMPLES] = {"few_samples", "Too few samples"},
    [RBL_FINDING_CPU_THROTTLED] = {"cpu_throttled", "CPU limit"},
    [RBL_FINDING_CPU_STARVED] = {"cpu_starved", "Waiting for a CPU"},
    [RBL_FINDING_GVL_CONTENTION] = {"gvl_contention", "GVL contention"},
    [RBL_FINDING_LOCK_WAIT] = {"lock_wait", "Waiting on a lock"},
    [RBL_FINDING_IO_WAIT] = {"io_wait", "Waiting on I/O"},
    [RBL_FINDING_POOL_WAIT] = {"pool_wait", "Connection pool too small"},
    [RBL_FINDING_N_PLUS_ONE] = {"n_plus_one", "N+1 queries"},
    [RBL_FINDING_SLOW_QUERY] = {"slow_query", "Slow query"},
    [RBL_FINDING_SEQUENTIAL_IO] = {"sequential_io", "Calls in turn"},
    [RBL_FINDING_REPEATED_RENDER] = {"repeated_render", "Partial in a loop"},
    [RBL_FINDING_TAIL_LATENCY] = {"tail_latency", "Slow tail"},
    [RBL_FINDING_EXCEPTIONS] = {"exceptions", "Many exceptions"},
    [RBL_FINDING_LOGGING] = {"logging", "Logging"},
    [RBL_FINDING_SLOW_BOOT] = {"slow_boot", "Slow boot"},
    [RBL_FINDING_SLOW_TESTS] = {"slow_tests", "Slow tests"},
    [RBL_FINDING_SLOW_REGEXP] = {"slow_regexp", "Slow regexp"},
    [RBL_FINDING_GC_PRESSURE] = {"gc_pressure", "GC pressure"},
    [RBL_FINDING_CPU_BOUND] = {"cpu_bound", "CPU-bound"},
    [RBL_FINDING_DOMINANT_METHOD] = {"dominant_method", "Hot method"},
    [RBL_FINDING_MEMORY_GROWTH] = {"memory_growth", "Memory grows"},
    [RBL_FINDING_MEMORY_SPIKE] = {"memory_spike", "Memory spike"},
    [RBL_FINDING_RETENTION] = {"retained_memory", "Memory is kept"},
    [RBL_FINDING_ALLOCATION] = {"allocation_hotspot", "Many allocations"},
    [RBL_FINDING_RSS_GROWTH] = {"rss_growth", "RSS grows outside the heap"},
};

static size_t written(const rbl_rule_context *context) {
    rbl_out_flush(context->page.out);
    return context->findings->words.len;
}

static rbl_finding *latest(const rbl_rule_context *context) {
    return &context->findings->items[context->findings->len - 1];
}

void rbl_finding_begin(rbl_rule_context *context, rbl_finding finding) {
    finding.name = KINDS[finding.kind].name;
    if (!finding.title) finding.title = KINDS[finding.kind].title;
    finding.group = context->scope.name;
    if (finding.thread == rbl_rule_subject(context) && rbl_rule_spans_threads(context)) finding.thread = NULL;
    finding.parts[RBL_FINDING_STATEMENT].start = written(context);
    context->findings->items[context->findings->len++] = finding;
}

void rbl_finding_name(const rbl_rule_context *context, rbl_function_id function) {
    rbl_page_text(&context->page, rbl_name_of(&context->profile->tables, function), MAX_NAME);
}

/* The last parts of a path that fit in `limit` bytes, and at least its file name. */
static rbl_text tail_of(rbl_text path, size_t limit) {
    while (path.len > limit && memchr(path.bytes, '/', path.len)) rbl_text_split(&path, '/');
    return path;
}

static rbl_string_id path_of(const rbl_tables *tables, rbl_frame_id frame) {
    return rbl_function_at(tables, rbl_frame_at(tables, frame)->function)->file;
}

/* From Ruby 3.3, evaluated code has the file "(eval at FILE:LINE)". That line is the one that can be changed. */
static bool is_evaluated(const rbl_tables *tables, rbl_frame_id frame) {
    rbl_text path = rbl_string_at(tables, path_of(tables, frame));
    return rbl_text_starts(path, EVAL_AT) && rbl_text_ends(path, ")");
}

static rbl_text file_of(const rbl_rule_context *context, rbl_frame_id frame, size_t limit) {
    const rbl_tables *tables = &context->profile->tables;
    rbl_text path = rbl_short_path(context->profile, path_of(tables, frame));
    if (is_evaluated(tables, frame)) {
        path = (rbl_text){path.bytes + strlen(EVAL_AT), path.len - strlen(EVAL_AT) - 1};
        path = rbl_text_after(path, rbl_code_origin_of_path(path).start);
    }
    return tail_of(path, limit);
}

static int32_t line_of(const rbl_tables *tables, rbl_frame_id id) {
    const rbl_frame *frame = rbl_frame_at(tables, id);
    return frame->line ? frame->line : rbl_function_at(tables, frame->function)->line;
}

static void put_place(const rbl_rule_context *context, rbl_frame_id frame, rbl_text name, rbl_text file) {
    int32_t line = line_of(&context->profile->tables, frame);
    rbl_page_text(&context->page, name, MAX_NAME);
    if (file.len == 0) return;
    rbl_out_puts(context->page.out, " (");
    rbl_page_text(&context->page, file, MAX_FILE);
    if (line && !is_evaluated(&context->profile->tables, frame)) rbl_out_printf(context->page.out, ":%d", (int)line);
    rbl_out_char(context->page.out, ')');
}

/* A block is named after its method, since the line number identifies the block. */
static rbl_text name_of(const rbl_rule_context *context, rbl_frame_id frame) {
    const rbl_tables *tables = &context->profile->tables;
    return rbl_enclosing_name(rbl_name_of(tables, rbl_frame_at(tables, frame)->function));
}

void rbl_finding_place(const rbl_rule_context *context, rbl_frame_id frame) {
    put_place(context, frame, name_of(context, frame), file_of(context, frame, MAX_FILE));
}

void rbl_finding_call(const rbl_rule_context *context, const rbl_spot *spot) {
    if (spot->callee && rbl_is_at_least(spot->callee_weight, spot->line_weight, 50)) {
        rbl_finding_name(context, spot->callee);
        rbl_out_puts(context->page.out, ", called from ");
    }
    rbl_finding_place(context, spot->frame);
}

void rbl_finding_subject(const rbl_rule_context *context, const rbl_thread *thread) {
    const rbl_scope *scope = &context->scope;
    if (thread != rbl_rule_subject(context) || scope->kind == RBL_SCOPE_THREAD) {
        rbl_page_thread(&context->page, thread);
    } else if (scope->name) {
        rbl_page_text(&context->page, rbl_string_at(&context->profile->tables, scope->name), MAX_NAME);
    } else {
        rbl_out_puts(context->page.out, scope->kind == RBL_SCOPE_POOL ? "The pool of threads" : "The server");
    }
}

void rbl_finding_job(const rbl_rule_context *context, rbl_labels_id labels) {
    static const char *const KEYS[] = {"job", "route"};
    for (size_t i = 0; i < RBL_COUNT(KEYS); i++) {
        rbl_string_id name = rbl_labels_find(&context->profile->tables, labels, KEYS[i]);
        if (!name) continue;
        rbl_out_printf(context->page.out, " for the %s ", KEYS[i]);
        rbl_page_name(&context->page, name);
        return;
    }
}

void rbl_finding_cost(const rbl_rule_context *context, int64_t time) {
    rbl_out_printf(context->page.out, "%s%s, %s of ", rbl_format_weight(context->profile->mode, time).text,
                   context->profile->mode == RBL_MODE_SAMPLES ? " samples" : "",
                   rbl_format_percent(time, context->times.work).text);
    bool pool = context->scope.kind != RBL_SCOPE_THREAD && !context->scope.name;
    if (pool) rbl_out_puts(context->page.out, context->scope.kind == RBL_SCOPE_POOL ? "the pool's" : "the server's");
    if (!pool) rbl_finding_subject(context, rbl_rule_subject(context));
    rbl_out_printf(context->page.out, "%s %stime", pool ? "" : "'s",
                   context->profile->mode == RBL_MODE_CPU ? "CPU " : "");
}

/* The callers to name, as positions in a path that begins at the finding's place. */
typedef struct {
    const rbl_rule_context *context;
    rbl_call_path path;
    rbl_function_id tree;
    size_t chosen[MAX_CALLERS];
    size_t count, most;
    int64_t room; /* bytes */
} caller_choice;

static rbl_frame_id frame_at(const caller_choice *choice, size_t at) {
    return rbl_stack_at(&choice->context->profile->tables, choice->path.items[at].stack)->frame;
}

static rbl_code_origin origin_at(const caller_choice *choice, size_t at) {
    rbl_function_id function = rbl_stack_function(&choice->context->profile->tables, choice->path.items[at].stack);
    return choice->context->breakdown.app_frames.origins.items[function];
}

/* Only the app's files keep their directories. */
static rbl_text file_at(const caller_choice *choice, size_t at) {
    return file_of(choice->context, frame_at(choice, at),
                   origin_at(choice, at).kind == RBL_CODE_ORIGIN_APP ? MAX_FILE : 0);
}

static bool is_chosen(const caller_choice *choice, size_t at) {
    for (size_t i = 0; i < choice->count; i++) {
        if (choice->chosen[i] == at) return true;
    }
    return false;
}

static void choose(caller_choice *choice, size_t at) {
    if (at == 0 || at >= choice->path.len || choice->count == choice->most || is_chosen(choice, at)) return;
    int64_t size = rbl_min((int64_t)name_of(choice->context, frame_at(choice, at)).len, MAX_NAME) +
                   rbl_min((int64_t)file_at(choice, at).len, MAX_FILE) + LINE_AND_SIGNS;
    if (size > choice->room) return;
    choice->room -= size;
    choice->chosen[choice->count++] = at;
}

/* Skips the app's middleware, which is on every request's stack. */
static void choose_app_callers(caller_choice *choice) {
    bool through_library = false;
    choice->most = MAX_APP_CALLERS;
    for (size_t at = 1; at < choice->path.len; at++) {
        bool in_app = origin_at(choice, at).kind == RBL_CODE_ORIGIN_APP;
        through_library |= !in_app;
        if (in_app && !(through_library && rbl_text_ends(name_of(choice->context, frame_at(choice, at)), "#call")))
            choose(choice, at);
    }
}

/* A fix is likeliest at the app's line, in the direct caller, in the nearest loop, and where one library calls another.
 * For a wait, only the app's line and the method that it called are chosen. */
static void choose_callers(caller_choice *choice, bool waits) {
    size_t entry = 0;
    while (entry < choice->path.len && origin_at(choice, entry).kind != RBL_CODE_ORIGIN_APP) entry++;
    if (entry == 0) {
        choose_app_callers(choice);
        return;
    }
    if (entry < choice->path.len) choice->path.len = entry + 1;
    choose(choice, entry);
    if (waits) {
        choose(choice, entry < choice->path.len ? entry - 1 : 1);
        return;
    }
    size_t tree = 0;
    for (size_t at = 1; at < choice->path.len; at++) {
        if (rbl_method_at(&choice->context->methods, choice->path.items[at].stack) == choice->tree) tree = at;
    }
    choose(choice, tree + 1);
    choose(choice, 1);
    size_t loop = 1;
    while (loop < choice->path.len && !choice->path.items[loop].loops) loop++;
    choose(choice, loop);
    if (entry < choice->path.len) choose(choice, entry - 1);
    for (size_t at = 1; at < choice->path.len; at++) {
        rbl_code_origin caller = origin_at(choice, at);
        if (caller.kind == RBL_CODE_ORIGIN_GEM && !rbl_text_equal(caller.gem, origin_at(choice, at - 1).gem))
            choose(choice, at);
    }
    for (size_t at = 2; at < choice->path.len; at++) {
        if (at != tree) choose(choice, at);
    }
}

static void put_path(rbl_rule_context *context, const rbl_spot *spot, int64_t room) {
    rbl_out *out = context->page.out;
    caller_choice choice = {.context = context, .tree = spot->tree, .most = MAX_CALLERS, .room = room - LINE_AND_SIGNS};
    context->failed |= !rbl_call_path_of(&context->methods, spot->stack, &choice.path);
    rbl_finding_kind kind = latest(context)->kind;
    choose_callers(&choice, kind == RBL_FINDING_IO_WAIT || kind == RBL_FINDING_LOCK_WAIT);
    size_t before = 0;
    for (size_t at = choice.path.len; at-- > 1;) {
        if (!is_chosen(&choice, at)) continue;
        rbl_out_puts(out, !before                                                 ? " Called through "
                          : before - at > 1 || choice.path.items[before].indirect ? " > ... > "
                                                                                  : " > ");
        put_place(context, frame_at(&choice, at), name_of(context, frame_at(&choice, at)), file_at(&choice, at));
        before = at;
    }
    if (before) rbl_out_puts(out, before > 1 || choice.path.items[1].indirect ? " > ..." : ".");
    RBL_VEC_FREE(&choice.path);
}

/* Escapes can make a name several times as long as its limit. */
static void cut_at(const rbl_rule_context *context, size_t limit) {
    rbl_buf *words = &context->findings->words;
    if (written(context) <= limit) return;
    for (words->len = limit - strlen("..."); (words->items[words->len] & 0xC0) == 0x80;) words->len--;
    rbl_out_puts(context->page.out, "...");
}

static void put_confidence(const rbl_rule_context *context, rbl_finding *finding) {
    if (finding->confidence || !rbl_rule_measures_time(context) || !finding->part ||
        finding->kind == RBL_FINDING_CPU_THROTTLED)
        return;
    int64_t samples = finding->part / context->tick;
    finding->confidence = samples >= HIGH_SAMPLES ? "high" : samples >= MEDIUM_SAMPLES ? "medium" : "low";
    if (samples < MEDIUM_SAMPLES) rbl_out_printf(context->page.out, " This rests on only %d samples.", (int)samples);
}

/* A part that is not empty begins with a space, which is not counted. */
static void end_part(const rbl_rule_context *context, rbl_finding_part part) {
    rbl_finding *finding = latest(context);
    size_t start = finding->parts[part - 1].end;
    finding->parts[part].end = written(context);
    finding->parts[part].start = start + (finding->parts[part].end > start);
}

void rbl_finding_end(rbl_rule_context *context, const rbl_spot *spot, const char *step) {
    const rbl_tables *tables = &context->profile->tables;
    rbl_out *out = context->page.out;
    rbl_finding *finding = latest(context);
    size_t limit = finding->parts[RBL_FINDING_STATEMENT].start + RBL_MAX_FINDING_TEXT - (step ? strlen(step) + 1 : 0);
    rbl_frame_id frame = spot ? spot->frame : 0;
    if (frame) {
        finding->function = rbl_frame_at(tables, frame)->function;
        finding->line = line_of(tables, frame);
        finding->entry = spot->entry;
    }
    rbl_out_char(out, '.');
    put_confidence(context, finding);
    cut_at(context, limit - LINE_AND_SIGNS);
    finding->parts[RBL_FINDING_STATEMENT].end = written(context);
    if (spot && spot->stack) put_path(context, spot, (int64_t)limit - (int64_t)written(context));
    cut_at(context, limit);
    end_part(context, RBL_FINDING_PATH);
    if (step) rbl_out_printf(out, " %s", step);
    end_part(context, RBL_FINDING_STEP);
    rbl_text source = frame && context->sources ? rbl_rule_source_line(context, frame) : rbl_text_of("");
    if (source.len) rbl_out_char(out, ' ');
    rbl_page_text(&context->page, source, MAX_SOURCE);
    end_part(context, RBL_FINDING_SOURCE);
}
