/* Plain data, parsed from JSON or from Ruby's Marshal format. Asking for a missing member or item yields RBL_NOTHING,
 * never an error, so importers check only what they need. A zeroed document is empty. */
#ifndef RBL_IMPORT_PARSED_DOCUMENT_H
#define RBL_IMPORT_PARSED_DOCUMENT_H

#include "import/profile_builder.h"

enum { RBL_MAX_NESTING = 128 };

typedef enum { RBL_NOTHING, RBL_TRUE, RBL_NUMBER, RBL_TEXT, RBL_LIST, RBL_MAP } rbl_datum_type;

/* A list or a map is followed by its contents; a map's keys and values alternate. */
typedef struct {
    uint32_t type; /* an rbl_datum_type; false and null are RBL_NOTHING */
    uint32_t size; /* bytes of a text, or items of a list or a map */
    union {
        double number;
        size_t offset; /* of a text */
        size_t span;   /* of a list or a map: how many of the following data it contains */
    };
} rbl_datum;

typedef struct {
    RBL_VEC(rbl_datum) data;
    rbl_buf texts;
} rbl_document;

/* A place in a finished document. `datum` is NULL for a missing value. */
typedef struct {
    const rbl_document *document;
    const rbl_datum *datum;
} rbl_value_at;

void rbl_parse_json(rbl_builder *in, rbl_text text, rbl_document *document);

/* Replaces the document with the value at the front of `rest`, which is a part of `whole`, and takes it off. */
void rbl_parse_next_json(rbl_builder *in, rbl_text whole, rbl_text *rest, rbl_document *document);

/* Parses plain data only: no class is looked up. Symbols are texts. Objects, and repeated lists and maps, become
 * RBL_NOTHING. */
void rbl_parse_marshal(rbl_builder *in, rbl_text bytes, rbl_document *document);

/* For the parsers. A list or a map is added empty, and closed after its contents. */
bool rbl_document_add(rbl_builder *in, rbl_document *document, rbl_datum datum);
void rbl_document_close(rbl_document *document, size_t index, size_t items);

void rbl_document_free(rbl_document *document);

rbl_value_at rbl_document_root(const rbl_document *document);

static inline bool rbl_is(rbl_value_at value, rbl_datum_type type) {
    return value.datum ? value.datum->type == type : type == RBL_NOTHING;
}

static inline bool rbl_is_text(rbl_value_at value) {
    return rbl_is(value, RBL_TEXT);
}

static inline bool rbl_is_list(rbl_value_at value) {
    return rbl_is(value, RBL_LIST);
}

static inline bool rbl_is_map(rbl_value_at value) {
    return rbl_is(value, RBL_MAP);
}

/* Of a list; 0 for anything else. */
static inline size_t rbl_length(rbl_value_at value) {
    return rbl_is_list(value) ? value.datum->size : 0;
}

rbl_text rbl_as_text(rbl_value_at value);

/* Also converts a numeric text, since JSON's keys are texts. */
double rbl_as_number(rbl_value_at value, double otherwise);

/* A number of any size, as a key for a map. */
uint64_t rbl_as_key(rbl_value_at value);

/* A whole number from 0 to `count` - 1, else `count`. */
size_t rbl_as_index(rbl_value_at value, size_t count);

rbl_value_at rbl_member(rbl_value_at map, const char *key);

/* A member of a member, such as a column of one of a Firefox thread's tables. */
static inline rbl_value_at rbl_column(rbl_value_at thread, const char *table, const char *name) {
    return rbl_member(rbl_member(thread, table), name);
}

/* Works only on a list that holds no list or map. */
rbl_value_at rbl_item(rbl_value_at list, size_t index);

/* Iterates over any list, or a map's keys and values in turn. */
typedef struct {
    rbl_value_at next;
    size_t left;
} rbl_items;

rbl_items rbl_items_of(rbl_value_at value);
rbl_value_at rbl_items_take(rbl_items *items);

#endif
