/* Writes a recording of one process to stdout, from the lines that test/export/support/recording.rb prints.
 * A line is a letter, then numbers and strings; a string is "x" and its bytes in hex. Stacks and label sets are
 * numbered from 1 in the order of their lines. */
#include "base/clock.h"
#include "base/text.h"
#include "format/encoder.h"

#include <stdio.h>

static rbl_tables tables;
static rbl_encoder *writer;
static char *rest; /* of the current line */

static int64_t number(void) {
    return strtoll(rest, &rest, 10);
}

static rbl_string_id string(void) {
    char *bytes = rest;
    size_t len = 0;
    for (rest += strlen(" x"); *rest != ' ' && *rest != '\n'; rest += 2) {
        bytes[len++] = (char)strtol((char[]){rest[0], rest[1], 0}, NULL, 16);
    }
    return rbl_intern_string(&tables, (rbl_text){bytes, len});
}

static void read_process(void) {
    rbl_origin origin = {.epoch = 1700000000 * RBL_SECOND, .interval = RBL_MS, .pid = (uint32_t)number()};
    origin.id = (uint64_t)origin.pid << 32;
    origin.mode = (rbl_mode)number();
    rbl_buf attributes = {0};
    rbl_buf_put_text(&attributes, rbl_text_of("command"));
    rbl_buf_put_text(&attributes, rbl_string_at(&tables, string()));
    origin.attributes = rbl_buf_text(&attributes);
    writer = rbl_encoder_new(&tables, &origin);
    rbl_buf_free(&attributes);
}

static void read_thread(void) {
    rbl_thread thread = {.id = (uint32_t)number()};
    thread.tid = (uint32_t)number();
    thread.ractor = (uint32_t)number();
    thread.main = thread.id == 1;
    thread.focus = number();
    thread.name = string();
    rbl_encoder_thread(writer, &thread);
}

static void read_stack(void) {
    rbl_stack_id parent = (rbl_stack_id)number();
    rbl_function function = {.name = string()};
    function.file = string();
    function.line = (int32_t)number();
    function.kind = (uint32_t)number();
    rbl_frame frame = {.function = rbl_intern_function(&tables, function), .line = (int32_t)number()};
    rbl_intern_stack(&tables, parent, rbl_intern_frame(&tables, frame));
}

static void read_label(void) {
    rbl_labels_id others = (rbl_labels_id)number();
    rbl_string_id key = string();
    rbl_intern_label(&tables, others, key, string());
}

static void read_sample(void) {
    rbl_sample sample = {.thread = (uint32_t)number()};
    sample.start = number();
    sample.length = number();
    sample.stack = (rbl_stack_id)number();
    sample.state = (uint32_t)number();
    sample.fiber = (uint32_t)number();
    sample.labels = (rbl_labels_id)number();
    for (size_t i = 0; i < RBL_VALUES; i++) sample.values[i] = number();
    rbl_encoder_sample(writer, &sample);

    int64_t states[RBL_STATES] = {0};
    states[sample.state] = sample.length;
    rbl_encoder_states(writer, sample.thread, states);
}

static void read_span(void) {
    rbl_event event = {.kind = RBL_EVENT_SPAN, .thread = (uint32_t)number()};
    event.start = number();
    event.length = number();
    event.name = string();
    rbl_encoder_event(writer, &event);
}

static bool write_recording(void) {
    rbl_buf body = {0};
    rbl_buf file = {0};
    rbl_chunk chunk;
    rbl_deflater *packer = rbl_deflater_new();
    rbl_header_put(&file);
    bool done = writer && packer && rbl_encoder_take(writer, &(rbl_progress){.finished = true}, &chunk, &body) &&
                rbl_chunk_put(packer, &file, &chunk, rbl_buf_text(&body)) &&
                fwrite(file.items, 1, file.len, stdout) == file.len;
    rbl_deflater_free(packer);
    rbl_buf_free(&body);
    rbl_buf_free(&file);
    return done;
}

int main(void) {
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        rest = line + 1;
        switch (line[0]) {
        case 'p': read_process(); break;
        case 't': read_thread(); break;
        case 'k': read_stack(); break;
        case 'l': read_label(); break;
        case 's': read_sample(); break;
        default: read_span(); break;
        }
    }
    bool done = write_recording();
    free(line);
    rbl_encoder_free(writer);
    rbl_tables_free(&tables);
    return done ? 0 : 1;
}
