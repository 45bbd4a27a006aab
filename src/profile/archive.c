#include "profile/archive.h"

#include "base/text.h"
#include "profile/moment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Listing a full directory is slow, so a process does it only after it has added a part of the cap, and leaves room. A
 * file counts as at least a block, which also bounds their number. */
enum { UNCHECKED_PARTS = 50, SPARE_PARTS = 10, BLOCK = 4096, LONGEST_DIRECTORY = PATH_MAX - 2 * RBL_PIECE_NAME_SIZE };

/* D is a digit. The process's id and ".rbl" follow. */
static const char SHAPE[] = "rblens-DDDDDDDDTDDDDDD.DDDZ-";

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

bool rbl_archive_start_of(rbl_text name, int64_t *start) {
    size_t fixed = strlen(SHAPE);
    if (name.len <= fixed + strlen(".rbl") || name.len >= RBL_PIECE_NAME_SIZE || !rbl_text_ends(name, ".rbl"))
        return false;
    for (size_t i = 0; i < name.len - strlen(".rbl"); i++) {
        if (i >= fixed || SHAPE[i] == 'D' ? !is_digit(name.bytes[i]) : name.bytes[i] != SHAPE[i]) return false;
    }
    const char *at = name.bytes + strlen("rblens-");
    char text[RBL_UTC_SIZE];
    (void)snprintf(text, sizeof text, "%.4s-%.2s-%.2sT%.2s:%.2s:%.7s", at, at + 4, at + 6, at + 9, at + 11, at + 13);
    rbl_moment moment;
    if (!rbl_moment_parse(text, &moment)) return false;
    *start = moment.time;
    return true;
}

static int make_directories(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0777);
        *slash = '/';
    }
    return (mkdir(path, 0777) == 0 || errno == EEXIST) && access(path, W_OK | X_OK) == 0 ? 0 : errno;
}

rbl_status rbl_archive_prepare(const rbl_archive *archive, rbl_error *error) {
    char path[PATH_MAX];
    if (strlen(archive->directory) > LONGEST_DIRECTORY)
        return rbl_fail_io(error, "write", archive->directory, ENAMETOOLONG);
    (void)snprintf(path, sizeof path, "%s/%s", archive->directory, archive->pushed ? RBL_MARKERS : ".");
    int failure = make_directories(path);
    return failure ? rbl_fail_io(error, "write", archive->directory, failure) : RBL_OK;
}

static void name_marker(const rbl_archive *archive, const char *piece, const char *ending, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/" RBL_MARKERS "%s%s", archive->directory, strrchr(piece, '/'), ending);
}

rbl_status rbl_archive_begin(const rbl_archive *archive, int64_t start, char path[PATH_MAX], rbl_error *error) {
    rbl_status status = rbl_archive_prepare(archive, error);
    if (status != RBL_OK) return status;
    char time[RBL_UTC_SIZE];
    size_t len = 0;
    for (const char *at = rbl_utc_format(start, time); *at; at++) {
        if (*at != '-' && *at != ':') time[len++] = *at;
    }
    (void)snprintf(path, PATH_MAX, "%s/rblens-%.*s-%ld.rbl", archive->directory, (int)len, time, (long)getpid());
    if (!archive->pushed) return RBL_OK;
    char marker[PATH_MAX];
    name_marker(archive, path, RBL_MARK_OPEN, marker);
    int fd = open(marker, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0) return rbl_fail_io(error, "write", marker, errno);
    close(fd);
    return RBL_OK;
}

static int64_t size_of(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 && S_ISREG(about.st_mode) ? rbl_max(about.st_size, BLOCK) : 0;
}

static int is_piece(const struct dirent *entry) {
    int64_t start = 0;
    return rbl_archive_start_of(rbl_text_of(entry->d_name), &start);
}

static int newest_first(const struct dirent **a, const struct dirent **b) {
    return strcmp((*b)->d_name, (*a)->d_name);
}

static void prune(rbl_archive *archive, const char *newcomer) {
    struct dirent **entries = NULL;
    int count = scandir(archive->directory, &entries, is_piece, newest_first);
    int64_t room = archive->max_size - archive->max_size / SPARE_PARTS - size_of(newcomer);
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/%s", archive->directory, entries[i]->d_name);
        free(entries[i]);
        if (strcmp(path, newcomer) == 0) continue;
        room -= size_of(path);
        if (room < 0) (void)unlink(path);
    }
    free(entries);
    archive->room = count < 0 ? 0 : archive->max_size / UNCHECKED_PARTS;
}

void rbl_archive_end(rbl_archive *archive, const char *path) {
    char before[PATH_MAX];
    char after[PATH_MAX];
    name_marker(archive, path, RBL_MARK_OPEN, before);
    name_marker(archive, path, RBL_MARK_READY, after);
    if (archive->pushed) (void)rename(before, after);
    archive->room -= size_of(path);
    if (archive->room < 0) prune(archive, path);
}
