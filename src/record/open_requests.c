#include "record/open_requests.h"

#include "base/binary_search.h"
#include "base/text.h"
#include "profile/requests.h"

static size_t place_of(const rbl_open_requests *open, uint32_t number) {
    return number ? rbl_count_before(open->list.items, open->list.len, sizeof(rbl_open_request), number - 1) : 0;
}

static bool copy_texts(rbl_open_request *request) {
    rbl_text *texts[] = {&request->notice.id, &request->notice.name, &request->notice.status, &request->notice.labels};
    size_t size = 1;
    for (size_t i = 0; i < RBL_COUNT(texts); i++) size += texts[i]->len;
    char *at = request->texts = malloc(size);
    for (size_t i = 0; at && i < RBL_COUNT(texts); at += texts[i++]->len) {
        if (texts[i]->len) memcpy(at, texts[i]->bytes, texts[i]->len);
        texts[i]->bytes = at;
    }
    return request->texts != NULL;
}

void rbl_open_requests_put(rbl_open_requests *open, const rbl_request_notice *notice) {
    size_t at = place_of(open, notice->number);
    bool known = at < open->list.len && open->list.items[at].notice.number == notice->number;
    rbl_open_request added = {.number = notice->number, .notice = *notice, .change = ++open->changes};
    bool adds = !notice->end;
    if (!known && (!adds || open->list.len == RBL_MAX_OPEN_REQUESTS)) return;
    if (adds && !(RBL_VEC_RESERVE(&open->list, open->list.len + 1) && copy_texts(&added))) return;
    rbl_open_request *place = open->list.items + at;
    if (known) free(place->texts);
    if (known != adds) memmove(place + adds, place + known, (open->list.len - at - known) * sizeof *place);
    if (adds) *place = added;
    open->list.len = open->list.len + adds - known;
}

bool rbl_open_requests_has(const rbl_open_requests *open, uint32_t number) {
    size_t at = place_of(open, number);
    return at < open->list.len && open->list.items[at].notice.number == number;
}

rbl_labels_id rbl_open_requests_rename(const rbl_open_requests *open, uint32_t number, rbl_tables *tables,
                                       rbl_labels_id labels) {
    if (!rbl_open_requests_has(open, number)) return labels;
    const rbl_request_notice *notice = &open->list.items[place_of(open, number)].notice;
    const char *key = rbl_request_label(notice->kind);
    rbl_string_id first = rbl_labels_find(tables, rbl_intern_label_pairs(tables, notice->labels), key);
    rbl_string_id last = rbl_intern_string(tables, notice->name);
    return last ? rbl_labels_rename(tables, labels, rbl_intern_string(tables, rbl_text_of(key)), first, last) : labels;
}

void rbl_open_requests_free(rbl_open_requests *open) {
    for (size_t i = 0; i < open->list.len; i++) free(open->list.items[i].texts);
    RBL_VEC_FREE(&open->list);
}

rbl_labels_id rbl_intern_label_pairs(rbl_tables *tables, rbl_text pairs) {
    rbl_labels_id labels = 0;
    for (rbl_cursor in = rbl_cursor_of(pairs); rbl_cursor_more(&in);) {
        rbl_string_id key = rbl_intern_string(tables, rbl_cursor_text(&in));
        labels = rbl_intern_label(tables, labels, key, rbl_intern_string(tables, rbl_cursor_text(&in)));
    }
    return labels;
}

rbl_request_record rbl_request_notice_intern(rbl_tables *tables, const rbl_request_notice *notice) {
    rbl_request_record record = {.start = notice->start,
                                 .length = notice->end ? notice->end - notice->start : 0,
                                 .objects = notice->objects,
                                 .counted = notice->counted,
                                 .number = notice->number,
                                 .outer = notice->outer,
                                 .thread = notice->thread,
                                 .kind = notice->kind,
                                 .id = notice->id,
                                 .ended = notice->end != 0};
    record.name = rbl_intern_string(tables, notice->name);
    record.status = rbl_intern_string(tables, notice->status);
    record.labels = rbl_intern_label_pairs(tables, notice->labels);
    return record;
}
