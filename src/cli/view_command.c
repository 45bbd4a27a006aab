/* rblens view: the viewer, with source, in a browser. */
#include "analysis/redaction.h"
#include "cli/input_files.h"
#include "cli/sudo_caller.h"
#include "cli/sudo_files.h"
#include "export/export.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static const rbl_option SOURCE_OPTIONS[] = {{"source-map", 0, true, rbl_source_map_add, 0}};
static const rbl_option OPTIONS[] = {
    {"all-threads", 0, false, rbl_set_flag, offsetof(rbl_export_options, all_threads)}};

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Without a display, xdg-open would start a text browser, which cannot show the page. */
static const char *find_browser(void) {
    if (variable("BROWSER")) return variable("BROWSER");
#ifdef __APPLE__
    return "open";
#else
    return variable("DISPLAY") || variable("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
#endif
}

/* The browser may live for days, so it is not waited for, and gets none of our streams. A failed exec is reported
 * through the pipe. */
static bool launch(const char *browser, const char *page) {
    int ends[2];
    if (pipe(ends) != 0) return false;
    (void)fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    pid_t pid = fork();
    if (pid == 0) {
        int nothing = open("/dev/null", O_RDWR);
        for (int fd = STDIN_FILENO; nothing >= 0 && fd <= STDERR_FILENO; fd++) dup2(nothing, fd);
        close(ends[0]);
        setsid();
        if (rbl_sudo_drop()) execlp(browser, browser, page, (char *)NULL);
        _exit(write(ends[1], "", 1) == 1 ? 127 : 126);
    }
    close(ends[1]);
    char failed = 0;
    bool launched = pid > 0 && read(ends[0], &failed, 1) == 0;
    close(ends[0]);
    if (pid > 0 && !launched) waitpid(pid, NULL, 0);
    return launched;
}

typedef struct {
    const rbl_profile *profile;
    const rbl_export_options *options;
} page_job;

static rbl_status write_page(const void *context, const char *path, rbl_error *error) {
    const page_job *job = context;
    return rbl_export(job->profile, rbl_format_named("html", NULL), job->options, path, error);
}

/* The page holds source, so it goes into a directory that only this user can read. */
static rbl_status show(const rbl_profile *profile, const rbl_export_options *options, rbl_error *error) {
    char directory[PATH_MAX - 16];
    char page[PATH_MAX];
    (void)snprintf(directory, sizeof directory, "%s/rblens-view-XXXXXX",
                   variable("TMPDIR") ? variable("TMPDIR") : "/tmp");
    if (!mkdtemp(directory)) return rbl_fail_io(error, "write", directory, errno);
    (void)snprintf(page, sizeof page, "%s/profile.html", directory);
    rbl_status status = rbl_sudo_write(page, write_page, &(page_job){profile, options}, error);
    if (status != RBL_OK) return rmdir(directory), status;
    rbl_sudo_give(directory, rbl_sudo_caller());
    const char *browser = find_browser();
    if (!browser || !launch(browser, page))
        rbl_say("found no browser; set BROWSER to one, or open this page yourself:");
    return puts(page) < 0 ? rbl_fail_io(error, "write", "the output", errno) : RBL_OK;
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    rbl_input input = {.needs_timeline = true};
    rbl_source_map map = {0};
    rbl_export_options options = {.sources = &map};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &options},
                                 {SOURCE_OPTIONS, RBL_COUNT(SOURCE_OPTIONS), &map},
                                 rbl_input_options(&input)};
    rbl_status status = rbl_parse_options(&rbl_view_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = rbl_input_load(&input, &rbl_view_command, argv, "-", &error);
    if (status == RBL_OK && !rbl_profile_redact(&input.profile)) status = rbl_fail_memory(&error);
    if (status == RBL_OK) status = show(&input.profile, &options, &error);
    RBL_VEC_FREE(&map);
    rbl_input_free(&input);
    return rbl_exit_status(status, &error);
}

const rbl_command rbl_view_command = {
    .name = "view",
    .summary = "open a recording in the viewer, in a browser",
    .help = "Usage: rblens view FILE... [options]\n"
            "\n"
            "Writes the viewer, with this machine's source files in it, to a temporary page, prints the page's path,\n"
            "and opens it with $BROWSER or the desktop's browser. For a page to share, use 'rblens export -o X.html'.\n"
            "\n"
            "  --all-threads        unfold the threads that were idle throughout\n" RBL_SOURCE_MAP_HELP
            "\n" RBL_FILTER_HELP,
    .run = run,
};
