/* Decodes the data chunks of one recording into a profile. Every byte is untrusted. */
#ifndef RBL_FORMAT_DECODER_H
#define RBL_FORMAT_DECODER_H

#include "base/error.h"
#include "format/chunk.h"
#include "format/decode_result.h"
#include "profile/profile.h"

typedef struct rbl_decoder rbl_decoder;

/* Adds to `profile`, which may hold other recordings already. NULL when memory runs out. */
rbl_decoder *rbl_decoder_new(rbl_profile *profile);
void rbl_decoder_free(rbl_decoder *decoder);

/* Call at each file header, since recordings can be concatenated. A pid that repeats after it is not taken for an
 * exec. */
void rbl_decoder_next_recording(rbl_decoder *decoder);

rbl_decode_result rbl_decoder_chunk(rbl_decoder *decoder, const rbl_chunk *chunk, rbl_text body);

/* The retained processes that ended without a last full GC, and how long before its end the oldest count was made. */
typedef struct {
    size_t processes;
    int64_t age;
} rbl_uncollected;

/* After the last chunk: adds the live objects of each process that has no final samples. */
rbl_decode_result rbl_decoder_finish(rbl_decoder *decoder, rbl_uncollected *uncollected);

#endif
