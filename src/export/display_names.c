#include "export/display_names.h"

#include "base/text.h"
#include "profile/generated_names.h"
#include "report/text_format.h"

#include <stdio.h>

rbl_text rbl_function_name(const rbl_tables *tables, rbl_function_id function) {
    rbl_string_id name = rbl_function_at(tables, function)->name;
    return name ? rbl_string_at(tables, name) : rbl_text_of("(unnamed)");
}

static bool is_main(rbl_text name) {
    return rbl_text_is(rbl_enclosing_name(name), "<main>");
}

/* A thread's or a fiber's stack may begin in a block of `<main>`, and any under native frames. */
rbl_string_id rbl_main_script(const rbl_tables *tables) {
    rbl_string_id script = 0;
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        rbl_function_id function = rbl_stack_function(tables, id);
        rbl_string_id file = rbl_function_at(tables, function)->file;
        rbl_stack_id parent = rbl_stack_at(tables, id)->parent;
        if (!file || !is_main(rbl_name_of(tables, function))) continue;
        if (parent && rbl_function_at(tables, rbl_stack_function(tables, parent))->kind != RBL_KIND_NATIVE) continue;
        if (script && file != script) return 0;
        script = file;
    }
    return script;
}

rbl_text rbl_function_title(const rbl_profile *profile, rbl_function_id function, rbl_string_id script, rbl_buf *buf) {
    rbl_text name = rbl_function_name(&profile->tables, function);
    rbl_string_id file = rbl_function_at(&profile->tables, function)->file;
    if (!file || !rbl_name_is_of_file(name) || (is_main(name) && file == script)) return name;
    rbl_text path = rbl_short_path(profile, file);
    buf->len = 0;
    rbl_buf_put(buf, name.bytes, name.len);
    rbl_buf_puts(buf, " (");
    rbl_buf_put(buf, path.bytes, path.len);
    rbl_buf_puts(buf, ")");
    return rbl_buf_text(buf);
}

static void put_note(rbl_buf *buf, const char *what, uint32_t number) {
    char note[32];
    (void)snprintf(note, sizeof note, " (%s %u)", what, (unsigned)number);
    rbl_buf_puts(buf, note);
}

rbl_text rbl_thread_title(const rbl_profile *profile, uint32_t thread, bool with_pid, rbl_buf *buf) {
    const rbl_thread *about = &profile->threads.items[thread];
    rbl_text name = rbl_string_at(&profile->tables, about->name);
    buf->len = 0;
    rbl_buf_put(buf, name.bytes, name.len);
    if (about->place) {
        rbl_text place = rbl_thread_short_place(profile, about);
        rbl_buf_puts(buf, " (");
        rbl_buf_put(buf, place.bytes, place.len);
        rbl_buf_puts(buf, ")");
    }
    if (about->ractor > 1) put_note(buf, "Ractor", about->ractor);
    if (with_pid) put_note(buf, "pid", profile->processes.items[about->process].pid);
    return rbl_buf_text(buf);
}

rbl_text rbl_profile_title(const rbl_profile *profile) {
    rbl_text command = rbl_profile_attribute(profile, "command");
    return command.len ? command : rbl_text_of("ruby");
}

void rbl_put_shortened(rbl_out *out, rbl_text text, size_t limit, rbl_replacer *replace) {
    bool cut = text.len > limit;
    if (cut) {
        text.len = limit;
        while (text.len > 0 && (text.bytes[text.len] & 0xC0) == 0x80) text.len--; /* not within a character */
    }
    rbl_out_printable(out, text, replace);
    if (cut) rbl_out_puts(out, "…");
}

bool rbl_names_init(rbl_names *names) {
    *names = (rbl_names){0};
    names->out = rbl_out_memory(&names->scratch);
    return names->out != NULL;
}

uint32_t rbl_names_take(rbl_names *names) {
    rbl_out_flush(names->out);
    uint32_t id = rbl_strings_intern(&names->strings, rbl_buf_text(&names->scratch));
    names->scratch.len = 0;
    return id;
}

uint32_t rbl_names_add(rbl_names *names, rbl_text text, rbl_replacer *replace) {
    rbl_out_printable(names->out, text, replace);
    return rbl_names_take(names);
}

void rbl_names_put(const rbl_names *names, uint32_t id, rbl_out *out) {
    rbl_text text = rbl_strings_get(&names->strings, id);
    rbl_out_put(out, text.bytes, text.len);
}

bool rbl_names_free(rbl_names *names) {
    bool whole = names->out && rbl_out_close(names->out, NULL) == RBL_OK && !names->strings.failed;
    rbl_strings_free(&names->strings);
    rbl_buf_free(&names->scratch);
    return whole;
}
