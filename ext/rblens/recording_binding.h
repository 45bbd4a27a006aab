/* Recordings that are made and ended without Ruby code, for a request or a job. These run with the GVL. */
#ifndef RBL_EXT_RECORDING_BINDING_H
#define RBL_EXT_RECORDING_BINDING_H

#include "ext_common.h"
#include "inproc/recording.h"

/* A Native::Recording that has not started, and samples as `source` does. Its caller fills in `*options`, which is NULL
 * when memory runs out. */
VALUE rbl_recording_like(VALUE source, rbl_recording **options);

/* See rbl_sampler_defer. */
bool rbl_recording_defer(VALUE recording, VALUE source);

/* See rbl_sampler_end. Returns whether the recording is kept; if not, the caller must forget it. */
bool rbl_recording_end(VALUE recording);

#endif
