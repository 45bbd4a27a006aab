/* rblens top: a live view. The engine cuts its recording into pieces, and each picture is made from the last few. */
#include "base/file_io.h"
#include "cli/remote/pid_options.h"
#include "cli/remote/terminal.h"
#include "format/chunk.h"
#include "format/file_reader.h"
#include "remote/native_stack_reader.h"
#include "report/top_screen.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define QUICKEST_REFRESH (100 * RBL_MS)

enum { PIECES = 5, PLAIN_ROWS = 40 };

typedef struct {
    rbl_sampling sampling;
    int64_t refresh;
    rbl_live_view view;
    bool on_screen, frozen, quitting;
    rbl_buf pieces[PIECES];
    size_t taken;
    rbl_profile profile;
} top;

static rbl_status set_refresh(void *it, const char *value, rbl_error *error) {
    int64_t *refresh = &((top *)it)->refresh;
    if (rbl_duration_parse(value, refresh) && *refresh >= QUICKEST_REFRESH) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--refresh cannot be '%s'. Give 100ms or more, with a unit: 500ms, 2s.", value);
}

static rbl_status set_sort(void *it, const char *value, rbl_error *error) {
    if (rbl_live_order_parse(value, &((top *)it)->view.order)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--sort cannot be '%s'. Use self, total or name.", value);
}

static rbl_status set_thread(void *it, const char *value, rbl_error *error) {
    (void)error;
    ((top *)it)->view.wanted = value;
    return RBL_OK;
}

static const rbl_option OPTIONS[] = {
    {"refresh", 0, true, set_refresh},
    {"sort", 0, true, set_sort},
    {"thread", 0, true, set_thread},
};

static void forget(top *it) {
    rbl_profile_free(&it->profile);
    it->profile = (rbl_profile){0};
}

static void keep(top *it, const rbl_buf *chunks) {
    rbl_buf *piece = &it->pieces[it->taken++ % PIECES];
    piece->len = 0;
    rbl_header_put(piece);
    rbl_buf_put(piece, chunks->items, chunks->len);
    if (it->frozen) return;
    forget(it);
    for (size_t i = it->taken > PIECES ? it->taken - PIECES : 0; i < it->taken; i++) {
        (void)rbl_read_bytes(&it->profile, rbl_buf_text(&it->pieces[i % PIECES]), "the recording", NULL);
    }
    if (!rbl_profile_finish(&it->profile)) forget(it);
}

/* False when nobody reads it any more. */
static bool show(top *it) {
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    if (!out) return false;
    it->view.rows = it->on_screen ? rbl_terminal_rows() - 1 : PLAIN_ROWS;
    rbl_live_text(&it->profile, &it->view, out);
    if (it->on_screen) {
        rbl_out_printf(out, "\nUp, Down: thread  a: all  s, t, n: by self, total, name  Space: %s  q: quit",
                       it->frozen ? "go on" : "freeze");
    }
    rbl_out_char(out, '\n');
    bool shown = rbl_out_close(out, NULL) == RBL_OK;
    if (shown && it->on_screen) rbl_terminal_draw(rbl_buf_text(&text));
    if (shown && !it->on_screen) shown = rbl_file_write(STDOUT_FILENO, text.items, text.len) == 0;
    rbl_buf_free(&text);
    return shown;
}

static void obey(top *it, int key) {
    if (key == 's') it->view.order = RBL_BY_SELF;
    if (key == 't') it->view.order = RBL_BY_TOTAL;
    if (key == 'n') it->view.order = RBL_BY_NAME;
    if (key == 'a') it->view = (rbl_live_view){.order = it->view.order, .colour = it->view.colour};
    if (key == RBL_KEY_UP || key == 'k') it->view.step--;
    if (key == RBL_KEY_DOWN || key == 'j' || key == '\t') it->view.step++;
    if (key == ' ') it->frozen = !it->frozen;
    if (key == 'q' || key == RBL_KEY_END_OF_INPUT) it->quitting = true;
    if (key == RBL_KEY_SUSPEND) it->on_screen = rbl_terminal_suspend();
}

/* The last picture stays on the terminal. */
static int watch(top *it, rbl_attach *attach) {
    (void)signal(SIGPIPE, SIG_IGN);
    it->on_screen = rbl_terminal_enter();
    rbl_attach_news news = {0};
    while (!news.ended) {
        if (it->on_screen) show(it);
        if (it->quitting) rbl_attach_stop(attach);
        struct pollfd waits[] = {{.fd = rbl_attach_fd(attach), .events = POLLIN},
                                 {.fd = STDIN_FILENO, .events = POLLIN}};
        (void)poll(waits, it->on_screen && !it->quitting ? 2 : 1, -1);
        if (waits[1].revents) obey(it, rbl_terminal_key());
        rbl_attach_take(attach, &news);
        if (news.chunks.len) keep(it, &news.chunks);
        if (news.chunks.len && !it->on_screen && !show(it)) it->quitting = true;
        news.chunks.len = 0;
        if (!it->on_screen) rbl_say_notes(&news.notes);
    }
    rbl_detach(attach);
    rbl_terminal_leave();
    if (it->on_screen && it->taken) it->on_screen = false, show(it);
    rbl_say_notes(&news.notes);
    rbl_buf_free(&news.chunks);
    rbl_buf_free(&news.notes);
    if (!it->taken) rbl_say("no Ruby ran in or under that process. Check the pid.");
    return it->taken ? 0 : RBL_EXIT_FAILURE;
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    top it = {.refresh = RBL_SECOND, .view.colour = rbl_wants_colour()};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &it}, rbl_sampling_options(&it.sampling)};
    rbl_status status = rbl_parse_options(&rbl_top_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK && rbl_mode_counts_objects(it.sampling.mode)) {
        status = rbl_fail(&error, RBL_USAGE, "top cannot see objects. Use: rblens record --mode %s -- ruby app.rb",
                          rbl_mode_name(it.sampling.mode));
    }
    if (status == RBL_OK && it.sampling.mode == RBL_MODE_SYSCALL) {
        status = rbl_fail(&error, RBL_USAGE, "top has no syscall mode. Use: rblens record --mode syscall --pid PID");
    }
    int exit_status = rbl_exit_status(status, &error);
    if (!exit_status) exit_status = rbl_require_pids(&rbl_top_command, &it.sampling, argv, true);

    rbl_attach_options options = rbl_attach_options_for(&it.sampling);
    options.rotation = rbl_max(it.refresh, options.interval);
    options.tell_exits = true;
    rbl_attach *attach = NULL;
    if (!exit_status && options.native) exit_status = rbl_exit_status(rbl_machine_support(&error), &error);
    if (!exit_status) exit_status = rbl_attach_to(&it.sampling.pids, &options, &attach);
    if (!exit_status) exit_status = watch(&it, attach);
    for (size_t i = 0; i < PIECES; i++) rbl_buf_free(&it.pieces[i]);
    forget(&it);
    RBL_VEC_FREE(&it.sampling.pids);
    return exit_status;
}

const rbl_command rbl_top_command = {
    .name = "top",
    .summary = "watch the threads and hot methods of a running Ruby",
    .help = "Usage: rblens top --pid PID[,PID] [options]\n"
            "\n"
            "Shows each thread and the hot methods over the last five refreshes, until q or Ctrl-C. Its last line\n"
            "lists the keys. Without a terminal it prints one picture after another.\n"
            "\n"
            "  --pid PID,...       the processes to watch\n"
            "  --thread NAME|TID   show this thread's methods. Default: those of all threads\n"
            "  --sort ORDER        self (default), total or name\n"
            "  --refresh TIME      between pictures. Default: 1s\n"
            "  --duration TIME     stop after this long\n"
            "  --mode MODE         wall (default) or cpu\n"
            "  --interval TIME     between samples. Default: 10ms\n"
            "  --subprocesses      also watch the Rubies under it\n"
            "  --native            show C functions too\n"
            "  --native-all        the same, with the interpreter's own plumbing\n"
            "  --nonblocking       never pause a thread, at the price of some stacks\n",
    .run = run,
};
