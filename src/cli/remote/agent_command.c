/* rblens agent: profiles some Rubies as they come and go, into an archive. */
#include "base/text.h"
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
    rbl_choice choice;
    int choices;
    rbl_archive archive;
    int64_t period;
    const char *engine, *receiver, *service;
    rbl_buf metadata;
} settings;

static rbl_status set_parent(void *it, const char *value, rbl_error *error) {
    settings *agent = it;
    uint64_t pid = rbl_text_count(rbl_text_of(value), INT32_MAX);
    if (pid == 0) return rbl_fail(error, RBL_USAGE, "--parent cannot be '%s'. Give a process id.", value);
    agent->choices++;
    agent->sampling.subprocesses = true;
    return RBL_VEC_PUSH(&agent->sampling.pids, (uint32_t)pid) ? RBL_OK : rbl_fail_memory(error);
}

static rbl_status set_cgroup(void *it, const char *value, rbl_error *error) {
    ((settings *)it)->choices++;
    return rbl_choose_cgroup(&((settings *)it)->choice, value, error);
}

static rbl_status set_match(void *it, const char *value, rbl_error *error) {
    ((settings *)it)->choices++;
    return rbl_choose_matching(&((settings *)it)->choice, value, error);
}

static rbl_status set_directory(void *it, const char *value, rbl_error *error) {
    ((settings *)it)->archive.directory = value;
    return *value ? RBL_OK : rbl_fail(error, RBL_USAGE, "--dir is empty. Give a directory.");
}

static rbl_status set_max_size(void *it, const char *value, rbl_error *error) {
    if (rbl_text_size(rbl_text_of(value), &((settings *)it)->archive.max_size)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--max-size cannot be '%s'. Give bytes, or a size such as 500MB.", value);
}

static rbl_status set_period(void *it, const char *value, rbl_error *error) {
    int64_t *period = &((settings *)it)->period;
    if (rbl_duration_parse(value, period) && *period >= 100 * RBL_MS && *period <= RBL_MAX_INTERVAL) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--rotate-every cannot be '%s'. Give 100ms to 1h, with a unit.", value);
}

static rbl_status set_push(void *it, const char *value, rbl_error *error) {
    (void)error;
    ((settings *)it)->receiver = value;
    return RBL_OK;
}

static rbl_status set_service(void *it, const char *value, rbl_error *error) {
    (void)error;
    ((settings *)it)->service = value;
    return RBL_OK;
}

static rbl_status set_tag(void *it, const char *value, rbl_error *error) {
    rbl_text rest = rbl_text_of(value);
    rbl_text key = rbl_text_split(&rest, '=');
    if (key.len == 0 || rest.len == 0)
        return rbl_fail(error, RBL_USAGE, "--tag cannot be '%s'. Give KEY=VALUE.", value);
    rbl_buf_put_text(&((settings *)it)->metadata, key);
    rbl_buf_put_text(&((settings *)it)->metadata, rest);
    return RBL_OK;
}

static rbl_status set_engine(void *it, const char *value, rbl_error *error) {
    ((settings *)it)->engine = value;
    if (strcmp(value, "auto") == 0 || strcmp(value, "attach") == 0 || strcmp(value, "bpf") == 0) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--engine cannot be '%s'. Use auto, attach or bpf.", value);
}

static const rbl_option OPTIONS[] = {
    {"parent", 0, true, set_parent}, {"cgroup", 0, true, set_cgroup},     {"match", 0, true, set_match},
    {"dir", 0, true, set_directory}, {"max-size", 0, true, set_max_size}, {"rotate-every", 0, true, set_period},
    {"push", 0, true, set_push},     {"service", 0, true, set_service},   {"tag", 0, true, set_tag},
    {"engine", 0, true, set_engine},
};

static bool must_pause(const settings *it) {
    return it->sampling.nonblocking || it->sampling.max_overhead > 0;
}

static rbl_status settle(settings *it, char **operands, rbl_error *error) {
    bool chooses = it->choice.matching || *it->choice.group;
    if (it->choices != 1 || *operands || it->sampling.pids.len != !chooses || !it->archive.directory) {
        return rbl_fail(error, RBL_USAGE,
                        "agent needs --dir, and one of --parent, --cgroup and --match. See 'rblens agent --help'.");
    }
    if (it->sampling.mode != RBL_MODE_WALL && it->sampling.mode != RBL_MODE_CPU)
        return rbl_fail(error, RBL_USAGE, "agent samples time. Use --mode wall or cpu.");
    if (strcmp(it->engine, "bpf") == 0 && must_pause(it))
        return rbl_fail(error, RBL_USAGE, "--max-overhead and --nonblocking are for the attach engine. Leave one out.");
    const char *names[] = {it->service, getenv("RBLENS_SERVICE"), getenv("OTEL_SERVICE_NAME"), "ruby"};
    size_t first = 0;
    while (!names[first] || !*names[first]) first++;
    rbl_put_fact(&it->metadata, "service", names[first]);
    it->archive.pushed = it->receiver != NULL;
    if (it->metadata.failed) return rbl_fail_memory(error);
    return it->sampling.native ? rbl_machine_support(error) : RBL_OK;
}

static rbl_status load_probe(const settings *it, rbl_attach_options *options, rbl_error *error) {
    if (strcmp(it->engine, "attach") == 0 || must_pause(it)) return RBL_OK;
    rbl_probe_options wanted = {.mode = options->mode, .native = options->native, .interval = options->interval};
    rbl_status status = rbl_probe_load(&wanted, &options->probe, error);
    if (status == RBL_OK || strcmp(it->engine, "bpf") == 0) return status;
    rbl_say("the attach engine is used, as %s", error->message);
    return RBL_OK;
}

static rbl_status write_piece(const void *chunks, const char *path, rbl_error *error) {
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

static rbl_status save_piece(rbl_archive *archive, int64_t start, rbl_text chunks, rbl_error *error) {
    char path[PATH_MAX];
    rbl_status status = rbl_archive_begin(archive, start, path, error);
    if (status != RBL_OK) return status;
    status = rbl_sudo_write(path, write_piece, &chunks, error);
    rbl_archive_end(archive, path);
    return status;
}

/* A full disk costs pieces, and is told once. The agent goes on. */
static void keep_pieces(settings *it, rbl_attach *attach, int64_t start, rbl_sender *sender) {
    rbl_attach_news news = {0};
    rbl_sender_wake(sender);
    for (bool failing = false; !news.ended; news.chunks.len = 0) {
        if (poll(&(struct pollfd){rbl_attach_fd(attach), POLLIN, 0}, 1, -1) <= 0) continue;
        rbl_attach_take(attach, &news);
        rbl_say_notes(&news.notes);
        rbl_error error;
        bool failed = news.chunks.len && save_piece(&it->archive, start, rbl_buf_text(&news.chunks), &error) != RBL_OK;
        if (failed && !failing) rbl_say("%s Profiles are lost until then.", error.message);
        failing = failed;
        start = rbl_max(rbl_clock_read(CLOCK_REALTIME), start + RBL_MS);
        rbl_sender_wake(sender);
    }
    rbl_buf_free(&news.chunks);
    rbl_buf_free(&news.notes);
}

static int serve(settings *it) {
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    rbl_attach_options options = rbl_attach_options_for(&it->sampling);
    options.rotation = it->period;
    options.metadata = rbl_buf_text(&it->metadata);
    options.standing = true;
    options.choose = it->sampling.pids.len ? NULL : rbl_choice_list;
    options.context = &it->choice;
    rbl_error error;
    rbl_sender *sender = NULL;
    rbl_status status = rbl_sudo_enter(&it->archive.directory, &error);
    if (status == RBL_OK && it->receiver)
        status = rbl_sender_start(it->archive.directory, it->receiver, &sender, &error);
    if (status == RBL_OK) status = rbl_archive_prepare(&it->archive, &error);
    if (status == RBL_OK) status = load_probe(it, &options, &error);
    rbl_attach *attach = NULL;
    int64_t start = rbl_clock_read(CLOCK_REALTIME);
    int exit_status =
        status == RBL_OK ? rbl_attach_to(&it->sampling.pids, &options, &attach) : rbl_exit_status(status, &error);
    if (attach) keep_pieces(it, attach, start, sender);
    rbl_detach(attach);
    rbl_probe_free(options.probe);
    rbl_sender_finish(sender);
    return exit_status;
}

static int run(const char *program, char **argv) {
    (void)program;
    settings it = {.archive.max_size = RBL_ARCHIVE_SIZE, .period = PERIOD, .engine = "auto"};
    rbl_error error;
    rbl_option_group groups[] = {{OPTIONS, RBL_COUNT(OPTIONS), &it}, rbl_sampling_options(&it.sampling)};
    rbl_status status = rbl_parse_options(&rbl_agent_command, argv, groups, RBL_COUNT(groups), false, &error);
    if (status == RBL_OK) status = settle(&it, argv, &error);
    int exit_status = status == RBL_OK ? serve(&it) : rbl_exit_status(status, &error);
    rbl_choice_free(&it.choice);
    rbl_buf_free(&it.metadata);
    RBL_VEC_FREE(&it.sampling.pids);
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
