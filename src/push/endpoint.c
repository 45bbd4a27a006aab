#include "push/endpoint.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"

#include <stdio.h>

/* Pyroscope refuses a series with over 30 labels, and adds some of its own. The rest are left for sample labels. */
enum { MAX_TAGS = 10, MAX_WORD = 200 };

static const char *const VARIABLES[] = {"RBLENS_PUSH_TOKEN", "RBLENS_PUSH_USER", "RBLENS_PUSH_PASSWORD",
                                        "RBLENS_PUSH_HEADERS"};
enum { TOKEN, USER, PASSWORD, HEADERS };

static rbl_text variable(size_t index) {
    const char *value = getenv(VARIABLES[index]);
    return rbl_text_trim(rbl_text_of(value ? value : ""));
}

static bool is_word(char letter) {
    return ((letter | ' ') >= 'a' && (letter | ' ') <= 'z') || (letter >= '0' && letter <= '9') || letter == '_';
}

static bool is_printable(rbl_text text) {
    for (size_t i = 0; i < text.len; i++) {
        if ((uint8_t)text.bytes[i] < ' ') return false;
    }
    return true;
}

static rbl_text without_last_slashes(const char *receiver) {
    rbl_text base = rbl_text_of(receiver);
    while (rbl_text_ends(base, "/")) base.len--;
    return base;
}

bool rbl_receiver_is_otlp(const char *receiver) {
    return rbl_text_ends(without_last_slashes(receiver), "/v1development/profiles");
}

/* No error message quotes the URL or a variable's value, which may be a secret. */
rbl_status rbl_receiver_check(const char *receiver, rbl_error *error) {
    rbl_text url = rbl_text_of(receiver);
    const char *host =
        rbl_text_starts(url, "http://") || rbl_text_starts(url, "https://") ? strchr(receiver, '/') + 2 : "";
    if (strcspn(host, ":/") == 0 || strpbrk(host, " ?#") || !is_printable(url)) {
        return rbl_fail(error, RBL_USAGE,
                        "push needs a URL without a query: http://HOST:4040 for Pyroscope, or "
                        "https://HOST:4318/v1development/profiles for OTLP.");
    }
    if (memchr(host, '@', strcspn(host, "/"))) {
        return rbl_fail(error, RBL_USAGE,
                        "the URL to push to holds a password. Put it in RBLENS_PUSH_USER and "
                        "RBLENS_PUSH_PASSWORD, where other users cannot see it.");
    }
    for (size_t i = 0; i < RBL_COUNT(VARIABLES); i++) {
        if (!is_printable(variable(i)))
            return rbl_fail(error, RBL_USAGE, "%s holds a line break. Take it out.", VARIABLES[i]);
    }
    for (rbl_text pairs = variable(HEADERS); pairs.len > 0;) {
        rbl_text value = rbl_text_split(&pairs, ',');
        rbl_text name = rbl_text_trim(rbl_text_split(&value, '='));
        if (name.len == 0 || value.len == 0 || memchr(name.bytes, ':', name.len) || memchr(name.bytes, ' ', name.len))
            return rbl_fail(error, RBL_USAGE,
                            "RBLENS_PUSH_HEADERS cannot be read. Write it as Name=value,Other=value.");
    }
    return RBL_OK;
}

void rbl_put_label_name(rbl_buf *out, rbl_text name) {
    if (name.len == 0 || name.bytes[0] == '_' || !is_word(name.bytes[0]) || name.bytes[0] <= '9')
        rbl_buf_puts(out, "label_");
    for (size_t i = 0; i < name.len && i < MAX_WORD; i++)
        rbl_buf_put(out, is_word(name.bytes[i]) ? name.bytes + i : "_", 1);
}

/* Pyroscope's syntax has no escapes, so special characters become underscores. */
static void put_word(rbl_buf *url, rbl_text word) {
    for (size_t i = 0; i < word.len && i < MAX_WORD; i++) {
        bool plain = is_word(word.bytes[i]) || word.bytes[i] == '.' || word.bytes[i] == '-' || word.bytes[i] == '/';
        rbl_buf_put(url, plain ? word.bytes + i : "_", 1);
    }
}

static void put_series(rbl_buf *url, rbl_text pid, const rbl_profile *profile) {
    const rbl_tables *tables = &profile->tables;
    rbl_labels_id metadata = profile->processes.items[0].metadata;
    rbl_string_id service = rbl_labels_find(tables, metadata, "service");
    rbl_string_id host = rbl_labels_find(tables, metadata, "host");
    put_word(url, service ? rbl_string_at(tables, service) : rbl_text_of("ruby"));
    rbl_buf_puts(url, "%7Bhost%3D");
    put_word(url, host ? rbl_string_at(tables, host) : rbl_profile_attribute(profile, "host"));
    for (size_t count = 0; metadata && count < MAX_TAGS; metadata = rbl_label_at(tables, metadata)->rest) {
        rbl_text key = rbl_string_at(tables, rbl_label_at(tables, metadata)->key);
        if (rbl_text_is(key, "service") || rbl_text_is(key, "host")) continue;
        rbl_buf_puts(url, "%2C");
        rbl_put_label_name(url, key);
        rbl_buf_puts(url, "%3D");
        put_word(url, rbl_string_at(tables, rbl_label_at(tables, metadata)->value));
        count++;
    }
    if (pid.len) rbl_buf_puts(url, "%2Crblens_pid%3D");
    put_word(url, pid);
    rbl_buf_puts(url, "%7D");
}

void rbl_put_url(rbl_buf *url, const char *receiver, rbl_text pid, const rbl_profile *profile) {
    rbl_text base = without_last_slashes(receiver);
    rbl_buf_put(url, base.bytes, base.len);
    if (!rbl_receiver_is_otlp(receiver)) {
        char times[96];
        (void)snprintf(times, sizeof times, "&from=%lld&until=%lld", (long long)(profile->epoch / RBL_SECOND),
                       (long long)((profile->epoch + rbl_profile_end(profile)) / RBL_SECOND) + 1);
        if (!rbl_text_ends(base, "/ingest")) rbl_buf_puts(url, "/ingest");
        rbl_buf_puts(url, "?format=pprof&spyName=rblens&name=");
        put_series(url, pid, profile);
        rbl_buf_puts(url, times);
    }
    rbl_buf_put(url, "", 1);
}

static void put_header(rbl_buf *headers, rbl_text name, const char *prefix, rbl_text value) {
    rbl_buf_put(headers, name.bytes, name.len);
    rbl_buf_puts(headers, ": ");
    rbl_buf_puts(headers, prefix);
    rbl_buf_put(headers, value.bytes, value.len);
    rbl_buf_put(headers, "", 1);
}

static void put_password(rbl_buf *headers) {
    rbl_buf plain = {0};
    rbl_buf_put(&plain, variable(USER).bytes, variable(USER).len);
    rbl_buf_puts(&plain, ":");
    rbl_buf_put(&plain, variable(PASSWORD).bytes, variable(PASSWORD).len);
    rbl_buf_puts(headers, "Authorization: Basic ");
    rbl_buf_base64(headers, rbl_buf_text(&plain));
    rbl_buf_put(headers, "", 1);
    headers->failed |= plain.failed;
    rbl_buf_free(&plain);
}

void rbl_put_headers(rbl_buf *headers, const char *receiver) {
    bool otlp = rbl_receiver_is_otlp(receiver);
    put_header(headers, rbl_text_of("User-Agent"), "rblens/", rbl_text_of(RBL_VERSION));
    put_header(headers, rbl_text_of("Content-Type"), "application/", rbl_text_of(otlp ? "x-protobuf" : "octet-stream"));
    if (otlp) put_header(headers, rbl_text_of("Content-Encoding"), "", rbl_text_of("gzip"));
    if (variable(TOKEN).len) {
        put_header(headers, rbl_text_of("Authorization"), "Bearer ", variable(TOKEN));
    } else if (variable(USER).len || variable(PASSWORD).len) {
        put_password(headers);
    }
    for (rbl_text pairs = variable(HEADERS); pairs.len > 0;) {
        rbl_text value = rbl_text_split(&pairs, ',');
        rbl_text name = rbl_text_trim(rbl_text_split(&value, '='));
        put_header(headers, name, "", rbl_text_trim(value));
    }
}
