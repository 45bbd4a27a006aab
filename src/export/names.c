#include "export/names.h"

#include "base/text.h"

rbl_text rbl_function_name(const rbl_tables *tables, rbl_function_id function) {
    rbl_string_id name = rbl_function_at(tables, function)->name;
    return name ? rbl_string_at(tables, name) : rbl_text_of("(unnamed)");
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
