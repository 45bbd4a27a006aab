/* JSON to a document. Bytes that are not UTF-8 pass through, since names are arbitrary bytes. */
#include "import/parsed_document.h"

#include <stdio.h>

typedef struct {
    rbl_builder *in;
    rbl_document *document;
    rbl_text whole, rest;
} json_parser;

static bool fail(json_parser *p) {
    size_t line = 1;
    for (const char *at = p->whole.bytes; at < p->rest.bytes; at++) line += *at == '\n';
    char fault[96] = "it is cut short";
    if (p->rest.len > 0) {
        (void)snprintf(fault, sizeof fault, "byte %zu, on line %zu, is out of place", p->whole.len - p->rest.len + 1,
                       line);
    }
    return rbl_builder_require(p->in, false, fault);
}

static char peek(json_parser *p) {
    for (; p->rest.len > 0; p->rest = rbl_text_after(p->rest, 1)) {
        char letter = p->rest.bytes[0];
        if (letter != ' ' && letter != '\n' && letter != '\r' && letter != '\t') return letter;
    }
    return 0;
}

static bool take(json_parser *p, const char *word) {
    if (!rbl_text_starts(p->rest, word)) return false;
    p->rest = rbl_text_after(p->rest, strlen(word));
    return true;
}

static bool take_mark(json_parser *p, char mark) {
    if (peek(p) != mark) return false;
    p->rest = rbl_text_after(p->rest, 1);
    return true;
}

static bool take_code(json_parser *p, uint32_t *code) {
    rbl_text digits = p->rest;
    if (!rbl_text_starts(digits, "\\u") || digits.len < 6 || !rbl_text_hex((rbl_text){digits.bytes + 2, 4}, code))
        return false;
    p->rest = rbl_text_after(digits, 6);
    return true;
}

static void put_code(rbl_buf *to, uint32_t code) {
    static const uint8_t LEADS[] = {0, 0xC0, 0xE0, 0xF0};
    size_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = {(uint8_t)(LEADS[more] | code >> (6 * more))};
    for (size_t i = 1; i <= more; i++) bytes[i] = (uint8_t)(0x80 | (code >> (6 * (more - i)) & 0x3F));
    rbl_buf_put(to, bytes, more + 1);
}

static bool parse_escape(json_parser *p) {
    static const char LETTERS[] = "\"\\/bfnrt";
    static const char MEANINGS[] = "\"\\/\b\f\n\r\t";
    uint32_t code = 0;
    if (take_code(p, &code)) {
        rbl_text after = p->rest;
        uint32_t low = 0;
        if (code >> 10 == 0xD800 >> 10 && take_code(p, &low) && low >> 10 == 0xDC00 >> 10) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
        } else {
            p->rest = after;
        }
        put_code(&p->document->texts, code);
        return true;
    }
    const char *found = p->rest.len > 1 ? memchr(LETTERS, p->rest.bytes[1], sizeof LETTERS - 1) : NULL;
    if (!found) return fail(p);
    rbl_buf_put(&p->document->texts, &MEANINGS[found - LETTERS], 1);
    p->rest = rbl_text_after(p->rest, 2);
    return true;
}

static bool parse_text(json_parser *p) {
    rbl_buf *texts = &p->document->texts;
    size_t offset = texts->len;
    if (!take_mark(p, '"')) return fail(p);
    while (!take(p, "\"")) {
        size_t plain = 0;
        while (plain < p->rest.len && p->rest.bytes[plain] != '"' && p->rest.bytes[plain] != '\\') plain++;
        rbl_buf_put(texts, p->rest.bytes, plain);
        p->rest = rbl_text_after(p->rest, plain);
        if (!rbl_text_starts(p->rest, "\"") && !parse_escape(p)) return false;
    }
    return rbl_document_add(p->in, p->document,
                            (rbl_datum){.type = RBL_TEXT, .size = (uint32_t)(texts->len - offset), .offset = offset});
}

static bool parse_value(json_parser *p, int depth);

static bool parse_items(json_parser *p, bool map, int depth) {
    size_t index = p->document->data.len;
    size_t count = 0;
    if (!rbl_builder_within(p->in, depth < RBL_MAX_NESTING, "128 levels of nesting") ||
        !rbl_document_add(p->in, p->document, (rbl_datum){.type = map ? RBL_MAP : RBL_LIST})) {
        return false;
    }
    for (; !take_mark(p, map ? '}' : ']'); count += 1 + map) {
        if (count > 0 && !take_mark(p, ',')) return fail(p);
        if (map && !parse_text(p)) return false;
        if (map && !take_mark(p, ':')) return fail(p);
        if (!parse_value(p, depth + 1)) return false;
    }
    rbl_document_close(p->document, index, count);
    return true;
}

static bool parse_value(json_parser *p, int depth) {
    char first = peek(p);
    if (first == '"') return parse_text(p);
    if (first == '[' || first == '{') return take_mark(p, first) && parse_items(p, first == '{', depth);
    rbl_datum datum = {.type = RBL_NOTHING};
    if (first == '-' || (first >= '0' && first <= '9')) {
        datum.type = RBL_NUMBER;
        if (!rbl_text_number(&p->rest, &datum.number)) return fail(p);
    } else if (take(p, "true")) {
        datum.type = RBL_TRUE;
    } else if (!take(p, "null") && !take(p, "false")) {
        return fail(p);
    }
    return rbl_document_add(p->in, p->document, datum);
}

void rbl_parse_json(rbl_builder *in, rbl_text text, rbl_document *document) {
    json_parser p = {in, document, text, text};
    if (parse_value(&p, 0) && (peek(&p) || p.rest.len > 0)) fail(&p);
}

void rbl_parse_next_json(rbl_builder *in, rbl_text whole, rbl_text *rest, rbl_document *document) {
    json_parser p = {in, document, whole, *rest};
    document->data.len = document->texts.len = 0;
    parse_value(&p, 0);
    *rest = p.rest;
}
