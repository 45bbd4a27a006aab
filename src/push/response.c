#include "push/response.h"

#include "base/escape.h"
#include "base/text.h"
#include "format/protobuf_reader.h"

#include <stdio.h>

/* Of ExportProfilesServiceResponse, its partial success, and google.rpc.Status. */
enum { PARTIAL_SUCCESS = 1, REJECTED_PROFILES = 1, MESSAGE = 2 };

/* A longer message is shown without its middle, where Pyroscope puts the labels. */
enum { SHOWN_HEAD = 200, SHOWN_TAIL = 160 };

static bool has_any(rbl_text text, const char *const *phrases) {
    for (; *phrases; phrases++) {
        if (memmem(text.bytes, text.len, *phrases, strlen(*phrases))) return true;
    }
    return false;
}

static rbl_text text_field(rbl_text message, uint64_t number) {
    rbl_cursor cursor = rbl_cursor_of(message);
    for (rbl_field field; rbl_proto_next(&cursor, &field);) {
        if (field.number == number && field.is_text) return field.text;
    }
    return rbl_text_of("");
}

/* An error is a google.rpc.Status, Pyroscope's JSON, or a proxy's text. */
static rbl_text message_of(rbl_text body) {
    static const char KEY[] = "\"message\":\"";
    if (rbl_text_starts(body, "\x08") || rbl_text_starts(body, "\x12")) return text_field(body, MESSAGE);
    body = rbl_text_trim(body);
    const char *key = rbl_text_starts(body, "{") ? memmem(body.bytes, body.len, KEY, sizeof KEY - 1) : NULL;
    if (key) body = rbl_text_after(body, (size_t)(key - body.bytes) + sizeof KEY - 1);
    if (key && rbl_text_ends(body, "\"}")) body.len -= 2;
    return body;
}

static void describe(rbl_response *response, const char *prefix, rbl_text message) {
    rbl_buf line = {0};
    rbl_out *out = rbl_out_memory(&line);
    bool cut = message.len > SHOWN_HEAD + SHOWN_TAIL;
    if (out) {
        rbl_out_printable(out, (rbl_text){message.bytes, cut ? SHOWN_HEAD : message.len}, NULL);
        if (cut) rbl_out_puts(out, " ... ");
        if (cut) rbl_out_printable(out, rbl_text_after(message, message.len - SHOWN_TAIL), NULL);
        (void)rbl_out_close(out, NULL);
    }
    (void)snprintf(response->reason, sizeof response->reason, "%s%s%.*s", prefix, *prefix && line.len ? ": " : "",
                   (int)line.len, rbl_buf_text(&line).bytes);
    rbl_buf_free(&line);
}

static rbl_response read_partial_success(rbl_text body) {
    rbl_response response = {.cure = ""};
    rbl_text partial = text_field(body, PARTIAL_SUCCESS);
    uint64_t values[REJECTED_PROFILES + 1] = {0};
    rbl_text message = text_field(partial, MESSAGE);
    if (!rbl_proto_values(partial, values, RBL_COUNT(values))) return response;
    char prefix[64] = "it warned";
    if (values[REJECTED_PROFILES]) {
        response.kind = RBL_RESPONSE_REFUSED;
        (void)snprintf(prefix, sizeof prefix, "it rejected %llu of the profiles",
                       (unsigned long long)values[REJECTED_PROFILES]);
    }
    if (response.kind || message.len) describe(&response, prefix, message);
    return response;
}

static rbl_response_kind otlp_kind(int status) {
    if (status == 429 || status == 502 || status == 503 || status == 504) return RBL_RESPONSE_RETRY;
    return status == 400 || status == 500 ? RBL_RESPONSE_REFUSED : RBL_RESPONSE_REFUSED_ALL;
}

/* /ingest answers 422 for nearly every failure, so only its message tells a bad profile from a bad moment. */
static rbl_response_kind pyroscope_kind(int status, rbl_text message) {
    static const char *const INVALID[] = {"invalid_argument", "ingestion window", "invalid labels",
                                          "label name",       "label value",      NULL};
    return status == 400 || (status == 422 && has_any(message, INVALID)) ? RBL_RESPONSE_REFUSED : RBL_RESPONSE_RETRY;
}

static rbl_response_kind kind_of(bool otlp, int status, rbl_text message) {
    static const char *const TOO_LARGE[] = {"exceeds the size limit", "exceeds the samples count limit", "size exceeds",
                                            "body too large", NULL};
    static const char *const OVER_RATE[] = {"push rate limit", NULL};
    if (!status) return RBL_RESPONSE_RETRY;
    if (status == 413 || (status / 100 == 4 && has_any(message, TOO_LARGE))) return RBL_RESPONSE_TOO_LARGE;
    if ((status == 422 || status == 429) && has_any(message, OVER_RATE)) return RBL_RESPONSE_OVER_RATE;
    return otlp ? otlp_kind(status) : pyroscope_kind(status, message);
}

static const char *cure_of(bool otlp, int status) {
    if (status == 401 || status == 403) return "Check RBLENS_PUSH_TOKEN, or the user and password. ";
    if (status == 404 && !otlp) return "The URL of an OpenTelemetry collector ends in /v1development/profiles. ";
    if (status == 404) {
        return "A collector needs version 0.148 or later, --feature-gates=service.profilesSupport, and a `profiles` "
               "pipeline with the otlp receiver. ";
    }
    return status == 400 && otlp ? "A collector needs version 0.148 or later. " : "";
}

rbl_response rbl_response_read(bool otlp, int status, rbl_text body) {
    if (status / 100 == 2) return otlp ? read_partial_success(body) : (rbl_response){.cure = ""};
    rbl_text message = status ? message_of(body) : body;
    rbl_response response = {.kind = kind_of(otlp, status, message), .cure = cure_of(otlp, status)};
    char prefix[32] = "";
    if (status) (void)snprintf(prefix, sizeof prefix, "it answered %d", status);
    describe(&response, prefix, message);
    return response;
}
