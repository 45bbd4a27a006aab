#include "cli/remote/pid_options.h"

#include "base/escape.h"
#include "base/file_io.h"
#include "remote/ruby_process_list.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <unistd.h>

enum { SHOWN_TITLE = 160 };

static const int ENDING[] = {SIGINT, SIGTERM, SIGHUP};

static rbl_remote_sampler *_Atomic running;

static void put_ruby(rbl_out *out, pid_t pid) {
    int directory = rbl_proc_open(pid);
    rbl_proc_status status;
    rbl_proc_stat stat;
    rbl_buf title = {0};
    if (rbl_proc_status_of(directory, "status", &status) && rbl_proc_stat_of(directory, &stat)) {
        const struct passwd *account = getpwuid(status.user);
        rbl_out_printf(out, "%9ld %8ld  ", (long)pid, (long)stat.parent);
        if (account) rbl_out_printf(out, "%-10s ", account->pw_name);
        if (!account) rbl_out_printf(out, "%-10lu ", (unsigned long)status.user);
        rbl_proc_title(directory, &title);
        if (title.len > SHOWN_TITLE) title.len = SHOWN_TITLE;
        rbl_out_printable(out, rbl_buf_text(&title), NULL);
        rbl_out_char(out, '\n');
    }
    rbl_buf_free(&title);
    if (directory >= 0) close(directory);
}

void rbl_put_rubies(rbl_out *out) {
    rbl_ids pids = {0};
    (void)rbl_proc_list(AT_FDCWD, "/proc", &pids);
    rbl_keep_rubies(&pids, NULL);
    rbl_out_puts(out, pids.len ? "Ruby processes:\n      pid   parent  user       title\n"
                               : "No Ruby process can be seen from here. A container sees only its own.\n");
    for (size_t i = 0; i < pids.len; i++) put_ruby(out, (pid_t)pids.items[i]);
    RBL_VEC_FREE(&pids);
}

int rbl_offer_rubies(rbl_status status, const rbl_error *error) {
    int exit_status = rbl_exit_status(status, error);
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    if (out) rbl_put_rubies(out);
    if (out && rbl_out_close(out, NULL) == RBL_OK) (void)rbl_file_write(STDERR_FILENO, text.items, text.len);
    rbl_buf_free(&text);
    return exit_status;
}

int rbl_require_pids(const rbl_command *command, const rbl_sampling *sampling, char **operands, bool several) {
    const char *name = command->name;
    if (operands[0]) {
        rbl_say("%s takes no operand, and was given '%s'. Write: rblens %s --pid PID", name, operands[0], name);
        return RBL_EXIT_USAGE;
    }
    if (sampling->pids.len > 1 && !several) {
        rbl_say("%s takes one pid. Run it once for each.", name);
        return RBL_EXIT_USAGE;
    }
    if (sampling->pids.len > 0) return 0;
    rbl_error error;
    return rbl_offer_rubies(rbl_fail(&error, RBL_USAGE, "%s needs a process: rblens %s --pid PID", name, name), &error);
}

rbl_remote_options rbl_remote_options_for(const rbl_sampling *sampling) {
    return (rbl_remote_options){.mode = sampling->mode,
                                .native = sampling->native,
                                .interval = sampling->interval ? sampling->interval : RBL_ATTACH_INTERVAL,
                                .duration = sampling->duration,
                                .max_overhead = sampling->max_overhead,
                                .nonblocking = sampling->nonblocking,
                                .subprocesses = sampling->subprocesses};
}

static void finish(int number) {
    (void)number;
    int saved_errno = errno;
    rbl_remote_sampler *remote = running;
    if (remote) rbl_remote_sampler_stop(remote);
    errno = saved_errno;
}

/* A second signal of the same kind ends us at once. A hang-up that nohup had us ignore stays ignored. */
static void catch_endings(void) {
    struct sigaction action = {.sa_flags = (int)SA_RESETHAND};
    struct sigaction before;
    action.sa_handler = finish;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < RBL_COUNT(ENDING); i++) {
        sigaction(ENDING[i], &action, &before);
        if (ENDING[i] == SIGHUP && before.sa_handler == SIG_IGN) sigaction(SIGHUP, &before, NULL);
    }
}

int rbl_attach(const rbl_ids *pids, const rbl_remote_options *options, rbl_remote_sampler **out) {
    rbl_error error;
    rbl_remote_sampler *remote = rbl_remote_sampler_new(options);
    rbl_status status = remote ? RBL_OK : rbl_fail_memory(&error);
    bool not_ruby = false;
    for (size_t i = 0; status == RBL_OK && i < pids->len; i++) {
        status = rbl_remote_sampler_add(remote, (pid_t)pids->items[i], &not_ruby, &error);
    }
    if (status == RBL_OK) {
        running = remote;
        catch_endings();
        status = rbl_remote_sampler_start(remote, &error);
    }
    *out = status == RBL_OK ? remote : NULL;
    if (status == RBL_OK) return 0;
    rbl_detach(remote);
    return not_ruby ? rbl_offer_rubies(status, &error) : rbl_exit_status(status, &error);
}

void rbl_detach(rbl_remote_sampler *remote) {
    running = NULL;
    rbl_remote_sampler_free(remote);
}

void rbl_say_notes(rbl_buf *notes) {
    for (size_t at = 0; at < notes->len; at += strlen((char *)notes->items + at) + 1) rbl_say("%s", notes->items + at);
    notes->len = 0;
}
