/* Decodes the readings of a process's memory counters. */
#include "format/decoder_state.h"

/* Counters that this reader does not know are skipped. */
void rbl_decode_memory(rbl_decoder *decoder) {
    rbl_memory_reading last = {0};
    while (rbl_cursor_more(&decoder->in)) {
        last.time = bounded(decoder, last.time + read_signed(decoder), 0, RBL_MAX_SUM);
        rbl_memory_reading reading = {.time = process_of(decoder)->start + last.time,
                                      .process = decoder->stream->process - 1};
        uint32_t known = read_u32(decoder);
        for (rbl_memory_counter i = 0; known; known >>= 1, i++) {
            int64_t change = known & 1 ? read_signed(decoder) : 0;
            if (!(known & 1) || i >= RBL_MEMORY_COUNTERS) continue;
            last.values[i] = bounded(decoder, last.values[i] + change, 0, RBL_MAX_MEMORY_COUNTER);
            rbl_memory_set(&reading, i, last.values[i]);
        }
        if (!within(decoder, decoder->profile->memory.len + 1, RBL_MAX_READINGS)) return;
        allocated(decoder, RBL_VEC_PUSH(&decoder->profile->memory, reading));
    }
}
