#include "cli/remote/curl_uploader.h"

#include "base/clock.h"
#include "base/dynamic_library.h"
#include "base/os.h"
#include "base/text.h"
#include "cli/cli.h"
#include "push/endpoint.h"
#include "push/upload_queue.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { STACK_SIZE = 8 << 20 }; /* for libcurl and its TLS library */

/* How often the store is polled, since other processes that share it may add segments at any time. */
#define IDLE (5 * RBL_SECOND)
#define LAST_TIMEOUT (3 * RBL_SECOND)

/* libcurl has never changed these, so the build needs no libcurl header. */
enum {
    OPTION_TIMEOUT = 13,
    OPTION_NO_PROGRESS = 43,
    OPTION_BODY_SIZE = 60,
    OPTION_CONNECT_TIMEOUT = 78,
    OPTION_NO_SIGNAL = 99,
    OPTION_WRITER_DATA = 10001,
    OPTION_URL = 10002,
    OPTION_ERROR_BUFFER = 10010,
    OPTION_BODY = 10015,
    OPTION_HEADERS = 10023,
    OPTION_PROGRESS_DATA = 10057,
    OPTION_AUTHORITIES = 10065,
    OPTION_WRITER = 20011,
    OPTION_PROGRESS = 20219,
    INFO_STATUS = 0x200002,
    INFO_RETRY_AFTER = 0x600039,
    ERROR_SIZE = 256
};

typedef struct {
    void *(*curl_easy_init)(void);
    int (*curl_easy_setopt)(void *, int, ...);
    int (*curl_easy_perform)(void *);
    int (*curl_easy_getinfo)(void *, int, ...);
    void (*curl_easy_cleanup)(void *);
    void *(*curl_slist_append)(void *, const char *);
    void (*curl_slist_free_all)(void *);
} libcurl;

struct rbl_uploader {
    libcurl lib;
    void *handle;
    char error[ERROR_SIZE], body[RBL_RESPONSE_SIZE];
    size_t body_len;
    rbl_upload_queue *queue;
    rbl_buf headers;
    pthread_t thread;
    int wakeup;
    _Atomic int64_t deadline; /* 0 until rbl_uploader_finish */
};

/* Taking less than is given ends the transfer, so a response of any length costs little. */
static size_t take_body(const char *bytes, size_t size, size_t count, void *argument) {
    rbl_uploader *uploader = argument;
    size_t taken = (size_t)rbl_min((int64_t)(size * count), (int64_t)(sizeof uploader->body - uploader->body_len));
    memcpy(uploader->body + uploader->body_len, bytes, taken);
    uploader->body_len += taken;
    return taken;
}

static int is_out_of_time(void *uploader, int64_t a, int64_t b, int64_t c, int64_t d) {
    (void)a, (void)b, (void)c, (void)d;
    int64_t deadline = ((rbl_uploader *)uploader)->deadline;
    return deadline && rbl_now() > deadline;
}

/* By default libcurl checks a server's certificate and name, and follows no redirect. */
static rbl_status open_curl(rbl_uploader *uploader, rbl_error *error) {
#define ROW(name)                                                                                                      \
    { #name, offsetof(libcurl, name) }
    static const rbl_import FUNCTIONS[] = {ROW(curl_easy_init),     ROW(curl_easy_setopt),  ROW(curl_easy_perform),
                                           ROW(curl_easy_getinfo),  ROW(curl_easy_cleanup), ROW(curl_slist_append),
                                           ROW(curl_slist_free_all)};
#undef ROW
    const char *failure = rbl_dynamic_load("libcurl.so.4", FUNCTIONS, RBL_COUNT(FUNCTIONS), &uploader->lib);
    if (failure) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "--push needs libcurl: %s. Install libcurl4 (Debian, Ubuntu) or libcurl (Fedora).", failure);
    }
    uploader->handle = uploader->lib.curl_easy_init();
    if (!uploader->handle) return rbl_fail_memory(error);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_NO_SIGNAL, 1L);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_CONNECT_TIMEOUT, (long)RBL_CONNECT_TIMEOUT);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_TIMEOUT, (long)RBL_REQUEST_TIMEOUT);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_ERROR_BUFFER, uploader->error);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_WRITER, take_body);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_WRITER_DATA, uploader);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_PROGRESS, is_out_of_time);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_PROGRESS_DATA, uploader);
    uploader->lib.curl_easy_setopt(uploader->handle, OPTION_NO_PROGRESS, 0L);
    if (getenv("SSL_CERT_FILE"))
        uploader->lib.curl_easy_setopt(uploader->handle, OPTION_AUTHORITIES, getenv("SSL_CERT_FILE"));
    return RBL_OK;
}

/* Returns how long to wait. */
static int64_t post(rbl_uploader *uploader, const rbl_payload *payload) {
    const libcurl *lib = &uploader->lib;
    void *headers = lib->curl_slist_append(NULL, "Expect:");
    bool whole = headers != NULL;
    for (size_t at = 0; whole && at < uploader->headers.len; at += strlen((char *)uploader->headers.items + at) + 1)
        whole = lib->curl_slist_append(headers, (char *)uploader->headers.items + at) != NULL;
    lib->curl_easy_setopt(uploader->handle, OPTION_URL, payload->url.items);
    lib->curl_easy_setopt(uploader->handle, OPTION_HEADERS, headers);
    lib->curl_easy_setopt(uploader->handle, OPTION_BODY_SIZE, (long)payload->body.len);
    lib->curl_easy_setopt(uploader->handle, OPTION_BODY, payload->body.items);
    uploader->body_len = 0;
    long status = 0;
    int64_t retry_after = 0;
    if (whole) {
        (void)lib->curl_easy_perform(uploader->handle);
        lib->curl_easy_getinfo(uploader->handle, INFO_STATUS, &status);
        lib->curl_easy_getinfo(uploader->handle, INFO_RETRY_AFTER, &retry_after);
    }
    lib->curl_slist_free_all(headers);
    rbl_text body = status ? (rbl_text){uploader->body, uploader->body_len}
                           : rbl_text_of(whole ? uploader->error : "memory ran out");
    return rbl_upload_queue_on_response(uploader->queue, (int)status, rbl_clamp(retry_after, 0, INT32_MAX) * RBL_SECOND,
                                        body);
}

static void sleep_or_wake(const rbl_uploader *uploader, int64_t time) {
    eventfd_t wakeups = 0;
    if (poll(&(struct pollfd){uploader->wakeup, POLLIN, 0}, 1, (int)(time / RBL_MS) + 1) > 0)
        (void)eventfd_read(uploader->wakeup, &wakeups);
}

static void *run(void *argument) {
    rbl_uploader *uploader = argument;
    sleep_or_wake(uploader, IDLE); /* until the agent handles signals; an earlier one would leave a segment claimed */
    for (int64_t not_before = 0; !is_out_of_time(uploader, 0, 0, 0, 0);) {
        bool last = uploader->deadline != 0;
        const rbl_payload *payload = rbl_now() >= not_before ? rbl_upload_queue_next(uploader->queue) : NULL;
        int64_t wait = payload ? post(uploader, payload) : 0;
        if (payload) not_before = rbl_now() + wait;
        rbl_error warning;
        if (rbl_upload_queue_warning(uploader->queue, &warning)) rbl_say("%s", warning.message);
        if (payload) continue;
        if (last) break;
        int64_t left = not_before - rbl_now();
        sleep_or_wake(uploader, left > 0 ? left : IDLE);
    }
    return NULL;
}

static void release(rbl_uploader *uploader) {
    if (uploader->handle) uploader->lib.curl_easy_cleanup(uploader->handle);
    if (uploader->wakeup >= 0) close(uploader->wakeup);
    rbl_upload_queue_free(uploader->queue);
    rbl_buf_free(&uploader->headers);
    free(uploader);
}

rbl_status rbl_uploader_start(const char *directory, const char *receiver, rbl_uploader **out, rbl_error *error) {
    rbl_uploader *uploader = calloc(1, sizeof *uploader);
    if (!uploader) return rbl_fail_memory(error);
    uploader->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    rbl_status status = rbl_upload_queue_new(directory, receiver, &uploader->queue, error);
    if (status == RBL_OK) rbl_put_headers(&uploader->headers, receiver);
    if (uploader->headers.failed) status = rbl_fail_memory(error);
    if (status == RBL_OK) status = open_curl(uploader, error);
    if (status == RBL_OK &&
        (uploader->wakeup < 0 || rbl_os_start_thread(&uploader->thread, run, uploader, STACK_SIZE) != 0))
        status = rbl_fail(error, RBL_IO, "cannot start a thread. Raise the limits on processes and open files.");
    if (status != RBL_OK) release(uploader);
    if (status == RBL_OK) *out = uploader;
    return status;
}

void rbl_uploader_wake(rbl_uploader *uploader) {
    if (uploader) (void)eventfd_write(uploader->wakeup, 1);
}

void rbl_uploader_finish(rbl_uploader *uploader) {
    if (!uploader) return;
    uploader->deadline = rbl_now() + LAST_TIMEOUT;
    rbl_uploader_wake(uploader);
    pthread_join(uploader->thread, NULL);
    release(uploader);
}
