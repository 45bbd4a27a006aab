#include "report/text_format.h"

#include "analysis/totals.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Bytes of a name or a path. JSON has them whole. */
enum { UTF8_TAIL_MAX = 3 };

rbl_formatted rbl_format_time(int64_t time) {
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"ns", 1}, {"us", RBL_US}, {"ms", RBL_MS}, {"s", RBL_SECOND}};
    rbl_formatted word = {"0s"};
    if (time <= 0) return word;
    size_t unit = 0;
    while (unit + 1 < RBL_COUNT(units) && rbl_ratio(time, units[unit].length, 1) >= 1000) unit++;

    /* Three significant digits, without trailing zeros. */
    int digits = 2;
    int64_t scale = 100;
    for (; digits > 0 && rbl_ratio(time, units[unit].length, scale) >= 1000; scale /= 10) digits--;
    int64_t value = rbl_ratio(time, units[unit].length, scale);
    for (; digits > 0 && value % 10 == 0; scale /= 10, value /= 10) digits--;
    (void)snprintf(word.text, sizeof word.text, "%" PRId64 "%s%.*d%s", value / scale, digits ? "." : "", digits,
                   (int)(value % scale), units[unit].name);
    return word;
}

rbl_formatted rbl_format_count(int64_t count) {
    char digits[24];
    int len = snprintf(digits, sizeof digits, "%" PRId64, count);
    rbl_formatted word = {""};
    char *at = word.text;
    for (int i = 0; i < len; i++) {
        if (i > 0 && (len - i) % 3 == 0) *at++ = ',';
        *at++ = digits[i];
    }
    return word;
}

rbl_formatted rbl_format_bytes(int64_t bytes) {
    static const char *const units[] = {"B", "KB", "MB", "GB", "TB"};
    size_t unit = 0;
    int64_t size = 1;
    for (; unit + 1 < RBL_COUNT(units) && rbl_ratio(bytes, size, 10) >= 10000; unit++) size *= 1000;
    rbl_formatted word;
    int64_t tenths = rbl_ratio(bytes, size, 10);
    (void)snprintf(word.text, sizeof word.text, "%d%s%.*d %s", (int)(tenths / 10), unit ? "." : "", unit ? 1 : 0,
                   (int)(tenths % 10), units[unit]);
    return word;
}

rbl_formatted rbl_format_percent(int64_t part, int64_t whole) {
    rbl_formatted word = {"<0.1%"};
    int64_t tenths = rbl_ratio(part, whole, 1000);
    if (tenths == 0 && part > 0 && whole > 0) return word;
    (void)snprintf(word.text, sizeof word.text, "%" PRId64 ".%d%%", tenths / 10, (int)(tenths % 10));
    return word;
}

rbl_formatted rbl_format_points(double fraction) {
    rbl_formatted word;
    long long tenths = llround(fmin(fabs(fraction), INT32_MAX) * 1000);
    (void)snprintf(word.text, sizeof word.text, "%c%lld.%d", fraction < 0 ? '-' : '+', tenths / 10, (int)(tenths % 10));
    return word;
}

rbl_formatted rbl_format_weight(rbl_mode mode, int64_t weight) {
    if (mode == RBL_MODE_BYTES) return rbl_format_bytes(weight);
    return rbl_mode_counts_objects(mode) ? rbl_format_count(weight) : rbl_format_time(weight);
}

int rbl_weight_width(rbl_mode mode, int64_t whole) {
    if (mode == RBL_MODE_BYTES) return 8;
    return rbl_mode_counts_objects(mode) ? (int)rbl_max(7, (int64_t)strlen(rbl_format_count(whole).text)) : 7;
}

const char *rbl_state_phrase(rbl_state state) {
    static const char *const phrases[RBL_STATES] = {
        [RBL_STATE_RUNNING] = "running Ruby",        [RBL_STATE_NATIVE] = "in native code, without the GVL",
        [RBL_STATE_WAITING] = "waiting for the GVL", [RBL_STATE_IDLE] = "idle: asleep, or waiting for I/O or a lock",
        [RBL_STATE_GC] = "collecting garbage",
    };
    return phrases[state];
}

rbl_page rbl_page_of(const rbl_profile *profile, rbl_out *out, bool colour) {
    return (rbl_page){.profile = profile, .out = out, .colour = colour, .many_pids = rbl_has_several_pids(profile)};
}

void rbl_page_style(const rbl_page *page, rbl_style style) {
    static const char *const codes[] = {"\033[0m", "\033[1m", "\033[2m", "\033[33m"};
    if (page->colour) rbl_out_puts(page->out, codes[style]);
}

void rbl_page_text(const rbl_page *page, rbl_text text, size_t limit) {
    bool cut = text.len > limit;
    if (cut) text.len = limit;
    for (int i = 0; cut && i < UTF8_TAIL_MAX && text.len > 0 && (text.bytes[text.len] & 0xC0) == 0x80; i++) text.len--;
    rbl_out_printable(page->out, text, NULL);
    if (cut) rbl_out_puts(page->out, "...");
}

void rbl_page_name(const rbl_page *page, rbl_string_id name) {
    rbl_page_text(page, rbl_string_at(&page->profile->tables, name), RBL_SHOWN_NAME);
}

void rbl_page_thread(const rbl_page *page, const rbl_thread *thread) {
    rbl_page_name(page, thread->name);
    if (thread->place) {
        rbl_out_puts(page->out, " (");
        rbl_page_text(page, rbl_thread_short_place(page->profile, thread), RBL_SHOWN_NAME);
        rbl_out_char(page->out, ')');
    }
    if (!page->many_pids) return;
    rbl_out_printf(page->out, " (pid %" PRIu32 ")", page->profile->processes.items[thread->process].pid);
}

static void put_place(const rbl_page *page, const rbl_function *function, int32_t line) {
    rbl_page_name(page, function->name);
    if (!function->file) return;
    rbl_out_puts(page->out, "  ");
    rbl_page_style(page, RBL_STYLE_FAINT);
    rbl_page_text(page, rbl_short_path(page->profile, function->file), RBL_SHOWN_NAME);
    if (line) rbl_out_printf(page->out, ":%" PRId32, line);
    rbl_page_style(page, RBL_STYLE_PLAIN);
}

void rbl_page_line(const rbl_page *page, rbl_function_id id, int32_t line) {
    const rbl_function *function = rbl_function_at(&page->profile->tables, id);
    put_place(page, function, line ? line : function->line);
}

void rbl_page_function(const rbl_page *page, rbl_function_id id) {
    rbl_page_line(page, id, 0);
}

void rbl_page_frame(const rbl_page *page, rbl_frame_id id) {
    const rbl_frame *frame = rbl_frame_at(&page->profile->tables, id);
    put_place(page, rbl_function_at(&page->profile->tables, frame->function), frame->line);
}

void rbl_page_mention(const rbl_page *page, rbl_function_id id, int32_t line) {
    const rbl_function *function = rbl_function_at(&page->profile->tables, id);
    rbl_page_name(page, function->name);
    if (!function->file) return;
    rbl_out_puts(page->out, " (");
    rbl_page_text(page, rbl_short_path(page->profile, function->file), RBL_SHOWN_NAME);
    if (line || function->line) rbl_out_printf(page->out, ":%" PRId32, line ? line : function->line);
    rbl_out_char(page->out, ')');
}

void rbl_page_file_line(const rbl_page *page, rbl_frame_id id) {
    const rbl_frame *frame = rbl_frame_at(&page->profile->tables, id);
    const rbl_function *function = rbl_function_at(&page->profile->tables, frame->function);
    rbl_page_text(page, rbl_short_path(page->profile, function->file), RBL_SHOWN_NAME);
    rbl_out_printf(page->out, ":%" PRId32, frame->line ? frame->line : function->line);
}

void rbl_page_begin_heading(const rbl_page *page) {
    rbl_out_char(page->out, '\n');
    rbl_page_style(page, RBL_STYLE_HEADING);
}

void rbl_page_end_heading(const rbl_page *page, const char *columns) {
    rbl_page_style(page, RBL_STYLE_PLAIN);
    rbl_out_char(page->out, '\n');
    rbl_page_columns(page, columns);
}

void rbl_page_more(const rbl_page *page, size_t rows, size_t shown, const char *hint) {
    if (rows > shown)
        rbl_out_printf(page->out, "  %s more (%s)\n", rbl_format_count((int64_t)(rows - shown)).text, hint);
}

void rbl_page_columns(const rbl_page *page, const char *columns) {
    rbl_page_style(page, RBL_STYLE_FAINT);
    rbl_out_puts(page->out, columns);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    rbl_out_char(page->out, '\n');
}
