#include "cli/signal_relay.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#if RBL_LINUX
#include <sys/prctl.h>
#endif

/* How much later than ours the helper's copy of a signal may come, and how much earlier. */
#define LATEST (100 * RBL_MS)
#define EARLIEST RBL_SECOND

/* The kernel may merge two signals for the helper and not for us, so a copy this recent stands for both. */
#define MERGED (10 * RBL_MS)

static const int RELAYED[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/* A signal that we were sent, as we report it to the helper. */
typedef struct {
    int64_t number, time;
} report;

static pid_t command_pid, helper_pid;
static int reports = -1;
static struct sigaction before[RBL_COUNT(RELAYED)];

/* The helper's own signals, by number: when the last came, and how many no report has matched yet. */
static struct {
    _Atomic int64_t time;
    _Atomic int unmatched;
} copies[NSIG];

static void send_report(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    report sent = {number, rbl_now()};
    if (info->si_pid != command_pid) (void)!write(reports, &sent, sizeof sent);
    errno = saved_errno;
}

static void note_copy(int number, siginfo_t *info, void *context) {
    (void)context;
    int64_t now = rbl_now();
    if (info->si_pid == command_pid) return;
    if (now - copies[number].time > EARLIEST) copies[number].unmatched = 0;
    copies[number].time = now;
    copies[number].unmatched++;
}

static void handle_with(void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_flags = SA_SIGINFO | flags};
    action.sa_sigaction = handler;
    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < RBL_COUNT(RELAYED); i++) sigaction(RELAYED[i], &action, &before[i]);
}

static bool match_copy(const report *received) {
    int64_t age = received->time - copies[received->number].time;
    if (age > EARLIEST || !copies[received->number].unmatched) return age < MERGED;
    copies[received->number].unmatched--;
    return true;
}

static bool await_copy(const report *received) {
    for (;;) {
        int64_t left = received->time + LATEST - rbl_now();
        if (match_copy(received)) return true;
        if (left <= 0) return false;
        struct timespec pause = rbl_timespec(left);
        nanosleep(&pause, NULL);
    }
}

/* Renames the helper, so that a tool that picks processes by name, such as pkill, picks it only with the command. */
static void hide_our_name(char **words) {
#if RBL_LINUX
    static const char NAME[] = "relay";
    char *first = program_invocation_name;
    (void)prctl(PR_SET_NAME, NAME);
    (void)prctl(PR_SET_DUMPABLE, 0); /* hides /proc/PID/exe */
    memset(first, ' ', (size_t)(words[0] - first - 1));
    memcpy(first, NAME, sizeof NAME - 1);
#else
    (void)words;
#endif
}

/* The helper's main loop. It begins with every signal blocked, and ends when rblens exits. */
static void run_helper(int from_parent) {
    sigset_t others;
    sigfillset(&others);
    for (size_t i = 0; i < RBL_COUNT(RELAYED); i++) sigdelset(&others, RELAYED[i]);
    handle_with(note_copy, SA_RESTART);
    sigprocmask(SIG_SETMASK, &others, NULL);
    for (report received; read(from_parent, &received, sizeof received) == sizeof received;) {
        /* A command that has left our process group does not get the signals that are sent to the group. */
        if (!await_copy(&received) || getpgid(command_pid) != getpgrp()) kill(command_pid, (int)received.number);
    }
    _exit(0);
}

bool rbl_relay_start(pid_t command, char **words, int unwanted) {
    int ends[2];
    if (pipe(ends) != 0) return false;
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    command_pid = command;
    helper_pid = fork();
    if (helper_pid == 0) {
        const int closed[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, unwanted, ends[1]};
        for (size_t i = 0; i < RBL_COUNT(closed); i++) {
            if (closed[i] != ends[0]) close(closed[i]);
        }
        hide_our_name(words);
        run_helper(ends[0]);
    }
    int failure = errno;
    if (helper_pid > 0) {
        /* The other end stays open here too, so that a report raises no SIGPIPE if the helper was killed. */
        reports = ends[1];
        (void)fcntl(reports, F_SETFL, O_NONBLOCK);
        handle_with(send_report, 0);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
    errno = failure;
    return helper_pid > 0;
}

void rbl_relay_stop(void) {
    if (helper_pid <= 0) return;
    kill(helper_pid, SIGKILL);
    while (waitpid(helper_pid, NULL, 0) < 0 && errno == EINTR) continue;
    helper_pid = 0;
    for (size_t i = 0; i < RBL_COUNT(RELAYED); i++) sigaction(RELAYED[i], &before[i], NULL);
}
