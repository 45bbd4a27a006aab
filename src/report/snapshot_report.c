#include "report/snapshot_report.h"

#include "base/escape.h"
#include "base/hash_map.h"
#include "profile/lock_log.h"
#include "report/text_format.h"

enum { MAX_COMMAND = 200, FEWEST_FOLDED = 3 };

const rbl_thread *rbl_snapshot_lock_holder(const rbl_profile *profile, const rbl_thread *waiter) {
    rbl_lock_waits waits = rbl_lock_waits_of(profile, waiter);
    return waits.len ? &profile->threads.items[waits.items->holder] : NULL;
}

static void put_thread(const rbl_page *page, const rbl_sample *sample) {
    const rbl_thread *thread = &page->profile->threads.items[sample->thread];
    rbl_page_style(page, RBL_STYLE_HEADING);
    rbl_out_puts(page->out, "Thread ");
    rbl_page_thread(page, thread);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    if (thread->tid) rbl_out_printf(page->out, ", tid %u", (unsigned)thread->tid);
    if (thread->ractor > 1) rbl_out_printf(page->out, ", Ractor %u", (unsigned)thread->ractor);
    if (sample->fiber) rbl_out_puts(page->out, ", in a fiber");
    const rbl_thread *holder = rbl_snapshot_lock_holder(page->profile, thread);
    if (holder) {
        rbl_out_puts(page->out, ": idle: waiting for a lock that ");
        rbl_page_thread(page, holder);
        rbl_out_puts(page->out, " holds\n");
        return;
    }
    rbl_out_printf(page->out, ": %s%s\n", rbl_state_phrase(sample->state),
                   rbl_state_holds_gvl(sample->state) ? ", and holds the GVL" : "");
}

static void put_frames(const rbl_page *page, rbl_stack_id id) {
    const rbl_tables *tables = &page->profile->tables;
    while (id) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        int64_t repeats = 1;
        for (id = stack->parent; id && rbl_stack_at(tables, id)->frame == stack->frame; repeats++) {
            id = rbl_stack_at(tables, id)->parent;
        }
        for (int64_t i = 0; i < (repeats < FEWEST_FOLDED ? repeats : 1); i++) {
            rbl_out_puts(page->out, "    ");
            rbl_page_frame(page, stack->frame);
            if (repeats >= FEWEST_FOLDED) rbl_out_printf(page->out, "  (%s times)", rbl_format_count(repeats).text);
            rbl_out_char(page->out, '\n');
        }
    }
}

void rbl_snapshot_heading(const rbl_page *page) {
    const rbl_profile *profile = page->profile;
    rbl_text version = rbl_profile_attribute(profile, "ruby");
    rbl_out_printf(page->out, "Process %u, Ruby%s%s, %s thread%s: ", (unsigned)profile->processes.items[0].pid,
                   version.len ? " " : "", version.bytes, rbl_format_count((int64_t)profile->threads.len).text,
                   rbl_plural((int64_t)profile->threads.len));
    rbl_page_text(page, rbl_profile_attribute(profile, "command"), MAX_COMMAND);
    rbl_out_char(page->out, '\n');
}

bool rbl_stacks_text(const rbl_profile *profile, bool colour, rbl_out *out) {
    rbl_page page = rbl_page_of(profile, out, colour);
    rbl_snapshot_heading(&page);

    /* Samples with the same stack and state are chained from the first to the last, by index + 1. */
    const rbl_sample *samples = profile->samples.items;
    rbl_map first = {0};
    rbl_ids next = {0};
    bool done = RBL_VEC_EXTEND(&next, profile->samples.len);
    for (size_t i = profile->samples.len; done && i-- > 0;) {
        uint64_t key = (uint64_t)samples[i].stack * RBL_STATES + samples[i].state;
        next.items[i] = rbl_map_get(&first, key);
        done = rbl_map_put(&first, key, (uint32_t)i + 1);
    }
    for (size_t i = 0; done && i < profile->samples.len; i++) {
        if (rbl_map_get(&first, (uint64_t)samples[i].stack * RBL_STATES + samples[i].state) != i + 1) continue;
        rbl_out_char(out, '\n');
        for (size_t at = i + 1; at; at = next.items[at - 1]) put_thread(&page, &samples[at - 1]);
        put_frames(&page, samples[i].stack);
    }
    rbl_map_free(&first);
    RBL_VEC_FREE(&next);
    return done;
}

static void put_json_frame(const rbl_tables *tables, rbl_frame_id id, rbl_out *out) {
    const rbl_frame *frame = rbl_frame_at(tables, id);
    const rbl_function *function = rbl_function_at(tables, frame->function);
    rbl_out_puts(out, "{\"name\": ");
    rbl_out_json(out, rbl_string_at(tables, function->name));
    rbl_out_puts(out, ", \"file\": ");
    if (function->file) rbl_out_json(out, rbl_string_at(tables, function->file));
    rbl_out_puts(out, function->file ? ", \"line\": " : "null, \"line\": ");
    if (frame->line) rbl_out_int(out, frame->line);
    rbl_out_printf(out, "%s, \"kind\": \"%s\"}", frame->line ? "" : "null", rbl_kind_name(function->kind));
}

static void put_json_process(const rbl_profile *profile, rbl_out *out) {
    rbl_text version = rbl_profile_attribute(profile, "ruby");
    rbl_out_puts(out, version.len ? "\"ruby\": " : "\"ruby\": null");
    if (version.len) rbl_out_json(out, version);
    rbl_out_puts(out, ", \"command\": ");
    rbl_out_json(out, rbl_profile_attribute(profile, "command"));
}

static void put_json_thread(const rbl_profile *profile, const rbl_sample *sample, rbl_out *out) {
    const rbl_tables *tables = &profile->tables;
    const rbl_thread *thread = &profile->threads.items[sample->thread];
    const rbl_thread *holder = rbl_snapshot_lock_holder(profile, thread);
    rbl_out_printf(out,
                   "\n  {\"pid\": %u, \"tid\": %u, \"name\": ", (unsigned)profile->processes.items[thread->process].pid,
                   (unsigned)thread->tid);
    rbl_out_json(out, rbl_string_at(tables, thread->name));
    rbl_out_puts(out, thread->place ? ", \"place\": " : ", \"place\": null");
    if (thread->place) rbl_out_json(out, rbl_string_at(tables, thread->place));
    if (holder) {
        rbl_out_printf(out, ", \"lock_holder\": {\"tid\": %u, \"name\": ", (unsigned)holder->tid);
        rbl_out_json(out, rbl_string_at(tables, holder->name));
        rbl_out_char(out, '}');
    }
    rbl_out_printf(out, ", \"state\": \"%s\", \"ractor\": %u, \"frames\": [", rbl_state_name(sample->state),
                   (unsigned)thread->ractor);
    for (rbl_stack_id id = sample->stack; id; id = rbl_stack_at(tables, id)->parent) {
        rbl_out_puts(out, id == sample->stack ? "\n    " : ",\n    ");
        put_json_frame(tables, rbl_stack_at(tables, id)->frame, out);
    }
    rbl_out_puts(out, "]}");
}

void rbl_stacks_json(const rbl_profile *profiles, size_t count, rbl_out *out) {
    rbl_out_char(out, '{');
    put_json_process(profiles, out);
    rbl_out_puts(out, ", \"processes\": [");
    for (size_t i = 0; i < count; i++) {
        rbl_out_printf(out, "%s{\"pid\": %u, ", i ? ", " : "", (unsigned)profiles[i].processes.items[0].pid);
        put_json_process(&profiles[i], out);
        rbl_out_char(out, '}');
    }
    rbl_out_puts(out, "], \"threads\": [");
    for (const rbl_profile *profile = profiles; profile < profiles + count; profile++) {
        for (size_t i = 0; i < profile->samples.len; i++) {
            if (i || profile != profiles) rbl_out_char(out, ',');
            put_json_thread(profile, &profile->samples.items[i], out);
        }
    }
    rbl_out_puts(out, "]}\n");
}
