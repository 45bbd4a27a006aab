#include "report/report_header.h"

#include "analysis/cpu_waits.h"
#include "analysis/gvl_blame.h"
#include "analysis/totals.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "base/time_parser.h"
#include "report/findings.h"
#include "report/memory_timeline_report.h"

enum { MAX_COMMAND = 200, MAX_ATTRIBUTE = 60, MAX_HOLDERS = 5, MAX_FINDINGS = 5 };

/* A wait for a CPU is shown if it exceeds 1/NOTABLE_WAIT_PARTS of the thread's time. */
enum { NOTABLE_WAIT_PARTS = 20 };

static void put_attribute(const rbl_page *page, const char *before, const char *key, const char *after) {
    rbl_text attribute = rbl_profile_attribute(page->profile, key);
    if (attribute.len == 0) return;
    rbl_out_puts(page->out, before);
    rbl_page_text(page, attribute, MAX_ATTRIBUTE);
    rbl_out_puts(page->out, after);
}

static bool put_title(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    rbl_map pids = {0};
    bool done = true;
    for (size_t i = 0; i < profile->processes.len; i++) done &= rbl_map_put(&pids, profile->processes.items[i].pid, 1);
    rbl_text command = rbl_profile_attribute(profile, "command");
    rbl_page_style(page, RBL_STYLE_HEADING);
    rbl_page_text(page, command.len ? command : rbl_text_of("A Ruby program"), MAX_COMMAND);
    rbl_page_style(page, RBL_STYLE_PLAIN);

    char began[RBL_UTC_SIZE];
    if (rbl_profile_has_attribute(profile, "engine", "import")) {
        put_attribute(page, "\nImported from ", "format", "");
    } else if (pids.len == 1) {
        rbl_out_printf(page->out, "\nProcess %u", (unsigned)profile->processes.items[0].pid);
    } else {
        rbl_out_printf(page->out, "\n%s processes", rbl_format_count((int64_t)pids.len).text);
    }
    put_attribute(page, " on ", "host", "");
    put_attribute(page, ", Ruby ", "ruby", "");
    if (profile->epoch) rbl_out_printf(page->out, ", from %s", rbl_utc_format(profile->epoch, began));
    rbl_out_puts(page->out, ".\n");
    rbl_map_free(&pids);
    return done;
}

/* Writes the interval, or a range: intervals differ between merged recordings, and under --max-overhead. */
static void put_intervals(const rbl_page *page) {
    int64_t shortest = INT64_MAX;
    int64_t longest = 0;
    for (size_t i = 0; i < page->profile->processes.len; i++) {
        const rbl_process *process = &page->profile->processes.items[i];
        if (!process->interval || (process->start == process->end && page->profile->duration > 0)) continue;
        shortest = rbl_min(shortest, process->interval);
        longest = rbl_max(longest, rbl_max(process->interval, process->longest_interval));
    }
    if (longest) rbl_out_printf(page->out, ", every %s", rbl_format_time(shortest).text);
    if (longest > shortest) rbl_out_printf(page->out, " to %s", rbl_format_time(longest).text);
}

void rbl_summary_recording(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    if (profile->mode == RBL_MODE_SAMPLES) {
        rbl_out_puts(page->out, "Counts of samples, with no times");
    } else {
        rbl_out_printf(page->out, "Recorded %s in %s mode", rbl_format_time(profile->duration).text,
                       rbl_mode_name(profile->mode));
    }
    if (!rbl_profile_has_attribute(profile, "engine", "import")) put_attribute(page, " with the ", "engine", " engine");
    if (profile->mode != RBL_MODE_SYSCALL) put_intervals(page);
    int64_t every = rbl_profile_every(profile);
    if (every == 1) rbl_out_puts(page->out, ", every object");
    if (every > 1) rbl_out_printf(page->out, ", one object in %s", rbl_format_count(every).text);
    rbl_out_printf(page->out, ": %s thread%s%s.\n", rbl_format_count((int64_t)profile->threads.len).text,
                   rbl_plural((int64_t)profile->threads.len), profile->filtered ? ", after filters" : "");
}

void rbl_summary_ticks(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    if (rbl_profile_has_attribute(profile, "ticks", "estimated")) {
        rbl_out_printf(page->out, "Samples: perhaps %s; the file does not count them.",
                       rbl_format_count(profile->recorded).text);
        return;
    }
    rbl_out_printf(page->out, "Samples: %s of %s %s recorded", rbl_format_count(profile->recorded).text,
                   rbl_format_count(profile->expected).text,
                   profile->mode == RBL_MODE_SYSCALL        ? "calls"
                   : rbl_mode_counts_objects(profile->mode) ? rbl_mode_unit(profile->mode)
                                                            : "ticks");
    for (size_t i = 0; i < profile->lost.len; i++) {
        rbl_out_printf(page->out, "%s %s ", i ? "," : "; lost:", rbl_format_count(profile->lost.items[i].ticks).text);
        rbl_page_name(page, profile->lost.items[i].reason);
    }
    rbl_out_puts(page->out, profile->lost.len ? "." : ", none lost.");
    for (size_t i = 0; i < profile->lost.len; i++) {
        if (rbl_text_is(rbl_string_at(&profile->tables, profile->lost.items[i].reason), "ractors"))
            rbl_out_puts(page->out, " Objects cannot be sampled beside a Ractor, so that paused while one ran.");
    }
}

static void put_finding_part(const rbl_page *page, const char *before, rbl_text words) {
    if (words.len == 0) return;
    rbl_out_puts(page->out, before);
    rbl_page_text(page, words, SIZE_MAX);
    rbl_out_char(page->out, '\n');
}

static bool put_findings(const rbl_page *page, rbl_analysis *analysis) {
    rbl_findings findings = {0};
    bool done = rbl_findings_in(analysis, &(rbl_source_map){0}, &findings);
    for (const rbl_finding *finding = findings.items;
         finding < findings.items + findings.len && finding < findings.items + MAX_FINDINGS; finding++) {
        rbl_text parts[RBL_FINDING_PARTS];
        for (rbl_finding_part i = 0; i < RBL_FINDING_PARTS; i++) parts[i] = rbl_finding_words(&findings, finding, i, i);
        rbl_out_char(page->out, '\n');
        rbl_page_style(page, RBL_STYLE_HEADING);
        rbl_out_printf(page->out, "%s: ", finding->title);
        rbl_page_style(page, RBL_STYLE_PLAIN);
        put_finding_part(page, "", parts[RBL_FINDING_STATEMENT]);
        put_finding_part(page, "  ", parts[RBL_FINDING_PATH]);
        if (parts[RBL_FINDING_SOURCE].len) rbl_out_printf(page->out, "  %5d", (int)finding->line);
        put_finding_part(page, " | ", parts[RBL_FINDING_SOURCE]);
        put_finding_part(page, "  Next: ", parts[RBL_FINDING_STEP]);
    }
    if (findings.len > MAX_FINDINGS)
        rbl_out_printf(page->out, "\n%zu lesser findings are in --json.\n", findings.len - MAX_FINDINGS);
    rbl_buf_free(&findings.words);
    return done;
}

/* The time that a thread waited for a CPU is a row of its own, and is taken out of the states that hold the GVL. */
static bool put_states(const rbl_page *page, rbl_analysis *analysis, uint32_t index) {
    enum { CPU_WAIT = RBL_STATES, ROWS };
    const rbl_thread *thread = &page->profile->threads.items[index];
    int64_t time = rbl_thread_time(thread);
    bool done = rbl_analysis_need(analysis, RBL_NEED_METHODS);
    int64_t left[ROWS] = {0};
    memcpy(left, thread->states, sizeof thread->states);
    int64_t held = left[RBL_STATE_RUNNING] + left[RBL_STATE_GC];
    int64_t wait =
        done ? rbl_min(rbl_cpu_wait_of(page->profile, &analysis->methods, &(rbl_scope){.thread = index}), held) : 0;
    if (time == 0) return done;
    if (wait > time / NOTABLE_WAIT_PARTS) {
        int64_t in_gc = rbl_scale(wait, left[RBL_STATE_GC], held);
        left[RBL_STATE_GC] -= in_gc;
        left[RBL_STATE_RUNNING] -= wait - in_gc;
        left[CPU_WAIT] = wait;
    }
    rbl_out_puts(page->out, "\nThread ");
    rbl_page_thread(page, thread);
    rbl_out_printf(page->out, " spent %s%s:\n", rbl_format_time(time).text,
                   page->profile->mode == RBL_MODE_SYSCALL ? " in system calls" : "");
    for (;;) {
        size_t most = 0;
        for (size_t i = 1; i < ROWS; i++) most = left[i] > left[most] ? i : most;
        if (left[most] <= 0) return done;
        rbl_out_printf(page->out, "  %6s %7s  %s\n", rbl_format_percent(left[most], time).text,
                       rbl_format_time(left[most]).text,
                       most == CPU_WAIT ? "holding the GVL, but waiting for a CPU" : rbl_state_phrase((rbl_state)most));
        left[most] = 0;
    }
}

static void put_holder(const rbl_page *page, const rbl_gvl_row *row, int64_t waited) {
    rbl_out_printf(page->out, "  %6s %7s  ", rbl_format_percent(row->time, waited).text,
                   rbl_format_time(row->time).text);
    rbl_page_thread(page, row->holder);
    if (row->function) {
        rbl_out_puts(page->out, " in ");
        rbl_page_function(page, row->function);
    } else if (page->profile->mode == RBL_MODE_WALL) {
        rbl_out_puts(page->out, " in ");
        rbl_out_puts(page->out, RBL_NAME_OTHER);
    }
    rbl_out_char(page->out, '\n');
}

static bool put_holders(const rbl_page *page, rbl_analysis *analysis, uint32_t focus) {
    int64_t waited = page->profile->threads.items[focus].states[RBL_STATE_WAITING];
    rbl_gvl_rows rows = *rbl_analysis_gvl(analysis, focus);
    int64_t blamed = 0;
    for (size_t i = 0; i < rows.len; i++) blamed += rows.items[i].time;
    waited = rbl_max(waited, blamed);

    if (rows.len > 0) rbl_out_puts(page->out, "While it waited, the GVL was held by:\n");
    for (size_t i = 0; i < rows.len && i < MAX_HOLDERS; i++) {
        put_holder(page, &rows.items[i], waited);
        blamed -= rows.items[i].time;
    }
    if (blamed > 0) {
        rbl_out_printf(page->out, "  %6s %7s  other threads and methods, which --json lists\n",
                       rbl_format_percent(blamed, waited).text, rbl_format_time(blamed).text);
    }
    if (waited > 0 && page->profile->mode != RBL_MODE_WALL) {
        rbl_out_puts(page->out, "Record in wall mode to see who held the GVL while it waited, and in which method.\n");
    }
    return !analysis->failed;
}

static void put_gc(const rbl_page *page) {
    int64_t gc = 0;
    int64_t running = 0;
    for (size_t i = 0; i < page->profile->threads.len; i++) {
        gc += page->profile->threads.items[i].states[RBL_STATE_GC];
        running += page->profile->threads.items[i].states[RBL_STATE_RUNNING];
    }
    if (gc == 0) {
        rbl_out_puts(page->out, "No garbage collection was seen.\n");
        return;
    }
    rbl_out_printf(page->out, "Garbage collection took %s, %s of the time that any thread held the GVL.\n",
                   rbl_format_time(gc).text, rbl_format_percent(gc, gc + running).text);
}

static bool put_native(const rbl_page *page) {
    int64_t truncated = 0;
    int64_t all = 0;
    if (rbl_profile_attribute(page->profile, "native").len == 0) return true;
    if (!rbl_total_truncated(page->profile, &truncated, &all)) return false;
    if (truncated == 0) return rbl_out_puts(page->out, "C frames are shown, and no stack is cut short.\n"), true;
    rbl_out_printf(
        page->out,
        "C frames are shown. For %s, %s of the time, some could not be read: those stacks have (truncated).\n",
        rbl_format_time(truncated).text, rbl_format_percent(truncated, all).text);
    return true;
}

static void put_caution(const rbl_page *page, rbl_text text) {
    rbl_page_style(page, RBL_STYLE_WARNING);
    rbl_page_text(page, text, SIZE_MAX);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    rbl_out_char(page->out, '\n');
}

/* Warns of how the recording method limits the accuracy of the numbers. */
static void put_caveats(const rbl_page *page) {
    static const struct {
        const char *key, *value, *lines[2];
    } caveats[] = {
        {"walker",
         "public",
         {"This Ruby has no layout table, or it failed its check, so stacks were taken at safe points through the "
          "public API:",
          "blocks are not told from their methods, and long C calls may be charged to their caller."}},
        {"pauses",
         "none",
         {"No thread was paused. Where the top of a running stack would not stand still, it is (lost).", NULL}},
        {"states", "sampled", {"Thread states were sampled at each tick, not counted at each change.", NULL}},
        {"also", "alloc", {"Allocations were sampled too, and --mode alloc shows them.", NULL}},
    };
    for (size_t i = 0; i < RBL_COUNT(caveats); i++) {
        if (!rbl_profile_has_attribute(page->profile, caveats[i].key, caveats[i].value)) continue;
        for (size_t line = 0; line < RBL_COUNT(caveats[i].lines) && caveats[i].lines[line]; line++) {
            put_caution(page, rbl_text_of(caveats[i].lines[line]));
        }
    }
}

static bool put_notes(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    rbl_map seen = {0};
    bool done = true;
    for (size_t i = 0; done && i < profile->processes.len; i++) {
        rbl_string_id note = rbl_labels_find(&profile->tables, profile->processes.items[i].attributes, "note");
        if (!note || rbl_map_get(&seen, note)) continue;
        put_caution(page, rbl_string_at(&profile->tables, note));
        done = rbl_map_put(&seen, note, 1);
    }
    rbl_map_free(&seen);
    return done;
}

static bool put_footer(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    bool imported = rbl_profile_has_attribute(profile, "engine", "import");
    int64_t cost = rbl_total_cost(profile);
    rbl_summary_ticks(page);
    rbl_out_char(page->out, '\n');
    if (!imported) {
        rbl_out_printf(page->out, "The profiler's own cost was %s of CPU time, %s of the duration, %s.\n",
                       rbl_format_time(cost).text, rbl_format_percent(cost, profile->duration).text,
                       rbl_mode_counts_objects(profile->mode) ? "not counting Ruby's call of its hook"
                       : rbl_profile_has_attribute(profile, "engine", "inproc")
                           ? "not counting the kernel's signal delivery"
                       : rbl_profile_has_attribute(profile, "engine", "bpf") ? "with its program in the kernel"
                                                                             : "outside the program");
    }
    if (!put_native(page)) return false;
    put_caveats(page);
    return put_notes(page);
}

bool rbl_summary_findings(const rbl_page *page, rbl_analysis *analysis) {
    if (!put_title(page)) return false;
    rbl_summary_recording(page);
    return put_findings(page, analysis);
}

bool rbl_summary_states(const rbl_page *page, rbl_analysis *analysis) {
    const rbl_profile *profile = page->profile;
    bool has_states = !rbl_profile_has_attribute(profile, "states", "unknown");
    if (profile->threads.len > 0 && has_states) {
        uint32_t focus = rbl_profile_focus(profile);
        return put_states(page, analysis, focus) && put_holders(page, analysis, focus);
    }
    return true;
}

bool rbl_summary_footer(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    bool has_states = !rbl_profile_has_attribute(profile, "states", "unknown");
    rbl_out_char(page->out, '\n');
    if (profile->mode != RBL_MODE_SYSCALL && has_states && !rbl_profile_has_attribute(profile, "engine", "import"))
        put_gc(page);
    return rbl_page_memory_timeline(page) && put_footer(page);
}

bool rbl_summary_notes(const rbl_profile *profile, rbl_buf *lines) {
    rbl_page page = rbl_page_of(profile, rbl_out_memory(lines), false);
    if (!page.out) return false;
    rbl_summary_recording(&page);
    bool done = put_footer(&page);
    return rbl_out_close(page.out, NULL) == RBL_OK && done;
}
