/* What an engine does with a encoder: packs its chunks into a recording in memory. Any failure aborts the test. */
#ifndef RBL_TEST_SINK_H
#define RBL_TEST_SINK_H

#include "format/encoder.h"
#include "format/file_reader.h"

void sink_chunk(rbl_buf *file, const rbl_chunk *chunk, rbl_text body);

/* Takes the encoder's chunk, and appends it. */
void sink_flush(rbl_buf *file, rbl_encoder *writer, const rbl_progress *progress);

/* Reads a recording named test.rbl, and finishes the profile. The bytes are copied to a block of their exact size,
 * so that a sanitizer sees any read past them. */
rbl_status sink_read(rbl_profile *profile, rbl_text file, rbl_error *error);

/* The profile's first warning, or an empty text. */
rbl_text sink_warning(const rbl_profile *profile);

#endif
