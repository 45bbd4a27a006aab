/* rblens top: a live view. The sampler cuts its recording into segments, and each screen is made from the last few. */
#include "analysis/app_only.h"
#include "base/file_io.h"
#include "cli/remote/backend_choice.h"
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

enum { SEGMENTS = 5, PLAIN_ROWS = 40 };

typedef struct {
    rbl_sampling sampling;
    int64_t refresh;
    rbl_live_view view;
    bool app_only, on_screen, frozen, quitting;
    rbl_buf segments[SEGMENTS];
    size_t taken;
    rbl_profile profile;
} top;

static rbl_status set_refresh(void *context, const char *value, rbl_error *error) {
    int64_t *refresh = &((top *)context)->refresh;
    if (rbl_duration_parse(value, refresh) && *refresh >= QUICKEST_REFRESH) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--refresh cannot be '%s'. Give 100ms or more, with a unit: 500ms, 2s.", value);
}

static rbl_status set_sort(void *context, const char *value, rbl_error *error) {
    if (rbl_live_order_parse(value, &((top *)context)->view.order)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--sort cannot be '%s'. Use self, total or name.", value);
}

static const rbl_option OPTIONS[] = {
    {"refresh", 0, true, set_refresh, 0},
    {"sort", 0, true, set_sort, 0},
    {"thread", 0, true, rbl_set_string, offsetof(top, view.wanted)},
    {"app-only", 0, false, rbl_set_flag, offsetof(top, app_only)},
};

static void forget(top *state) {
    rbl_profile_free(&state->profile);
    state->profile = (rbl_profile){0};
}

static void keep(top *state, const rbl_buf *chunks) {
    rbl_buf *segment = &state->segments[state->taken++ % SEGMENTS];
    segment->len = 0;
    rbl_header_put(segment);
    rbl_buf_put(segment, chunks->items, chunks->len);
    if (state->frozen) return;
    forget(state);
    for (size_t i = state->taken > SEGMENTS ? state->taken - SEGMENTS : 0; i < state->taken; i++) {
        (void)rbl_read_bytes(&state->profile, rbl_buf_text(&state->segments[i % SEGMENTS]), "the recording", NULL);
    }
    if (!rbl_profile_finish(&state->profile) || (state->app_only && !rbl_profile_app_only(&state->profile)))
        forget(state);
}

/* Draws the view. False when the output has been closed. */
static bool show(top *state) {
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    if (!out) return false;
    state->view.rows = state->on_screen ? rbl_terminal_rows() - 1 : PLAIN_ROWS;
    rbl_live_text(&state->profile, &state->view, out);
    if (state->on_screen) {
        rbl_out_printf(out, "\nUp, Down: thread  a: all  s, t, n: by self, total, name  Space: %s  q: quit",
                       state->frozen ? "go on" : "freeze");
    }
    rbl_out_char(out, '\n');
    bool shown = rbl_out_close(out, NULL) == RBL_OK;
    if (shown && state->on_screen) rbl_terminal_draw(rbl_buf_text(&text));
    if (shown && !state->on_screen) shown = rbl_file_write(STDOUT_FILENO, text.items, text.len) == 0;
    rbl_buf_free(&text);
    return shown;
}

static void handle_key(top *state, int key) {
    if (key == 's') state->view.order = RBL_BY_SELF;
    if (key == 't') state->view.order = RBL_BY_TOTAL;
    if (key == 'n') state->view.order = RBL_BY_NAME;
    if (key == 'a') state->view = (rbl_live_view){.order = state->view.order, .colour = state->view.colour};
    if (key == RBL_KEY_UP || key == 'k') state->view.step--;
    if (key == RBL_KEY_DOWN || key == 'j' || key == '\t') state->view.step++;
    if (key == ' ') state->frozen = !state->frozen;
    if (key == 'q' || key == RBL_KEY_END_OF_INPUT) state->quitting = true;
    if (key == RBL_KEY_SUSPEND) state->on_screen = rbl_terminal_suspend();
}

/* Runs until the recording ends, and leaves the last view on the terminal. */
static int watch(top *state, rbl_remote_sampler *remote) {
    (void)signal(SIGPIPE, SIG_IGN);
    state->on_screen = rbl_terminal_enter();
    rbl_remote_notices notices = {0};
    while (!notices.ended) {
        if (state->on_screen) show(state);
        if (state->quitting) rbl_remote_sampler_stop(remote);
        struct pollfd waits[] = {{.fd = rbl_remote_sampler_fd(remote), .events = POLLIN},
                                 {.fd = STDIN_FILENO, .events = POLLIN}};
        (void)poll(waits, state->on_screen && !state->quitting ? 2 : 1, -1);
        if (waits[1].revents) handle_key(state, rbl_terminal_key());
        rbl_remote_sampler_take(remote, &notices);
        if (notices.chunks.len) keep(state, &notices.chunks);
        if (notices.chunks.len && !state->on_screen && !show(state)) state->quitting = true;
        notices.chunks.len = 0;
        if (!state->on_screen) rbl_say_notes(&notices.notes);
    }
    rbl_detach(remote);
    rbl_terminal_leave();
    if (state->on_screen && state->taken) state->on_screen = false, show(state);
    rbl_say_notes(&notices.notes);
    rbl_buf_free(&notices.chunks);
    rbl_buf_free(&notices.notes);
    if (!state->taken) rbl_say("no Ruby ran in or under that process. Check the pid.");
    return state->taken ? 0 : RBL_EXIT_FAILURE;
}

static int run(const char *program, char **argv) {
    (void)program;
    rbl_error error;
    top state = {.refresh = RBL_SECOND, .view.colour = rbl_wants_colour()};
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &state}, rbl_sampling_options(&state.sampling)};
    rbl_status status = rbl_parse_options(&rbl_top_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK && (rbl_mode_counts_objects(state.sampling.mode) || state.sampling.with_alloc)) {
        status = rbl_fail(&error, RBL_USAGE, "top cannot see objects. Use: rblens record --mode %s -- ruby app.rb",
                          state.sampling.with_alloc ? "wall,alloc" : rbl_mode_name(state.sampling.mode));
    }
    if (status == RBL_OK && state.sampling.mode == RBL_MODE_SYSCALL) {
        status = rbl_fail(&error, RBL_USAGE, "top has no syscall mode. Use: rblens record --mode syscall --pid PID");
    }
    int exit_status = rbl_exit_status(status, &error);
    if (!exit_status) exit_status = rbl_require_pids(&rbl_top_command, &state.sampling, argv, true);

    rbl_remote_options options = rbl_remote_options_for(&state.sampling);
    options.rotation = rbl_max(state.refresh, options.interval);
    options.note_exits = true;
    rbl_remote_sampler *remote = NULL;
    if (!exit_status && options.native) exit_status = rbl_exit_status(rbl_native_reader_support(&error), &error);
    if (!exit_status)
        exit_status = rbl_exit_status(rbl_backend_choose(RBL_ENGINE_ATTACH, &options, NULL, NULL, &error), &error);
    if (!exit_status) exit_status = rbl_attach(&state.sampling.pids, &options, &remote);
    if (!exit_status) exit_status = watch(&state, remote);
    rbl_backend_free(options.backend);
    for (size_t i = 0; i < SEGMENTS; i++) rbl_buf_free(&state.segments[i]);
    forget(&state);
    RBL_VEC_FREE(&state.sampling.pids);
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
            "  --app-only          show the app's methods, and those through which gems are entered\n"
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
