#include "profile/generated_names.h"

#include "base/text.h"
#include "profile/folding.h"

enum {
    MIN_ADDRESS = 8, /* hex digits */
    MIN_ID = 2,      /* digits */
    MIN_HASH = 14,   /* digits; before Ruby 2.7 an object id has as many */
    MIN_TOKEN = 16,  /* hex digits */
};

#define TILT "__tilt"
#define MANGLED "__temp__"

static bool is_hex(char letter) {
    return rbl_is_digit(letter) || (letter >= 'a' && letter <= 'f');
}

static bool is_underscore(char letter) {
    return letter == '_';
}

static size_t leading(rbl_text text, bool (*is)(char)) {
    size_t len = 0;
    while (len < text.len && is(text.bytes[len])) len++;
    return len;
}

rbl_text rbl_enclosing_name(rbl_text name) {
    static const char *const PREFIXES[] = {"block in ", "rescue in ", "ensure in "};
    for (size_t before = 0; before != name.len;) {
        before = name.len;
        for (size_t i = 0; i < RBL_COUNT(PREFIXES); i++) {
            if (rbl_text_starts(name, PREFIXES[i])) name = rbl_text_after(name, strlen(PREFIXES[i]));
        }
        if (!rbl_text_starts(name, "block (")) continue;
        rbl_text rest = rbl_text_after(name, strlen("block ("));
        rest = rbl_text_after(rest, leading(rest, rbl_is_digit));
        if (rbl_text_starts(rest, " levels) in ")) name = rbl_text_after(rest, strlen(" levels) in "));
    }
    return name;
}

bool rbl_name_is_of_file(rbl_text name) {
    name = rbl_enclosing_name(name);
    return rbl_text_is(name, "<main>") || rbl_text_is(name, "<top (required)>") || rbl_text_is(name, "<compiled>") ||
           rbl_text_ends(name, TILT);
}

bool rbl_name_needs_file(rbl_text name) {
    name = rbl_enclosing_name(name);
    return rbl_name_is_of_file(name) || rbl_text_starts(name, "<class:") || rbl_text_starts(name, "<module:") ||
           rbl_text_is(name, "singleton class");
}

/* "#<Class:0x00007f2a1c0b8d10>" becomes "#<Class>". */
static void put_without_addresses(rbl_buf *out, rbl_text text) {
    bool inspected = false;
    while (text.len > 0) {
        inspected |= rbl_text_starts(text, "#<");
        size_t digits = inspected && rbl_text_starts(text, ":0x") ? leading(rbl_text_after(text, 3), is_hex) : 0;
        if (digits < MIN_ADDRESS) rbl_buf_put(out, text.bytes, 1);
        text = rbl_text_after(text, digits < MIN_ADDRESS ? 1 : strlen(":0x") + digits);
    }
}

/* ActiveModel defines an attribute's method under its name in hex, low nibble first, and then renames it. */
static bool put_unmangled(rbl_buf *out, rbl_text method) {
    if (!rbl_text_starts(method, MANGLED)) return false;
    rbl_text hex = rbl_text_after(method, strlen(MANGLED));
    size_t digits = leading(hex, is_hex);
    rbl_text rest = rbl_text_after(hex, digits);
    if (digits == 0 || digits % 2 != 0 || !(rest.len == 0 || rbl_text_is(rest, "="))) return false;
    for (size_t at = 0; at < digits; at += 2) {
        uint32_t byte = 0;
        (void)rbl_text_hex((rbl_text){(char[]){hex.bytes[at + 1], hex.bytes[at]}, 2}, &byte);
        rbl_buf_put(out, &(uint8_t){(uint8_t)byte}, 1);
    }
    rbl_buf_put(out, rest.bytes, rest.len);
    return true;
}

/* A hash or a random token, but not a migration's timestamp. */
static bool is_hash(rbl_text word) {
    if (leading(word, rbl_is_digit) < word.len) return word.len >= MIN_TOKEN && leading(word, is_hex) == word.len;
    return word.len > MIN_HASH || (word.len == MIN_HASH && !rbl_text_starts(word, "20"));
}

/* A short number counts as an object id only where the name is marked as generated: `sha_256` and Racc's `_reduce_12`
 * stay as they are. */
static void put_without_ids(rbl_buf *out, rbl_text method) {
    bool reserved = rbl_text_starts(method, "__");
    bool tilt = rbl_text_starts(method, TILT "_");
    bool dropped = false;
    for (rbl_text rest = method; rest.len > 0;) {
        size_t gap = leading(rest, is_underscore);
        rbl_text word = rbl_text_after(rest, gap);
        const char *end = memchr(word.bytes, '_', word.len);
        if (end) word.len = (size_t)(end - word.bytes);
        bool number = word.len > 0 && leading(word, rbl_is_digit) == word.len;
        bool id = number && (tilt || dropped || (word.len >= MIN_ID && (gap > 1 || (reserved && !end))));
        dropped = rest.len < method.len && (id || is_hash(word));
        if (!dropped) rbl_buf_put(out, rest.bytes, gap + word.len);
        rest = rbl_text_after(rest, gap + word.len);
    }
}

static void put_normalized(rbl_buf *out, rbl_text name) {
    size_t start = name.len;
    while (start > 0 && !strchr("#. >", name.bytes[start - 1])) start--;
    put_without_addresses(out, (rbl_text){name.bytes, start});
    rbl_text method = rbl_text_after(name, start);
    if (!put_unmangled(out, method)) put_without_ids(out, method);
}

/* Gives each function's new name in `names`, and says whether any differs. */
static bool rename_functions(rbl_tables *tables, rbl_ids *names) {
    rbl_buf name = {0};
    bool any = false;
    for (rbl_function_id id = 1; id < names->len; id++) {
        const rbl_function *function = rbl_function_at(tables, id);
        names->items[id] = function->name;
        if (function->kind != RBL_KIND_RUBY && function->kind != RBL_KIND_CFUNC) continue;
        name.len = 0;
        put_normalized(&name, rbl_name_of(tables, id));
        if (rbl_text_equal(rbl_buf_text(&name), rbl_name_of(tables, id))) continue;
        names->items[id] = rbl_intern_string(tables, rbl_buf_text(&name));
        any = true;
    }
    tables->failed |= name.failed;
    rbl_buf_free(&name);
    return any;
}

/* Interns the functions, frames and stacks anew. Each list maps an old id to the new one; `functions` holds the
 * new names at first. */
static void intern_again(rbl_tables *tables, rbl_ids *functions, rbl_ids *frames, rbl_ids *stacks) {
    rbl_tables old = {.functions = tables->functions, .frames = tables->frames, .stacks = tables->stacks};
    tables->functions = tables->frames = tables->stacks = (rbl_pool){0};
    for (rbl_function_id id = 1; id < functions->len; id++) {
        rbl_function function = *rbl_function_at(&old, id);
        function.name = functions->items[id];
        functions->items[id] = rbl_intern_function(tables, function);
    }
    for (rbl_frame_id id = 1; id < frames->len; id++) {
        rbl_frame frame = *rbl_frame_at(&old, id);
        frame.function = functions->items[frame.function];
        frames->items[id] = rbl_intern_frame(tables, frame);
    }
    for (rbl_stack_id id = 1; id < stacks->len; id++) {
        const rbl_stack *stack = rbl_stack_at(&old, id);
        stacks->items[id] = rbl_intern_stack(tables, stacks->items[stack->parent], frames->items[stack->frame]);
    }
    rbl_tables_free(&old);
}

static bool renumber_sample(void *stacks, rbl_sample *sample) {
    sample->stack = ((const uint32_t *)stacks)[sample->stack];
    return true;
}

static bool renumber_span(void *stacks, rbl_event *span) {
    span->stack = ((const uint32_t *)stacks)[span->stack];
    return true;
}

static bool renumber(rbl_profile *profile, const uint32_t *frames, uint32_t *stacks) {
    for (size_t i = 0; i < profile->raises.len; i++)
        profile->raises.items[i].stack = stacks[profile->raises.items[i].stack];
    for (size_t i = 0; i < profile->peak_rows.len; i++)
        profile->peak_rows.items[i].stack = stacks[profile->peak_rows.items[i].stack];
    for (size_t i = 0; i < profile->callee_weights.len; i++)
        profile->callee_weights.items[i].frame = frames[profile->callee_weights.items[i].frame];
    return rbl_profile_edit_samples(profile, renumber_sample, stacks) &&
           rbl_profile_edit_spans(profile, renumber_span, stacks);
}

bool rbl_profile_normalize_names(rbl_profile *profile) {
    rbl_tables *tables = &profile->tables;
    rbl_ids functions = {0};
    rbl_ids frames = {0};
    rbl_ids stacks = {0};
    bool done = RBL_VEC_EXTEND(&functions, (size_t)tables->functions.last + 1);
    if (done && rename_functions(tables, &functions)) {
        done = RBL_VEC_EXTEND(&frames, (size_t)tables->frames.last + 1) &&
               RBL_VEC_EXTEND(&stacks, (size_t)tables->stacks.last + 1);
        if (done) intern_again(tables, &functions, &frames, &stacks);
        done = done && renumber(profile, frames.items, stacks.items);
    }
    RBL_VEC_FREE(&functions);
    RBL_VEC_FREE(&frames);
    RBL_VEC_FREE(&stacks);
    return done && !tables->failed;
}
