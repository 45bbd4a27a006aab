/* Decodes the sections that only retained mode has: the holders, the peak and the walks of the heap. */
#include "format/decoder_state.h"

void rbl_decode_sample_holders(rbl_decoder *decoder) {
    rbl_profile *profile = decoder->profile;
    for (size_t at = decoder->chunk_sample; rbl_cursor_more(&decoder->in); at++) {
        at += read_u32(decoder);
        rbl_string_id holder = read_id(decoder, STRINGS);
        if (require(decoder, at < profile->samples.len)) profile->samples.items[at].holder = holder;
    }
}

void rbl_decode_row_holders(rbl_decoder *decoder) {
    for (live_objects *live = live_of(decoder); live && rbl_cursor_more(&decoder->in);) {
        uint32_t row = read_u32(decoder);
        rbl_string_id holder = read_id(decoder, STRINGS);
        if (require(decoder, row > 0 && row <= live->rows.len)) live->rows.items[row - 1].holder = holder;
    }
}

void rbl_decode_peak(rbl_decoder *decoder) {
    live_objects *live = live_of(decoder);
    if (!live) return;
    live->peak.len = 0;
    int64_t time = process_of(decoder)->start + read_unsigned(decoder, RBL_MAX_SUM);
    int64_t bytes = process_of(decoder)->peak_bytes = read_unsigned(decoder, RBL_MAX_SUM);
    for (int64_t objects = RBL_MAX_SUM; rbl_cursor_more(&decoder->in);) {
        rbl_peak_row row = {.time = time, .thread = find_thread(decoder, read_u32(decoder))};
        row.stack = read_id(decoder, STACKS);
        row.labels = read_id(decoder, LABELS);
        row.class_name = read_id(decoder, STRINGS);
        objects -= row.objects = read_unsigned(decoder, objects);
        bytes -= row.bytes = read_unsigned(decoder, bytes);
        row.garbage = read_unsigned(decoder, row.bytes);
        if (!require(decoder, row.stack != 0) || !within(decoder, live->peak.len + 1, RBL_MAX_PEAK_ROWS)) return;
        if (live->peak.len == live->peak.cap && !within(decoder, decoder->entries += live->peak.len, RBL_MAX_ENTRIES))
            return;
        allocated(decoder, RBL_VEC_PUSH(&live->peak, row));
    }
}

void rbl_decode_walk(rbl_decoder *decoder) {
    rbl_walk_summary walk = {.count = read_u32(decoder)};
    walk.end = (rbl_walk_end)read_unsigned(decoder, RBL_WALK_ENDS - 1);
    walk.pause = read_unsigned(decoder, RBL_MAX_SUM);
    walk.longest_pause = read_unsigned(decoder, RBL_MAX_SUM);
    walk.objects = read_unsigned(decoder, RBL_MAX_SUM);
    if (!decoder->in.failed) process_of(decoder)->walk = walk;
}
