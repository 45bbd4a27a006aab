#include "import/parsed_document.h"

enum { MAX_DATA = 1 << 27, MAX_NUMBER_TEXT = 32 };

bool rbl_document_add(rbl_builder *in, rbl_document *document, rbl_datum datum) {
    return rbl_builder_within(in, document->data.len < MAX_DATA, "2^27 values") &&
           rbl_builder_allocated(in, !document->texts.failed && RBL_VEC_PUSH(&document->data, datum));
}

void rbl_document_close(rbl_document *document, size_t index, size_t items) {
    document->data.items[index].size = (uint32_t)items;
    document->data.items[index].span = document->data.len - index - 1;
}

void rbl_document_free(rbl_document *document) {
    RBL_VEC_FREE(&document->data);
    rbl_buf_free(&document->texts);
}

rbl_value_at rbl_document_root(const rbl_document *document) {
    return (rbl_value_at){document, document->data.len ? document->data.items : NULL};
}

rbl_text rbl_as_text(rbl_value_at value) {
    if (!rbl_is_text(value)) return rbl_text_of("");
    return (rbl_text){rbl_buf_text(&value.document->texts).bytes + value.datum->offset, value.datum->size};
}

double rbl_as_number(rbl_value_at value, double otherwise) {
    if (rbl_is(value, RBL_NUMBER)) return value.datum->number;
    rbl_text text = rbl_as_text(value);
    double number = 0;
    return text.len <= MAX_NUMBER_TEXT && rbl_text_number(&text, &number) && text.len == 0 ? number : otherwise;
}

uint64_t rbl_as_key(rbl_value_at value) {
    double number = rbl_as_number(value, -1);
    uint64_t key = 0;
    memcpy(&key, &number, sizeof key);
    return key;
}

size_t rbl_as_index(rbl_value_at value, size_t count) {
    double number = rbl_as_number(value, -1);
    return number >= 0 && number < (double)count && number == (double)(size_t)number ? (size_t)number : count;
}

rbl_items rbl_items_of(rbl_value_at value) {
    if (!rbl_is_list(value) && !rbl_is_map(value)) return (rbl_items){{value.document, NULL}, 0};
    return (rbl_items){{value.document, value.datum + 1}, value.datum->size};
}

rbl_value_at rbl_items_take(rbl_items *items) {
    if (items->left == 0) return (rbl_value_at){items->next.document, NULL};
    rbl_value_at value = items->next;
    items->next.datum += 1 + (rbl_is_list(value) || rbl_is_map(value) ? value.datum->span : 0);
    items->left--;
    return value;
}

rbl_value_at rbl_member(rbl_value_at map, const char *key) {
    for (rbl_items items = rbl_items_of(map); rbl_is_map(map) && items.left > 0;) {
        rbl_text name = rbl_as_text(rbl_items_take(&items));
        rbl_value_at value = rbl_items_take(&items);
        if (rbl_text_is(name, key)) return value;
    }
    return (rbl_value_at){map.document, NULL};
}

rbl_value_at rbl_item(rbl_value_at list, size_t index) {
    bool there = index < rbl_length(list) && list.datum->span == list.datum->size;
    return (rbl_value_at){list.document, there ? list.datum + 1 + index : NULL};
}
