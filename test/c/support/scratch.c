#include "support/scratch.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char directory[PATH_MAX];

static int remove_entry(const char *path, const struct stat *about, int type, struct FTW *place) {
    (void)about, (void)type, (void)place;
    return remove(path);
}

static void leave(void) {
    if (nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0) perror(directory);
}

void scratch_enter(void) {
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(directory, sizeof directory, "%s/rblens-test-XXXXXX", temporary ? temporary : "/tmp");
    if (mkdtemp(directory) && atexit(leave) == 0 && chdir(directory) == 0) return;
    perror(directory);
    exit(1);
}
