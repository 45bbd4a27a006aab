/* Decodes the sections that describe requests, and that tie a chunk's samples, spans and raises to them. */
#include "format/decoder_state.h"

/* The index + 1 of the process's part of a request, which may be named before it is described. */
static uint32_t find_request(rbl_decoder *decoder, int64_t number) {
    rbl_profile *profile = decoder->profile;
    if (!require(decoder, number >= 0 && number <= UINT32_MAX) || number == 0) return 0;
    uint64_t key = rbl_pair(decoder->stream->process, (uint32_t)number);
    uint32_t found = rbl_map_get(&decoder->request_by_number, key);
    if (found || !within(decoder, profile->request_parts.len + 1, RBL_MAX_REQUESTS)) return found;
    rbl_request_part part = {.process = decoder->stream->process - 1, .number = (uint32_t)number};
    found = (uint32_t)profile->request_parts.len + 1;
    bool added = RBL_VEC_PUSH(&profile->request_parts, part) && rbl_map_put(&decoder->request_by_number, key, found);
    return allocated(decoder, added) ? found : 0;
}

void rbl_decode_requests(rbl_decoder *decoder) {
    rbl_profile *profile = decoder->profile;
    /* The profile of one request finds that request by its id. */
    bool logs_ids = profile->log && !rbl_labels_find(&profile->tables, process_of(decoder)->attributes, "request");
    for (int64_t number = 0, start = 0; rbl_cursor_more(&decoder->in);) {
        number = bounded(decoder, number + read_signed(decoder), 1, UINT32_MAX);
        uint32_t flags = read_u32(decoder);
        rbl_request request = {.kind = flags & RBL_REQUEST_IS_JOB ? RBL_REQUEST_JOB : RBL_REQUEST_HTTP};
        request.outer = read_u32(decoder);
        request.thread = find_thread(decoder, read_u32(decoder));
        start = bounded(decoder, start + read_signed(decoder), -RBL_MAX_SUM, RBL_MAX_SUM);
        request.start = process_of(decoder)->start + start;
        request.length = read_counter(decoder);
        request.name = read_id(decoder, STRINGS);
        request.status = read_id(decoder, STRINGS);
        request.labels = read_id(decoder, LABELS);
        rbl_text id = rbl_cursor_text(&decoder->in);
        request.logged_id = logs_ids && (request.id = rbl_text_log_append(&profile->request_ids, id));
        if (!request.logged_id) request.id = rbl_intern_string(&profile->tables, id);
        if (decoder->in.failed) return;
        (void)add_time_range(decoder, request.thread, rbl_max(start, 0),
                             rbl_max(request.length + rbl_min(start, 0), 0));
        uint32_t found = find_request(decoder, number);
        if (!found) return;
        rbl_request_part *part = &decoder->profile->request_parts.items[found - 1];
        part->request = request;
        part->described = true;
        part->ended = flags & RBL_REQUEST_HAS_ENDED;
    }
}

void rbl_decode_request_objects(rbl_decoder *decoder) {
    for (int64_t number = 0; rbl_cursor_more(&decoder->in);) {
        number = bounded(decoder, number + read_signed(decoder), 1, UINT32_MAX);
        uint8_t counted = (uint8_t)read_unsigned(decoder, RBL_OBJECT_COUNTS - 1);
        int64_t objects = read_counter(decoder);
        uint32_t found = find_request(decoder, number);
        if (!found) return;
        decoder->profile->request_parts.items[found - 1].request.counted = counted;
        decoder->profile->request_parts.items[found - 1].request.objects = objects;
    }
}

void rbl_decode_sample_requests(rbl_decoder *decoder) {
    rbl_profile *profile = decoder->profile;
    uint32_t request = 0;
    for (size_t at = decoder->first_sample; at < profile->samples.len && !decoder->in.failed;) {
        bool changes = rbl_cursor_more(&decoder->in);
        size_t left = profile->samples.len - at;
        size_t count = changes ? (size_t)read_unsigned(decoder, (int64_t)left - 1) : left;
        for (; count > 0; count--) profile->samples.items[at++].request = request;
        if (changes) request = find_request(decoder, read_u32(decoder));
    }
    decoder->first_sample = profile->samples.len; /* so that a repeated section costs nothing */
}

void rbl_decode_span_sites(rbl_decoder *decoder) {
    int64_t number = 0;
    for (size_t i = 0; rbl_cursor_more(&decoder->in) && require(decoder, i < decoder->spans.len); i++) {
        rbl_stack_id stack = read_id(decoder, STACKS);
        uint32_t request = find_request(decoder, number += read_signed(decoder));
        if (!decoder->spans.items[i]) continue;
        decoder->profile->events.items[decoder->spans.items[i] - 1].stack = stack;
        decoder->profile->events.items[decoder->spans.items[i] - 1].request = request;
    }
}

void rbl_decode_raise_requests(rbl_decoder *decoder) {
    rbl_profile *profile = decoder->profile;
    int64_t number = 0;
    for (size_t i = decoder->first_raise; rbl_cursor_more(&decoder->in) && require(decoder, i < profile->raises.len);
         i++)
        profile->raises.items[i].request = find_request(decoder, number += read_signed(decoder));
}
