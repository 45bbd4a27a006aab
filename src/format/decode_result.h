/* The result of decoding a chunk. */
#ifndef RBL_FORMAT_DECODE_RESULT_H
#define RBL_FORMAT_DECODE_RESULT_H

typedef enum {
    RBL_DECODED,
    RBL_DECODE_ORPHAN,  /* an earlier chunk of its stream is missing */
    RBL_DECODE_DAMAGED, /* what came before the fault is kept; the rest of its stream will be orphans */
    RBL_DECODE_OTHER_MODE,
    RBL_DECODE_TOO_LARGE,
    RBL_DECODE_NO_MEMORY,
} rbl_decode_result;

#endif
