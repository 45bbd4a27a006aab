#include "capture/inproc/rotation.h"

#include "capture/inproc/origin.h"

#include <unistd.h>

static rbl_status name_piece(const rbl_recording *recording, char **out, rbl_error *error) {
    char path[PATH_MAX];
    rbl_status status = rbl_archive_begin(&recording->archive, rbl_clock_read(CLOCK_REALTIME), path, error);
    *out = status == RBL_OK ? strdup(path) : NULL;
    return status != RBL_OK || *out ? status : rbl_fail_memory(error);
}

rbl_status rbl_rotation_begin(rbl_recording *recording, rbl_error *error) {
    if (!recording->period) return RBL_OK;
    recording->other = (rbl_piece){0};
    recording->append = false;
    recording->archive.room = 0;
    recording->series = rbl_mix(rbl_mix((uint64_t)rbl_clock_read(CLOCK_REALTIME)) + (uint64_t)getpid()) | 1;
    recording->rotates_at = rbl_now() + recording->period;
    return name_piece(recording, &recording->path, error);
}

static void drop(rbl_piece *piece) {
    rbl_recorder_free(piece->recorder);
    rbl_sink_free(piece->sink);
    free(piece->path);
    *piece = (rbl_piece){0};
}

void rbl_rotation_prepare(rbl_recording *recording, int64_t now) {
    if (!recording->period || !recording->running || now < recording->rotates_at) return;
    rbl_piece *next = &recording->other;
    recording->rotates_at = now + recording->period;
    if (name_piece(recording, &next->path, NULL) != RBL_OK ||
        rbl_sink_open(next->path, false, &next->sink, NULL) != RBL_OK)
        drop(next);
}

static void exchange(rbl_recording *recording) {
    rbl_piece present = {recording->path, recording->sink, recording->recorder};
    recording->path = recording->other.path;
    recording->sink = recording->other.sink;
    recording->recorder = recording->other.recorder;
    recording->other = present;
}

void rbl_rotation_swap(rbl_recording *recording, int64_t until) {
    if (!recording->other.sink) return;
    exchange(recording);
    if (rbl_origin_begin(recording, until, Qnil)) {
        rbl_recorder_cut(recording->recorder, until, 0, false); /* so that it opens at once */
    } else {
        exchange(recording);
    }
}

void rbl_rotation_retire(rbl_recording *recording) {
    rbl_piece *last = &recording->other;
    if (!last->sink) return;
    if (last->recorder) rbl_recorder_deliver(last->recorder);
    if (!last->recorder) (void)unlink(last->path);
    rbl_archive_end(&recording->archive, last->path);
    drop(last);
}

void rbl_rotation_end(rbl_recording *recording) {
    if (recording->period) rbl_archive_end(&recording->archive, recording->path);
}
