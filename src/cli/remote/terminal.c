#include "cli/remote/terminal.h"

#include "base/clock.h"
#include "base/file_io.h"
#include "base/text.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* Switches to the alternate screen, without cursor or wrapping; and back. */
#define TAKE_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define GIVE_SCREEN "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_LINE "\033[2K"
#define CLEAR_REST "\033[J"

enum { USUAL_ROWS = 24, ESCAPE = 27, SEQUENCE_WAIT_MS = 20 };

static struct termios before;
static bool entered;

static void emit(const char *codes) {
    (void)rbl_file_write(STDOUT_FILENO, codes, strlen(codes));
}

/* The handler only interrupts the caller's poll, which then draws again. */
static void note_resize(int number) {
    (void)number;
}

/* Ctrl-Z and Ctrl-\ come as keys, so that the screen can be restored first. */
bool rbl_terminal_enter(void) {
    const char *kind = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || (kind && strcmp(kind, "dumb") == 0) || tcgetpgrp(STDIN_FILENO) != getpgrp() ||
        tcgetattr(STDIN_FILENO, &before) != 0) {
        return false;
    }
    struct termios raw = before;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VSUSP] = raw.c_cc[VQUIT] = _POSIX_VDISABLE;
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    entered = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
    if (entered) emit(TAKE_SCREEN);
    (void)signal(SIGWINCH, note_resize);
    return entered;
}

void rbl_terminal_leave(void) {
    if (!entered) return;
    entered = false;
    emit(GIVE_SCREEN);
    (void)tcsetattr(STDIN_FILENO, TCSANOW, &before);
}

/* Waits up to a second for SIGCONT, since the stop guard may delay the stop, and without a shell it is ignored. */
bool rbl_terminal_suspend(void) {
    sigset_t resumed;
    sigemptyset(&resumed);
    sigaddset(&resumed, SIGCONT);
    struct timespec timeout = rbl_timespec(RBL_SECOND);
    rbl_terminal_leave();
    pthread_sigmask(SIG_BLOCK, &resumed, NULL);
    kill(0, SIGTSTP);
    (void)sigtimedwait(&resumed, NULL, &timeout);
    pthread_sigmask(SIG_UNBLOCK, &resumed, NULL);
    return rbl_terminal_enter();
}

size_t rbl_terminal_rows(void) {
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : USUAL_ROWS;
}

void rbl_terminal_draw(rbl_text lines) {
    rbl_buf frame = {0};
    rbl_buf_puts(&frame, HOME);
    size_t rows = rbl_terminal_rows();
    for (size_t row = 0; lines.len > 0 && row < rows; row++) {
        rbl_text line = rbl_text_split(&lines, '\n');
        rbl_buf_puts(&frame, row ? "\n" CLEAR_LINE : CLEAR_LINE);
        rbl_buf_put(&frame, line.bytes, line.len);
    }
    rbl_buf_puts(&frame, CLEAR_REST);
    (void)rbl_file_write(STDOUT_FILENO, frame.items, frame.len);
    rbl_buf_free(&frame);
}

static int next_byte(int wait) {
    unsigned char byte = 0;
    bool ready = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, wait) > 0;
    return ready && read(STDIN_FILENO, &byte, 1) == 1 ? byte : -1;
}

int rbl_terminal_key(void) {
    int key = next_byte(0);
    if (key < 0 || (key && key == before.c_cc[VQUIT])) return RBL_KEY_END_OF_INPUT;
    if (key && key == before.c_cc[VSUSP]) return RBL_KEY_SUSPEND;
    if (key != ESCAPE) return key;
    int last = next_byte(SEQUENCE_WAIT_MS) < 0 ? -1 : next_byte(SEQUENCE_WAIT_MS);
    return last == 'A' ? RBL_KEY_UP : last == 'B' ? RBL_KEY_DOWN : 0;
}
