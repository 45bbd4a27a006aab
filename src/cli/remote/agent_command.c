/* rblens agent: profiles some Rubies as they come and go, into a store of recordings. */
#include "base/text.h"
#include "cli/remote/backend_choice.h"
#include "cli/remote/curl_uploader.h"
#include "cli/remote/pid_options.h"
#include "cli/remote/process_selection.h"
#include "cli/sudo_files.h"
#include "record/recorder.h"
#include "record/recording_store.h"
#include "remote/native_stack_reader.h"

#include <poll.h>
#include <signal.h>

#define PERIOD (10 * RBL_SECOND)

typedef struct {
    rbl_sampling sampling;
    rbl_process_selection choice;
    int choices;
    rbl_store store;
    int64_t period;
    rbl_engine_choice engine;
    const char *receiver, *service;
    rbl_buf metadata;
} settings;

static rbl_status set_parent(void *context, const char *value, rbl_error *error) {
    settings *agent = context;
    uint64_t pid = rbl_text_count(rbl_text_of(value), INT32_MAX);
    if (pid == 0) return rbl_fail(error, RBL_USAGE, "--parent cannot be '%s'. Give a process id.", value);
    agent->choices++;
    agent->sampling.subprocesses = true;
    return RBL_VEC_PUSH(&agent->sampling.pids, (uint32_t)pid) ? RBL_OK : rbl_fail_memory(error);
}

static rbl_status set_cgroup(void *context, const char *value, rbl_error *error) {
    ((settings *)context)->choices++;
    return rbl_choose_cgroup(&((settings *)context)->choice, value, error);
}

static rbl_status set_match(void *context, const char *value, rbl_error *error) {
    ((settings *)context)->choices++;
    return rbl_choose_matching(&((settings *)context)->choice, value, error);
}

static rbl_status set_directory(void *context, const char *value, rbl_error *error) {
    ((settings *)context)->store.directory = value;
    return *value ? RBL_OK : rbl_fail(error, RBL_USAGE, "--dir is empty. Give a directory.");
}

static rbl_status set_max_size(void *context, const char *value, rbl_error *error) {
    if (rbl_text_size(rbl_text_of(value), &((settings *)context)->store.max_size)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--max-size cannot be '%s'. Give bytes, or a size such as 500MB.", value);
}

static rbl_status set_period(void *context, const char *value, rbl_error *error) {
    int64_t *period = &((settings *)context)->period;
    if (rbl_duration_parse(value, period) && *period >= 100 * RBL_MS && *period <= RBL_MAX_INTERVAL) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--rotate-every cannot be '%s'. Give 100ms to 1h, with a unit.", value);
}

static rbl_status set_tag(void *context, const char *value, rbl_error *error) {
    rbl_text rest = rbl_text_of(value);
    rbl_text key = rbl_text_split(&rest, '=');
    if (key.len == 0 || rest.len == 0)
        return rbl_fail(error, RBL_USAGE, "--tag cannot be '%s'. Give KEY=VALUE.", value);
    rbl_buf_put_text(&((settings *)context)->metadata, key);
    rbl_buf_put_text(&((settings *)context)->metadata, rest);
    return RBL_OK;
}

static rbl_status set_engine(void *context, const char *value, rbl_error *error) {
    ((settings *)context)->engine = strcmp(value, "bpf") == 0      ? RBL_ENGINE_BPF
                                    : strcmp(value, "attach") == 0 ? RBL_ENGINE_ATTACH
                                                                   : RBL_ENGINE_AUTO;
    if (((settings *)context)->engine != RBL_ENGINE_AUTO || strcmp(value, "auto") == 0) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--engine cannot be '%s'. Use auto, attach or bpf.", value);
}

static const rbl_option OPTIONS[] = {
    {"parent", 0, true, set_parent, 0},
    {"cgroup", 0, true, set_cgroup, 0},
    {"match", 0, true, set_match, 0},
    {"dir", 0, true, set_directory, 0},
    {"max-size", 0, true, set_max_size, 0},
    {"rotate-every", 0, true, set_period, 0},
    {"push", 0, true, rbl_set_string, offsetof(settings, receiver)},
    {"service", 0, true, rbl_set_string, offsetof(settings, service)},
    {"tag", 0, true, set_tag, 0},
    {"engine", 0, true, set_engine, 0},
};

static rbl_status validate(settings *state, char **operands, rbl_error *error) {
    bool chooses = state->choice.matching || *state->choice.group;
    if (state->choices != 1 || *operands || state->sampling.pids.len != !chooses || !state->store.directory) {
        return rbl_fail(error, RBL_USAGE,
                        "agent needs --dir, and one of --parent, --cgroup and --match. See 'rblens agent --help'.");
    }
    if ((state->sampling.mode != RBL_MODE_WALL && state->sampling.mode != RBL_MODE_CPU) || state->sampling.with_alloc)
        return rbl_fail(error, RBL_USAGE, "agent samples time. Use --mode wall or cpu.");
    if (state->engine == RBL_ENGINE_BPF && (state->sampling.nonblocking || state->sampling.max_overhead > 0))
        return rbl_fail(error, RBL_USAGE, "--max-overhead and --nonblocking are for the attach engine. Leave one out.");
    const char *names[] = {state->service, getenv("RBLENS_SERVICE"), getenv("OTEL_SERVICE_NAME"), "ruby"};
    size_t first = 0;
    while (!names[first] || !*names[first]) first++;
    rbl_put_attribute(&state->metadata, "service", names[first]);
    state->store.pushed = state->receiver != NULL;
    if (state->metadata.failed) return rbl_fail_memory(error);
    return state->sampling.native ? rbl_native_reader_support(error) : RBL_OK;
}

static rbl_status write_segment(const void *chunks, const char *path, rbl_error *error) {
    const rbl_text *text = chunks;
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open(path, &out, error);
    if (status != RBL_OK) return status;
    rbl_buf header = {0};
    rbl_header_put(&header);
    rbl_out_put(out, header.items, header.len);
    rbl_out_put(out, text->bytes, text->len);
    rbl_buf_free(&header);
    return rbl_out_close(out, error);
}

static rbl_status save_segment(rbl_store *store, int64_t start, rbl_text chunks, rbl_error *error) {
    char path[PATH_MAX];
    rbl_status status = rbl_store_begin(store, start, path, error);
    if (status != RBL_OK) return status;
    status = rbl_sudo_write(path, write_segment, &chunks, error);
    rbl_store_end(store, path);
    return status;
}

/* Saves each segment as it comes. On a full disk segments are lost, the user is told once, and the agent goes on. */
static void keep_segments(settings *state, rbl_remote_sampler *remote, int64_t start, rbl_uploader *uploader) {
    rbl_remote_notices notices = {0};
    rbl_uploader_wake(uploader);
    for (bool failing = false; !notices.ended; notices.chunks.len = 0) {
        if (poll(&(struct pollfd){rbl_remote_sampler_fd(remote), POLLIN, 0}, 1, -1) <= 0) continue;
        rbl_remote_sampler_take(remote, &notices);
        rbl_say_notes(&notices.notes);
        rbl_error error;
        bool failed =
            notices.chunks.len && save_segment(&state->store, start, rbl_buf_text(&notices.chunks), &error) != RBL_OK;
        if (failed && !failing) rbl_say("%s Profiles are lost until then.", error.message);
        failing = failed;
        start = rbl_max(rbl_clock_read(CLOCK_REALTIME), start + RBL_MS);
        rbl_uploader_wake(uploader);
    }
    rbl_buf_free(&notices.chunks);
    rbl_buf_free(&notices.notes);
}

static int serve(settings *state) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    rbl_remote_options options = rbl_remote_options_for(&state->sampling);
    options.rotation = state->period;
    options.metadata = rbl_buf_text(&state->metadata);
    options.continuous = true;
    options.choose = state->sampling.pids.len ? NULL : rbl_process_selection_list;
    options.context = &state->choice;
    rbl_error error;
    rbl_uploader *uploader = NULL;
    rbl_status status = rbl_sudo_enter(&state->store.directory, &error);
    if (status == RBL_OK && state->receiver)
        status = rbl_uploader_start(state->store.directory, state->receiver, &uploader, &error);
    if (status == RBL_OK) status = rbl_store_prepare(&state->store, &error);
    rbl_error why_not_bpf = {""};
    if (status == RBL_OK) status = rbl_backend_choose(state->engine, &options, NULL, &why_not_bpf, &error);
    if (*why_not_bpf.message) rbl_say("the attach engine is used, as %s", why_not_bpf.message);
    rbl_remote_sampler *remote = NULL;
    int64_t start = rbl_clock_read(CLOCK_REALTIME);
    int exit_status =
        status == RBL_OK ? rbl_attach(&state->sampling.pids, &options, &remote) : rbl_exit_status(status, &error);
    if (remote) keep_segments(state, remote, start, uploader);
    rbl_detach(remote);
    rbl_backend_free(options.backend);
    rbl_uploader_finish(uploader);
    return exit_status;
}

static int run(const char *program, char **argv) {
    (void)program;
    settings state = {.store.max_size = RBL_STORE_SIZE, .period = PERIOD};
    rbl_error error;
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &state}, rbl_sampling_options(&state.sampling)};
    rbl_status status = rbl_parse_options(&rbl_agent_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = validate(&state, argv, &error);
    int exit_status = status == RBL_OK ? serve(&state) : rbl_exit_status(status, &error);
    rbl_process_selection_free(&state.choice);
    rbl_buf_free(&state.metadata);
    RBL_VEC_FREE(&state.sampling.pids);
    return exit_status;
}

const rbl_command rbl_agent_command = {
    .name = "agent",
    .summary = "keep profiling Rubies as they come and go",
    .help = "Usage: rblens agent [options] --parent PID --dir DIR\n"
            "       rblens agent [options] --cgroup PATH --dir DIR\n"
            "       rblens agent [options] --match REGEX --dir DIR\n"
            "\n"
            "Profiles from outside until Ctrl-C or SIGTERM, and keeps the newest recordings. Read them with\n"
            "'rblens report DIR --from 14:02 --to 14:05'.\n"
            "\n"
            "      --parent PID        this process and all under it, until they have gone\n"
            "      --cgroup PATH       the Rubies in this cgroup, and in those within it\n"
            "      --match REGEX       the Rubies whose command line or title matches\n"
            "      --dir DIR           where the recordings go\n"
            "      --max-size SIZE     the oldest are deleted to stay under it. Default: 100MB\n"
            "      --rotate-every TIME how long each is. Default: 10s\n"
            "      --push URL          also send them to Pyroscope, or as OTLP to .../v1development/profiles\n"
            "      --service NAME      what they are filed under. Default: ruby\n"
            "      --tag KEY=VALUE     goes with them too; repeats\n"
            "      --mode MODE         wall (default) or cpu\n"
            "      --interval TIME     between samples. Default: 10ms\n"
            "      --max-overhead S    attach, and lengthen the interval to stay under S of a CPU, such as 1%\n"
            "      --duration TIME     end this long after the first Ruby was found\n"
            "      --native            show C frames too\n"
            "      --engine E          auto (default), attach or bpf\n",
    .run = run,
};
