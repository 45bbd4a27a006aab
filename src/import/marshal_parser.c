/* Ruby's Marshal format 4.8 to a document. Every type is parsed, since a dump's metadata may hold any object. */
#include "import/parsed_document.h"

#include <math.h>

typedef struct {
    rbl_builder *in;
    rbl_document *document;
    rbl_text rest;
    RBL_VEC(rbl_datum) symbols, objects; /* what links refer to, in Ruby's own order */
} marshal_parser;

static const rbl_datum NOTHING = {.type = RBL_NOTHING};

static rbl_text take_bytes(marshal_parser *p, size_t count) {
    if (!rbl_builder_require(p->in, count <= p->rest.len, "it is cut short")) return rbl_text_of("");
    rbl_text taken = {p->rest.bytes, count};
    p->rest = rbl_text_after(p->rest, count);
    return taken;
}

static uint8_t take_byte(marshal_parser *p) {
    return (uint8_t)take_bytes(p, 1).bytes[0];
}

static int64_t take_long(marshal_parser *p) {
    int first = take_byte(p);
    if (first >= 0x80) first -= 0x100;
    if (first == 0 || abs(first) > 4) return first > 0 ? first - 5 : first < 0 ? first + 5 : 0;
    int64_t value = 0;
    for (int i = 0; i < abs(first); i++) value |= (int64_t)take_byte(p) << (8 * i);
    return first > 0 ? value : value - (INT64_C(1) << (8 * -first));
}

/* Reads a count of things that each take at least a byte, so it cannot exceed the bytes that are left. */
static size_t take_count(marshal_parser *p) {
    int64_t count = take_long(p);
    bool fits = rbl_builder_require(p->in, count >= 0 && (size_t)count <= p->rest.len, "it is cut short");
    return fits ? (size_t)count : 0;
}

static rbl_datum take_text(marshal_parser *p) {
    rbl_text text = take_bytes(p, take_count(p));
    rbl_datum datum = {.type = RBL_TEXT, .size = (uint32_t)text.len, .offset = p->document->texts.len};
    rbl_buf_put(&p->document->texts, text.bytes, text.len);
    return datum;
}

static rbl_datum take_float(marshal_parser *p) {
    rbl_text text = take_bytes(p, take_count(p));
    rbl_datum datum = {.type = RBL_NUMBER};
    return rbl_text_number(&text, &datum.number) ? datum : NOTHING;
}

static rbl_datum take_bignum(marshal_parser *p) {
    double sign = take_byte(p) == '-' ? -1 : 1;
    rbl_text digits = take_bytes(p, 2 * take_count(p));
    double value = 0;
    for (size_t i = digits.len; i > 0; i--) value = value * 256 + (uint8_t)digits.bytes[i - 1];
    return isfinite(value) ? (rbl_datum){.type = RBL_NUMBER, .number = sign * value} : NOTHING;
}

static rbl_datum take_link(marshal_parser *p, const rbl_datum *known, size_t count) {
    int64_t index = take_long(p);
    bool there = rbl_builder_require(p->in, index >= 0 && (size_t)index < count, "a link leads nowhere");
    return there && known ? known[index] : NOTHING;
}

static bool add(marshal_parser *p, rbl_datum datum) {
    return rbl_document_add(p->in, p->document, datum);
}

static bool enter(marshal_parser *p, rbl_datum datum) {
    return rbl_builder_within(p->in, p->objects.len < RBL_MAX_ENTRIES, "2^26 objects") &&
           rbl_builder_allocated(p->in, RBL_VEC_PUSH(&p->objects, datum));
}

static bool add_object(marshal_parser *p, rbl_datum datum) {
    return enter(p, datum) && add(p, datum);
}

static bool parse_value(marshal_parser *p, int depth);

static bool skip(marshal_parser *p, size_t count, int depth) {
    size_t before = p->document->data.len;
    for (; count > 0 && parse_value(p, depth + 1); count--) p->document->data.len = before;
    return rbl_builder_ok(p->in);
}

static bool skip_pairs(marshal_parser *p, int depth) {
    return skip(p, 2 * take_count(p), depth);
}

static bool parse_items(marshal_parser *p, bool map, int depth) {
    size_t index = p->document->data.len;
    size_t count = take_count(p) * (map ? 2 : 1);
    if (!enter(p, NOTHING) || !add(p, (rbl_datum){.type = map ? RBL_MAP : RBL_LIST})) return false;
    for (size_t i = 0; i < count; i++) {
        if (!parse_value(p, depth + 1)) return false;
    }
    rbl_document_close(p->document, index, count);
    return true;
}

/* An object with its own `_dump`, such as a Time, gets its link number after its instance variables do. */
static bool parse_dumped(marshal_parser *p, bool with_variables, int depth) {
    if (!skip(p, 1, depth)) return false;
    take_bytes(p, take_count(p));
    return (!with_variables || skip_pairs(p, depth)) && add_object(p, NOTHING);
}

static bool parse_symbol(marshal_parser *p) {
    rbl_datum symbol = take_text(p);
    return rbl_builder_within(p->in, p->symbols.len < RBL_MAX_ENTRIES, "2^26 symbols") &&
           rbl_builder_allocated(p->in, RBL_VEC_PUSH(&p->symbols, symbol)) && add(p, symbol);
}

static bool parse_value(marshal_parser *p, int depth) {
    if (!rbl_builder_within(p->in, depth < RBL_MAX_NESTING, "128 levels of nesting")) return false;
    switch (take_byte(p)) {
    case '0':
    case 'F': return add(p, NOTHING);
    case 'T': return add(p, (rbl_datum){.type = RBL_TRUE});
    case 'i': return add(p, (rbl_datum){.type = RBL_NUMBER, .number = (double)take_long(p)});
    case 'l': return add_object(p, take_bignum(p));
    case 'f': return add_object(p, take_float(p));
    case '"': return add_object(p, take_text(p));
    case ':': return parse_symbol(p);
    case ';': return add(p, take_link(p, p->symbols.items, p->symbols.len));
    case '@': return add(p, take_link(p, p->objects.items, p->objects.len));
    case '[': return parse_items(p, false, depth);
    case '{': return parse_items(p, true, depth);
    case '}': return parse_items(p, true, depth) && skip(p, 1, depth); /* with a default */
    case 'I':
        if (rbl_text_starts(p->rest, "u")) return take_byte(p) && parse_dumped(p, true, depth);
        return parse_value(p, depth + 1) && skip_pairs(p, depth);
    case 'u': return parse_dumped(p, false, depth);
    case 'e': /* a module's name, or a subclass's, before the value */
    case 'C': return skip(p, 1, depth) && parse_value(p, depth + 1);
    case 'o':
    case 'S': return add_object(p, NOTHING) && skip(p, 1, depth) && skip_pairs(p, depth);
    case 'U':
    case 'd': return skip(p, 1, depth) && add_object(p, NOTHING) && skip(p, 1, depth);
    case '/': take_bytes(p, take_count(p) + 1); return add_object(p, NOTHING);
    case 'c':
    case 'm':
    case 'M': take_bytes(p, take_count(p)); return add_object(p, NOTHING);
    default: return rbl_builder_require(p->in, false, "it has a type that Ruby does not write");
    }
}

void rbl_parse_marshal(rbl_builder *in, rbl_text bytes, rbl_document *document) {
    marshal_parser p = {.in = in, .document = document, .rest = rbl_text_after(bytes, 2)};
    parse_value(&p, 0);
    rbl_builder_require(in, rbl_text_trim(p.rest).len == 0, "more follows its end, as when two dumps are joined");
    RBL_VEC_FREE(&p.symbols);
    RBL_VEC_FREE(&p.objects);
}
