#include "push/payload.h"

#include "base/text.h"
#include "export/exporters.h"
#include "export/merged_samples.h"
#include "format/file_reader.h"
#include "push/endpoint.h"
#include "push/late_names.h"

enum { MAX_LABELS = 10 };

/* Pyroscope makes a series of each set of labels, ignoring only span_id, so trace_id is dropped. */
static rbl_labels_id labels_for_pyroscope(rbl_tables *tables, rbl_labels_id labels, rbl_buf *name) {
    rbl_labels_id kept = 0;
    for (size_t count = 0; labels && count < MAX_LABELS;) {
        rbl_label label = *rbl_label_at(tables, labels);
        labels = label.rest;
        if (rbl_text_is(rbl_string_at(tables, label.key), "trace_id")) continue;
        name->len = 0;
        rbl_put_label_name(name, rbl_string_at(tables, label.key));
        rbl_buf_put(name, "", 1);
        if (name->failed || rbl_labels_find(tables, kept, (const char *)name->items)) continue;
        kept = rbl_intern_label(tables, kept, rbl_intern_string(tables, rbl_text_of((const char *)name->items)),
                                label.value);
        count++;
    }
    return kept;
}

/* Pyroscope makes a series of each set of labels, so threads and fibers are merged too. */
static bool suit_pyroscope(rbl_profile *profile) {
    rbl_buf name = {0};
    for (size_t i = 0; i < profile->samples.len; i++) {
        rbl_sample *sample = &profile->samples.items[i];
        sample->thread = sample->fiber = 0;
        sample->labels = labels_for_pyroscope(&profile->tables, sample->labels, &name);
    }
    bool done = !name.failed && !profile->tables.failed;
    rbl_buf_free(&name);
    return done;
}

static bool encode(const rbl_profile *part, bool otlp, rbl_buf *plain) {
    plain->len = 0;
    rbl_out *out = rbl_out_memory(plain);
    if (!out) return false;
    bool done = (otlp ? rbl_export_otlp : rbl_export_pprof)(part, &(rbl_export_options){.anonymous = true}, out);
    return rbl_out_close(out, NULL) == RBL_OK && done;
}

static bool fill(rbl_payload *payload, const rbl_upload *upload, rbl_profile part) {
    rbl_buf plain = {0};
    bool otlp = rbl_receiver_is_otlp(upload->receiver);
    if (!otlp) part.epoch = upload->time;
    bool done = encode(&part, otlp, &plain);
    while (done && plain.len > RBL_PAYLOAD_SIZE && part.samples.len > 1) {
        part.samples.len /= 2;
        done = encode(&part, otlp, &plain);
    }
    done = done && rbl_gzip(rbl_buf_text(&plain), &payload->body);
    rbl_buf_free(&plain);
    rbl_put_url(&payload->url, upload->receiver, upload->pid, &part);
    payload->count = part.samples.len;
    return done && !payload->url.failed;
}

/* Late names are looked for unless `names` is NULL. */
static rbl_status pack(rbl_payload *payload, const rbl_upload *upload, rbl_sent sent, size_t most,
                       rbl_late_names *names, rbl_error *error) {
    size_t first = sent.samples;
    rbl_payload_free(payload);
    rbl_profile profile = {0};
    rbl_sample_list merged = {0};
    rbl_status status = rbl_read_file(&profile, upload->path, error);
    if (status == RBL_OK && names) *names = rbl_find_late_names(&profile, upload->path);
    payload->early = names && *names == RBL_NAMES_AWAITED;
    bool done = status == RBL_OK && !payload->early && !(names && *names == RBL_NAMES_NO_MEMORY) &&
                rbl_profile_finish(&profile) && (rbl_receiver_is_otlp(upload->receiver) || suit_pyroscope(&profile)) &&
                rbl_merge_samples(&profile, &merged);
    if (done && first < merged.len) {
        rbl_profile part = profile; /* shares all but the samples */
        part.samples.items = merged.items + first;
        part.samples.len = merged.len - first < most ? merged.len - first : most;
        done = fill(payload, upload, part);
        payload->left = merged.len - first - payload->count;
    }
    RBL_VEC_FREE(&merged);
    rbl_profile_free(&profile);
    return status != RBL_OK || done || payload->early ? status : rbl_fail_memory(error);
}

/* Names change how samples merge. All payloads of a segment must merge alike, so a split one gets no late names. */
rbl_status rbl_payload_pack(rbl_payload *payload, const rbl_upload *upload, rbl_sent sent, size_t most,
                            rbl_error *error) {
    rbl_late_names names = RBL_NAMES_KEPT;
    rbl_status status = pack(payload, upload, sent, most, sent.samples == 0 ? &names : NULL, error);
    if (status != RBL_OK || names != RBL_NAMES_CHANGED || payload->left == 0) return status;
    return pack(payload, upload, sent, most, NULL, error);
}

void rbl_payload_free(rbl_payload *payload) {
    rbl_buf_free(&payload->url);
    rbl_buf_free(&payload->body);
    *payload = (rbl_payload){0};
}
