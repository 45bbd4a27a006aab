#include "push/upload_queue.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/file_io.h"
#include "base/text.h"
#include "push/endpoint.h"
#include "record/recording_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_DELAY (500 * RBL_MS)
#define LONGEST_DELAY (30 * RBL_SECOND)
#define LONGEST_RETRY_AFTER (3600 * RBL_SECOND)
#define LONGEST_SEGMENT_DELAY (600 * RBL_SECOND)

/* After this many seconds without a modification, a segment's writer, or its uploader, is taken to have died. */
enum { OPEN_LIFE = 10, TAKEN_LIFE = 2 * RBL_REQUEST_TIMEOUT };

/* After one was too large, payloads are halved. They double again after GOOD_RUN have been accepted. */
enum { GOOD_RUN = 4, MARKER_SIZE = 72, MAX_REFUSALS = 10 };

struct rbl_upload_queue {
    char *directory, *receiver;
    char segment[RBL_SEGMENT_NAME_SIZE]; /* the claimed segment's name */
    rbl_sent sent;                       /* the marker holds this and `refusals` */
    size_t refusals;                     /* how often it failed again while the receiver was accepting others */
    bool retried;                        /* it has failed before */
    bool awaited;                        /* its payload awaits a response */
    bool accepting;                      /* the receiver accepted the last payload */
    bool warned;                         /* a warning that came with a success has been reported */
    size_t most, good;
    int64_t delay;           /* 0 unless it is failing */
    int64_t pruned, refused; /* since the last payload was accepted */
    int64_t taken_at;
    rbl_payload payload;
    rbl_error warning;
};

rbl_status rbl_upload_queue_new(const char *directory, const char *receiver, rbl_upload_queue **out, rbl_error *error) {
    rbl_status status = rbl_receiver_check(receiver, error);
    if (status != RBL_OK) return status;
    rbl_upload_queue *queue = calloc(1, sizeof *queue);
    if (queue)
        *queue = (rbl_upload_queue){
            .directory = strdup(directory), .receiver = strdup(receiver), .most = RBL_PAYLOAD_SAMPLES};
    if (!queue || !queue->directory || !queue->receiver) return rbl_upload_queue_free(queue), rbl_fail_memory(error);
    *out = queue;
    return RBL_OK;
}

void rbl_upload_queue_free(rbl_upload_queue *queue) {
    if (!queue) return;
    rbl_payload_free(&queue->payload);
    free(queue->directory);
    free(queue->receiver);
    free(queue);
}

/* The path of the claimed segment's marker with `ending`; or for NULL, of the segment itself. */
static const char *path_of(const rbl_upload_queue *queue, const char *ending, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/%s%s%s", queue->directory, ending ? RBL_MARKERS "/" : "", queue->segment,
                   ending ? ending : "");
    return path;
}

static bool is_older(const char *path, time_t seconds) {
    struct stat about;
    return stat(path, &about) == 0 && time(NULL) - about.st_mtime > seconds;
}

static bool is_due(const rbl_upload_queue *queue, const char *ending) {
    char path[PATH_MAX];
    if (strcmp(ending, RBL_MARK_READY) == 0 || strcmp(ending, RBL_MARK_RETRY) == 0) return true;
    if (strcmp(ending, RBL_MARK_TAKEN) == 0) return is_older(path_of(queue, ending, path), TAKEN_LIFE);
    if (strcmp(ending, RBL_MARK_OPEN) != 0) return false;
    bool made = access(path_of(queue, NULL, path), F_OK) == 0;
    return is_older(path_of(queue, made ? NULL : ending, path), OPEN_LIFE);
}

/* Makes the marker's segment the current one. Returns the marker's ending, or NULL if it is not a marker. */
static const char *select_segment(rbl_upload_queue *queue, const char *marker) {
    const char *ending = strrchr(marker, '.');
    int64_t start = 0;
    if (!ending || !rbl_store_start_of((rbl_text){marker, (size_t)(ending - marker)}, &start)) return NULL;
    (void)snprintf(queue->segment, sizeof queue->segment, "%.*s", (int)(ending - marker), marker);
    return ending;
}

static bool take(rbl_upload_queue *queue, const char *ending) {
    char before[PATH_MAX];
    char after[PATH_MAX];
    if (!is_due(queue, ending) || utimensat(AT_FDCWD, path_of(queue, ending, before), NULL, AT_SYMLINK_NOFOLLOW) != 0 ||
        rename(before, path_of(queue, RBL_MARK_TAKEN, after)) != 0) {
        return false;
    }
    rbl_buf progress = {0};
    queue->sent = (rbl_sent){0};
    queue->refusals = 0;
    queue->taken_at = rbl_now();
    queue->retried = strcmp(ending, RBL_MARK_RETRY) == 0;
    if (rbl_file_load(after, MARKER_SIZE, &progress) == 0) {
        char *rest = NULL;
        queue->sent.samples = strtoul((const char *)progress.items, &rest, 10);
        queue->refusals = strtoul(rest, &rest, 10);
        queue->sent.payloads = (uint32_t)strtoul(rest, NULL, 10);
    }
    rbl_buf_free(&progress);
    return true;
}

/* `ending` is the marker's new ending, or NULL if the segment is done. A retry marker's mtime is its due time. */
static void release_marker(const rbl_upload_queue *queue, const char *ending) {
    char taken[PATH_MAX];
    char next[PATH_MAX];
    path_of(queue, RBL_MARK_TAKEN, taken);
    if (!ending) {
        (void)unlink(taken);
        return;
    }
    char progress[MARKER_SIZE];
    int len =
        snprintf(progress, sizeof progress, "%zu %zu %zu ", queue->sent.samples, queue->refusals, queue->sent.payloads);
    int fd = queue->sent.samples || queue->refusals ? open(taken, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd >= 0) (void)rbl_file_write(fd, progress, (size_t)len);
    if (fd >= 0) close(fd);
    if (strcmp(ending, RBL_MARK_RETRY) == 0) {
        int64_t delay =
            queue->refusals ? RBL_SECOND << (queue->refusals < MAX_REFUSALS ? queue->refusals : MAX_REFUSALS) : 0;
        /* Otherwise a segment that runs into the timeout would take nearly all of the uploader's time. */
        int64_t took = rbl_now() - queue->taken_at;
        if (took > RBL_REQUEST_TIMEOUT * RBL_SECOND / 2) delay += 2 * took;
        struct timespec due = rbl_timespec(rbl_clock_read(CLOCK_REALTIME) + rbl_min(delay, LONGEST_SEGMENT_DELAY));
        (void)utimensat(AT_FDCWD, taken, (struct timespec[]){due, due}, AT_SYMLINK_NOFOLLOW);
    }
    (void)rename(taken, path_of(queue, ending, next));
}

/* Pyroscope keeps one profile of a series for each millisecond, and drops the others as duplicates. So each part of a
 * segment is a millisecond later, and one whose time another process may use has its own series. */
static rbl_status pack_segment(rbl_upload_queue *queue, const char *path, rbl_error *error) {
    rbl_upload upload = {.receiver = queue->receiver, .path = path};
    (void)rbl_store_start_of(rbl_text_of(queue->segment), &upload.time);
    upload.time += (int64_t)queue->sent.payloads * RBL_MS;
    if (queue->sent.payloads > 0 || rbl_store_shares_start(queue->directory, queue->segment))
        upload.pid = rbl_store_pid_of(queue->segment);
    return rbl_payload_pack(&queue->payload, &upload, queue->sent, queue->most, error);
}

static bool pack(rbl_upload_queue *queue) {
    char path[PATH_MAX];
    bool there = access(path_of(queue, NULL, path), F_OK) == 0;
    rbl_error error;
    rbl_status status = there ? pack_segment(queue, path, &error) : RBL_OK;
    if (there && status == RBL_OK && queue->payload.count > 0) return true;
    if (there && queue->payload.early) return release_marker(queue, RBL_MARK_READY), false;
    queue->pruned += !there;
    if (status != RBL_OK && !rbl_cancelled())
        rbl_fail(&queue->warning, status, "a recording was not pushed: %.900s", error.message);
    release_marker(queue, status == RBL_NO_MEMORY ? RBL_MARK_RETRY : NULL);
    return false;
}

static int oldest_first(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* When the current segment is due to be tried again. The marker of a pruned segment is deleted. */
static int64_t retry_time(rbl_upload_queue *queue, int64_t now) {
    char path[PATH_MAX];
    struct stat about;
    if (access(path_of(queue, NULL, path), F_OK) != 0) {
        queue->pruned += unlink(path_of(queue, RBL_MARK_RETRY, path)) == 0;
        return INT64_MAX;
    }
    if (lstat(path_of(queue, RBL_MARK_RETRY, path), &about) != 0) return INT64_MAX;
    int64_t due = rbl_modified(&about);
    return due > now + LONGEST_SEGMENT_DELAY ? 0 : due; /* the clock was set back */
}

const rbl_payload *rbl_upload_queue_next(rbl_upload_queue *queue) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/" RBL_MARKERS, queue->directory);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, oldest_first);
    bool found = false;
    const char *retry = NULL; /* the failed segment whose retry is most overdue */
    int64_t now = rbl_clock_read(CLOCK_REALTIME);
    int64_t earliest = now;
    for (int i = 0; i < count && !found && !rbl_cancelled(); i++) {
        const char *ending = select_segment(queue, entries[i]->d_name);
        if (ending && strcmp(ending, RBL_MARK_RETRY) == 0) {
            int64_t due = retry_time(queue, now);
            if (due <= earliest) retry = entries[i]->d_name;
            earliest = rbl_min(earliest, due);
        } else if (ending) {
            found = take(queue, ending) && pack(queue);
        }
    }
    if (!found && retry && !rbl_cancelled()) found = take(queue, select_segment(queue, retry)) && pack(queue);
    queue->awaited = found;
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    if (!found) rbl_payload_free(&queue->payload);
    return found ? &queue->payload : NULL;
}

static void finish_payload(rbl_upload_queue *queue) {
    queue->sent.samples += queue->payload.count;
    queue->sent.payloads++;
    queue->refusals = 0;
    release_marker(queue, queue->payload.left ? RBL_MARK_READY : NULL);
}

static void on_accepted(rbl_upload_queue *queue, const rbl_response *response) {
    finish_payload(queue);
    queue->accepting = true;
    if (queue->most < RBL_PAYLOAD_SAMPLES && ++queue->good % GOOD_RUN == 0)
        queue->most = (size_t)rbl_min(2 * (int64_t)queue->most, RBL_PAYLOAD_SAMPLES);
    if (queue->delay || queue->pruned || queue->refused) {
        rbl_fail(&queue->warning, RBL_OK,
                 "profiles are being pushed; %lld were refused, and %lld were pruned before their turn.",
                 (long long)queue->refused, (long long)queue->pruned);
    } else if (response->reason[0] && !queue->warned) {
        queue->warned = true;
        rbl_fail(&queue->warning, RBL_OK, "%.300s took the profiles, but %s", queue->receiver, response->reason);
    }
    queue->delay = queue->pruned = queue->refused = 0;
}

static void on_refused(rbl_upload_queue *queue, const rbl_response *response) {
    finish_payload(queue);
    if (queue->refused++) return;
    rbl_fail(&queue->warning, RBL_IO, "%.150s refused %s, so that is not sent again: %s. %sIt stays in %.100s.",
             queue->receiver, queue->segment, response->reason, response->cure, queue->directory);
}

static int64_t back_off(rbl_upload_queue *queue, int64_t retry_after) {
    queue->delay = rbl_clamp(2 * queue->delay, FIRST_DELAY, LONGEST_DELAY);
    /* Jitter, so that processes that failed together do not all retry together. */
    int64_t wait = queue->delay - (int64_t)(rbl_mix((uint64_t)rbl_now()) % (uint64_t)(queue->delay / 2));
    return rbl_max(wait, retry_after);
}

/* A failure counts against the segment only if the receiver has just accepted another. */
static void defer_segment(rbl_upload_queue *queue) {
    queue->refusals += queue->retried && queue->accepting;
    release_marker(queue, RBL_MARK_RETRY);
}

/* A sample that is too large alone is left out, unless the receiver may be refusing everything. */
static void skip_sample(rbl_upload_queue *queue) {
    queue->most = RBL_PAYLOAD_SAMPLES;
    if (!queue->accepting) return;
    queue->sent.samples++;
    rbl_fail(&queue->warning, RBL_IO,
             "%.300s refused one sample of %s as too large, so that is left out. Raise its limit.", queue->receiver,
             queue->segment);
}

static void halve(rbl_upload_queue *queue) {
    queue->most = (queue->payload.count + 1) / 2;
    queue->good = 0;
}

static int64_t retry_later(rbl_upload_queue *queue, const rbl_response *response, int64_t retry_after) {
    if (!queue->delay) {
        rbl_fail(&queue->warning, RBL_IO,
                 "cannot push to %.150s: %s. %sProfiles wait in %.150s, and it is tried again.", queue->receiver,
                 response->reason, response->cure, queue->directory);
    }
    if (response->kind == RBL_RESPONSE_TOO_LARGE) skip_sample(queue);
    if (response->kind == RBL_RESPONSE_OVER_RATE && queue->retried) halve(queue);
    defer_segment(queue);
    queue->accepting = false;
    return back_off(queue, retry_after);
}

int64_t rbl_upload_queue_on_response(rbl_upload_queue *queue, int status, int64_t retry_after, rbl_text body) {
    if (!queue->awaited) return 0;
    queue->awaited = false;
    retry_after = rbl_min(retry_after, LONGEST_RETRY_AFTER);
    rbl_response response = rbl_response_read(rbl_receiver_is_otlp(queue->receiver), status, body);
    switch (response.kind) {
    case RBL_RESPONSE_ACCEPTED: return on_accepted(queue, &response), 0;
    case RBL_RESPONSE_REFUSED: return on_refused(queue, &response), 0;
    /* The wait keeps most of a backlog until the receiver has been put right. */
    case RBL_RESPONSE_REFUSED_ALL: return on_refused(queue, &response), back_off(queue, retry_after);
    case RBL_RESPONSE_TOO_LARGE:
        if (queue->payload.count == 1) break;
        release_marker(queue, RBL_MARK_READY);
        return halve(queue), retry_after;
    default: break;
    }
    return retry_later(queue, &response, retry_after);
}

bool rbl_upload_queue_warning(rbl_upload_queue *queue, rbl_error *out) {
    *out = queue->warning;
    queue->warning.message[0] = '\0';
    return out->message[0] != '\0';
}
