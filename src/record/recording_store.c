#include "record/recording_store.h"

#include "base/clock.h"
#include "base/output_stream.h"
#include "base/text.h"
#include "base/time_parser.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Listing a full directory is slow, so it is pruned to leave a part of the cap spare. The spare part is divided among
 * the writers, and each lists the directory again when it has used its share. A segment counts as at least a block,
 * which also bounds their number. */
enum { FEWEST_WRITERS = 5, MOST_WRITERS = 128 };
enum { SPARE_PARTS = 10, BLOCK = 4096, LONGEST_DIRECTORY = PATH_MAX - 2 * RBL_SEGMENT_NAME_SIZE };

/* A temporary file that has not changed for this long was abandoned by its writer. */
#define TEMP_FILE_LIFE (3600 * RBL_SECOND)

/* D is a digit. The process's id and ".rbl" follow. */
static const char SHAPE[] = "rblens-DDDDDDDDTDDDDDD.DDDZ-";

bool rbl_store_start_of(rbl_text name, int64_t *start) {
    size_t fixed = strlen(SHAPE);
    if (name.len <= fixed + strlen(".rbl") || name.len >= RBL_SEGMENT_NAME_SIZE || !rbl_text_ends(name, ".rbl"))
        return false;
    for (size_t i = 0; i < name.len - strlen(".rbl"); i++) {
        if (i >= fixed || SHAPE[i] == 'D' ? !rbl_is_digit(name.bytes[i]) : name.bytes[i] != SHAPE[i]) return false;
    }
    const char *at = name.bytes + strlen("rblens-");
    char text[RBL_UTC_SIZE];
    (void)snprintf(text, sizeof text, "%.4s-%.2s-%.2sT%.2s:%.2s:%.7s", at, at + 4, at + 6, at + 9, at + 11, at + 13);
    rbl_time_spec time_spec;
    if (!rbl_time_spec_parse(text, &time_spec)) return false;
    *start = time_spec.time;
    return true;
}

rbl_text rbl_store_pid_of(const char *name) {
    return (rbl_text){name + strlen(SHAPE), strlen(name) - strlen(SHAPE) - strlen(".rbl")};
}

bool rbl_store_shares_start(const char *directory, const char *name) {
    DIR *listing = opendir(directory);
    bool shared = !listing;
    for (const struct dirent *entry; !shared && (entry = readdir(listing));)
        shared = strncmp(entry->d_name, name, strlen(SHAPE)) == 0 && strcmp(entry->d_name, name) != 0;
    if (listing) closedir(listing);
    return shared;
}

static int make_directories(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0777);
        *slash = '/';
    }
    return (mkdir(path, 0777) == 0 || errno == EEXIST) && access(path, W_OK | X_OK) == 0 ? 0 : errno;
}

rbl_status rbl_store_prepare(const rbl_store *store, rbl_error *error) {
    char path[PATH_MAX];
    if (strlen(store->directory) > LONGEST_DIRECTORY)
        return rbl_fail_io(error, "write", store->directory, ENAMETOOLONG);
    (void)snprintf(path, sizeof path, "%s/%s", store->directory, store->pushed ? RBL_MARKERS : ".");
    int failure = make_directories(path);
    return failure ? rbl_fail_io(error, "write", store->directory, failure) : RBL_OK;
}

static void name_marker(const rbl_store *store, const char *segment, const char *ending, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/" RBL_MARKERS "%s%s", store->directory, strrchr(segment, '/'), ending);
}

rbl_status rbl_store_begin(const rbl_store *store, int64_t start, char path[PATH_MAX], rbl_error *error) {
    rbl_status status = rbl_store_prepare(store, error);
    if (status != RBL_OK) return status;
    char time[RBL_UTC_SIZE];
    size_t len = 0;
    for (const char *at = rbl_utc_format(start, time); *at; at++) {
        if (*at != '-' && *at != ':') time[len++] = *at;
    }
    (void)snprintf(path, PATH_MAX, "%s/rblens-%.*s-%ld.rbl", store->directory, (int)len, time, (long)getpid());
    if (!store->pushed) return RBL_OK;
    char marker[PATH_MAX];
    name_marker(store, path, RBL_MARK_OPEN, marker);
    int fd = open(marker, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0) return rbl_fail_io(error, "write", marker, errno);
    close(fd);
    return RBL_OK;
}

static int64_t size_of(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 && S_ISREG(about.st_mode) ? rbl_max(about.st_size, BLOCK) : 0;
}

bool rbl_store_is_job_profile(rbl_text name) {
    char text[NAME_MAX + 1];
    (void)snprintf(text, sizeof text, "%.*s", (int)name.len, name.bytes);
    int time_len = 0;
    int title = 0;
    (void)sscanf(text, "%*8[0-9]T%*6[0-9].%*3[0-9]Z%n-%*[0-9]-%*8[0-9a-f]-%*[0-9]ms-%*[a-z]-%*[a-z]-%n", &time_len,
                 &title);
    const char *end = text + title;
    end += strspn(end, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return time_len == (int)strlen("DDDDDDDDTDDDDDD.DDDZ") && title > 0 && strcmp(end, ".rbl") == 0;
}

typedef enum { FOREIGN, SEGMENT, JOB_PROFILE, TEMP_FILE } file_kind;

static file_kind kind_of(const char *name) {
    const char *ending = strstr(name, ".rbl.");
    bool temporary = ending && rbl_text_ends(rbl_text_of(ending), RBL_TEMP_ENDING);
    rbl_text stem = temporary ? (rbl_text){name, (size_t)(ending - name) + strlen(".rbl")} : rbl_text_of(name);
    int64_t start = 0;
    file_kind kind = rbl_store_start_of(stem, &start) ? SEGMENT
                     : rbl_store_is_job_profile(stem) ? JOB_PROFILE
                                                      : FOREIGN;
    return temporary && kind != FOREIGN ? TEMP_FILE : kind;
}

typedef struct {
    const char *name;
    int64_t size, modified;
} stored_file;

static int newest_first(const void *left, const void *right) {
    const stored_file *a = left;
    const stored_file *b = right;
    if (a->modified != b->modified) return a->modified < b->modified ? 1 : -1;
    return strcmp(b->name, a->name);
}

static const char *path_in(const rbl_store *store, const char *name, char path[PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%s/%s", store->directory, name) < PATH_MAX ? path : "";
}

/* Whether the file counts towards the cap. An abandoned temporary file is deleted here. */
static bool examine(const rbl_store *store, const char *name, stored_file *file) {
    char path[PATH_MAX];
    struct stat about;
    file_kind kind = kind_of(name);
    if (kind == FOREIGN || lstat(path_in(store, name, path), &about) != 0 || !S_ISREG(about.st_mode)) return false;
    *file = (stored_file){name, rbl_max(about.st_size, kind == SEGMENT ? BLOCK : 0), rbl_modified(&about)};
    if (kind == TEMP_FILE && rbl_clock_read(CLOCK_REALTIME) - file->modified > TEMP_FILE_LIFE) (void)unlink(path);
    return kind != TEMP_FILE;
}

/* The processes that wrote the newest files, by the ids in their names. */
static int64_t count_writers(const stored_file *files, size_t count, int64_t bytes) {
    long pids[MOST_WRITERS];
    int64_t writers = 0;
    for (size_t i = 0; i < count && bytes > 0 && writers < MOST_WRITERS; bytes -= files[i++].size) {
        pids[writers] = strtol(strchr(files[i].name, 'Z') + 2, NULL, 10);
        int64_t first = 0;
        while (pids[first] != pids[writers]) first++;
        writers += first == writers;
    }
    return rbl_max(writers, FEWEST_WRITERS);
}

void rbl_store_prune(rbl_store *store, const char *newest) {
    struct dirent **entries = NULL;
    int count = scandir(store->directory, &entries, NULL, NULL);
    stored_file *files = count > 0 ? calloc((size_t)count, sizeof *files) : NULL;
    int64_t spare = store->max_size / SPARE_PARTS;
    int64_t room = store->max_size - spare;
    size_t others = 0;
    for (int i = 0; files && i < count; i++) {
        if (!examine(store, entries[i]->d_name, &files[others])) continue;
        if (strcmp(files[others].name, strrchr(newest, '/') + 1) == 0) {
            room -= files[others].size;
        } else {
            others++;
        }
    }
    if (others > 1) qsort(files, others, sizeof *files, newest_first);
    for (size_t i = 0; i < others; i++) {
        char path[PATH_MAX];
        room -= files[i].size;
        if (room < 0) (void)unlink(path_in(store, files[i].name, path));
    }
    store->room = files ? spare / count_writers(files, others, spare) : 0;
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    free(files);
}

int64_t rbl_modified(const struct stat *about) {
#ifdef __APPLE__
    struct timespec time = about->st_mtimespec;
#else
    struct timespec time = about->st_mtim;
#endif
    return rbl_clamp(time.tv_sec, 0, INT64_MAX / RBL_SECOND - 1) * RBL_SECOND + time.tv_nsec;
}

void rbl_store_end(rbl_store *store, const char *path) {
    char before[PATH_MAX];
    char after[PATH_MAX];
    name_marker(store, path, RBL_MARK_OPEN, before);
    name_marker(store, path, RBL_MARK_READY, after);
    if (store->pushed) (void)rename(before, after);
    store->room -= size_of(path);
    if (store->room < 0) rbl_store_prune(store, path);
}
