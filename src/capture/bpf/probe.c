#include "capture/bpf/probe.h"

#include "base/dynamic.h"

#include "capture/bpf/generated.h"

#ifdef RBL_BPF_PROGRAM
#include "capture/bpf/libbpf.h"
#include "capture/bpf/obstacles.h"
#include "native/registers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TICK, SWITCH, CALL, RETURN, PROGRAMS };

struct rbl_probe {
    rbl_libbpf lib;
    rbl_probe_options options;
    struct bpf_object *object;
    struct bpf_program *programs[PROGRAMS];
    struct ring_buffer *ring;
    rbl_ids descriptors;
    int control_fd, targets_fd, witnesses_fd, hints_fd, bell;
    rbl_bpf_control control;
    rbl_batch batch;
};

static rbl_status load_library(rbl_libbpf *lib, rbl_error *error) {
    static const rbl_import FUNCTIONS[] = {
#define ROW(name) {#name, offsetof(rbl_libbpf, name)},
        RBL_LIBBPF_FUNCTIONS(ROW)
#undef ROW
    };
    const char *failure = rbl_dynamic_load("libbpf.so.1", FUNCTIONS, RBL_COUNT(FUNCTIONS), lib);
    if (!failure) return RBL_OK;
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "eBPF needs libbpf: %s. Install libbpf1 (Debian, Ubuntu) or libbpf (Fedora).", failure);
}

static int print_log(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static bool keep(rbl_ids *descriptors, int fd) {
    if (fd >= 0 && !RBL_VEC_PUSH(descriptors, (uint32_t)fd)) return close(fd), errno = ENOMEM, false;
    return fd >= 0;
}

static bool load_programs(rbl_probe *it) {
    static const _Alignas(uint64_t) uint8_t OBJECT[] = {RBL_BPF_PROGRAM};
    static const char *const NAMES[PROGRAMS] = {"rblens_tick", "rblens_switch", "rblens_call", "rblens_return"};
    const rbl_libbpf *lib = &it->lib;
    lib->libbpf_set_print(getenv("RBLENS_BPF_LOG") ? print_log : NULL);
    it->object = lib->bpf_object__open_mem(OBJECT, sizeof OBJECT, NULL);
    for (int i = 0; it->object && i < PROGRAMS; i++) {
        it->programs[i] = lib->bpf_object__find_program_by_name(it->object, NAMES[i]);
        lib->bpf_program__set_autoload(it->programs[i], (i >= CALL) == (it->options.mode == RBL_MODE_SYSCALL));
    }
    if (it->object && it->options.mode == RBL_MODE_SYSCALL) {
        lib->bpf_map__set_max_entries(lib->bpf_object__find_map_by_name(it->object, "ring"), RBL_BPF_RING_FOR_CALLS);
    }
    return it->object && lib->bpf_object__load(it->object) == 0;
}

static bool send_control(const rbl_probe *it) {
    return it->lib.bpf_map_update_elem(it->control_fd, &(uint32_t){0}, &it->control, BPF_ANY) == 0;
}

static bool set_control(rbl_probe *it) {
    enum { X86_64_REGISTERS = 21, ARM64_REGISTERS = 34 };
    const rbl_probe_options *options = &it->options;
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) != 0) return false;
    it->control_fd = it->lib.bpf_object__find_map_fd_by_name(it->object, "control");
    it->targets_fd = it->lib.bpf_object__find_map_fd_by_name(it->object, "targets");
    it->witnesses_fd = it->lib.bpf_object__find_map_fd_by_name(it->object, "witnesses");
    it->hints_fd = it->lib.bpf_object__find_map_fd_by_name(it->object, "hints");
    it->control = (rbl_bpf_control){
        .wake_gap = (uint64_t)rbl_bpf_wake_gap(options->mode, options->interval),
        .pid_namespace = (uint32_t)space.st_ino,
        .register_bytes = sizeof(uint64_t) * (RBL_HOST_ARCH == RBL_X86_64 ? X86_64_REGISTERS : ARM64_REGISTERS),
        .eager = true,
        .native = options->native,
        .sleeps = options->mode == RBL_MODE_WALL};
    memcpy(it->control.calls, options->calls.bits, sizeof it->control.calls);
    if (!memcmp(&options->calls, &(rbl_syscalls){0}, sizeof options->calls)) {
        memset(it->control.calls, UINT8_MAX, sizeof it->control.calls);
    }
    return send_control(it);
}

/* A ring that fills as fast as it is read is left for the next drain. */
static int on_record(void *batch, void *bytes, size_t len) {
    return rbl_batch_add(batch, (rbl_text){bytes, len}) ? 0 : -1;
}

/* The ring itself is readable whenever it holds anything, so only its edges are listened to. */
static bool open_ring(rbl_probe *it) {
    int fd = it->lib.bpf_object__find_map_fd_by_name(it->object, "ring");
    it->ring = it->lib.ring_buffer__new(fd, on_record, &it->batch, NULL);
    return it->ring && keep(&it->descriptors, it->bell = epoll_create1(EPOLL_CLOEXEC)) &&
           epoll_ctl(it->bell, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

static bool hook(rbl_probe *it, int program, const char *point) {
    return keep(&it->descriptors,
                it->lib.bpf_raw_tracepoint_open(point, it->lib.bpf_program__fd(it->programs[program])));
}

/* A sandbox may allow the program and forbid the events, so they are tried on our own thread. */
static bool attach_programs(rbl_probe *it) {
    if (it->options.mode == RBL_MODE_SYSCALL) return hook(it, RETURN, "sys_exit") && hook(it, CALL, "sys_enter");
    rbl_ids trial = {0};
    int failure = rbl_probe_tap(it, 0, &trial);
    rbl_probe_untap(&trial);
    return errno = failure, !failure;
}

static rbl_status set_up(rbl_probe *it, rbl_error *error) {
    if (it->options.mode != RBL_MODE_SYSCALL && it->options.interval < RBL_BPF_MIN_INTERVAL) {
        return rbl_fail(error, RBL_USAGE,
                        "eBPF cannot sample that often without taking too much of a CPU. Give --interval %dus or more.",
                        (int)(RBL_BPF_MIN_INTERVAL / RBL_US));
    }
    rbl_status status = rbl_bpf_check_machine(error);
    if (status == RBL_OK) status = load_library(&it->lib, error);
    if (status != RBL_OK) return status;
    if (!rbl_batch_reserve(&it->batch)) return rbl_fail_memory(error);
    if (!load_programs(it)) return rbl_bpf_explain("load its program", errno, error);
    if (!set_control(it) || !open_ring(it)) return rbl_bpf_explain("open its ring", errno, error);
    return attach_programs(it) ? RBL_OK : rbl_bpf_explain("attach its program", errno, error);
}

rbl_status rbl_probe_load(const rbl_probe_options *options, rbl_probe **out, rbl_error *error) {
    rbl_probe *probe = calloc(1, sizeof *probe);
    if (!probe) return rbl_fail_memory(error);
    probe->options = *options;
    rbl_status status = set_up(probe, error);
    *out = status == RBL_OK ? probe : NULL;
    if (status != RBL_OK) rbl_probe_free(probe);
    return status;
}

void rbl_probe_free(rbl_probe *probe) {
    if (!probe) return;
    rbl_probe_untap(&probe->descriptors);
    if (probe->ring) probe->lib.ring_buffer__free(probe->ring);
    if (probe->object) probe->lib.bpf_object__close(probe->object);
    rbl_batch_free(&probe->batch);
    free(probe);
}

bool rbl_probe_watch(rbl_probe *probe, pid_t pid, const rbl_bpf_target *target) {
    return probe->lib.bpf_map_update_elem(probe->targets_fd, &pid, target, BPF_ANY) == 0;
}

void rbl_probe_set_witnesses(rbl_probe *probe, pid_t pid, const rbl_bpf_witnesses *witnesses) {
    (void)probe->lib.bpf_map_update_elem(probe->witnesses_fd, &pid, witnesses, BPF_ANY);
}

void rbl_probe_hint(rbl_probe *probe, rbl_bpf_hint_key key, rbl_bpf_hint hint) {
    (void)probe->lib.bpf_map_update_elem(probe->hints_fd, &key, &hint, BPF_ANY);
}

void rbl_probe_unwatch(rbl_probe *probe, pid_t pid) {
    (void)probe->lib.bpf_map_delete_elem(probe->targets_fd, &pid);
    (void)probe->lib.bpf_map_delete_elem(probe->witnesses_fd, &pid);
}

static bool tap(rbl_probe *it, int program, pid_t tid, rbl_ids *descriptors) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config =
                                        program == TICK ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_CONTEXT_SWITCHES,
                                    .sample_period = program == TICK ? (uint64_t)it->options.interval : 1,
                                    .disabled = true,
                                    .inherit = true,
                                    .inherit_thread = true,
                                    .remove_on_exec = true};
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return keep(descriptors, fd) &&
           ioctl(fd, PERF_EVENT_IOC_SET_BPF, it->lib.bpf_program__fd(it->programs[program])) == 0 &&
           ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

int rbl_probe_tap(rbl_probe *probe, pid_t tid, rbl_ids *descriptors) {
    if (probe->options.mode == RBL_MODE_SYSCALL) return 0;
    return tap(probe, SWITCH, tid, descriptors) && tap(probe, TICK, tid, descriptors) ? 0 : errno;
}

rbl_bpf_target rbl_probe_target(const rbl_probe *probe, pid_t pid) {
    rbl_bpf_target target = {0};
    (void)probe->lib.bpf_map_lookup_elem(probe->targets_fd, &pid, &target);
    return target;
}

void rbl_probe_set_eager(rbl_probe *probe, bool eager) {
    if (probe->control.eager == eager) return;
    probe->control.eager = eager;
    (void)send_control(probe);
}

int rbl_probe_fd(const rbl_probe *probe) {
    return probe->bell;
}

const rbl_batch *rbl_probe_drain(rbl_probe *probe) {
    (void)epoll_wait(probe->bell, &(struct epoll_event){0}, 1, 0);
    rbl_batch_clear(&probe->batch);
    probe->batch.more = probe->lib.ring_buffer__consume(probe->ring) < 0;
    return &probe->batch;
}

#else
#include <errno.h>
#include <unistd.h>

rbl_status rbl_probe_load(const rbl_probe_options *options, rbl_probe **out, rbl_error *error) {
    (void)options;
    *out = NULL;
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "this rblens was built without eBPF. Install clang and libbpf-dev (Debian, Ubuntu) or libbpf-devel "
                    "(Fedora), 1.0 or later, and build it again.");
}

/* No probe loads, so none is asked anything. */
void rbl_probe_free(rbl_probe *probe) {
    (void)probe;
}

bool rbl_probe_watch(rbl_probe *probe, pid_t pid, const rbl_bpf_target *target) {
    return (void)probe, (void)pid, (void)target, false;
}

void rbl_probe_set_witnesses(rbl_probe *probe, pid_t pid, const rbl_bpf_witnesses *witnesses) {
    (void)probe, (void)pid, (void)witnesses;
}

void rbl_probe_hint(rbl_probe *probe, rbl_bpf_hint_key key, rbl_bpf_hint hint) {
    (void)probe, (void)key, (void)hint;
}

void rbl_probe_unwatch(rbl_probe *probe, pid_t pid) {
    (void)probe, (void)pid;
}

int rbl_probe_tap(rbl_probe *probe, pid_t tid, rbl_ids *descriptors) {
    return (void)probe, (void)tid, (void)descriptors, ENOSYS;
}

rbl_bpf_target rbl_probe_target(const rbl_probe *probe, pid_t pid) {
    return (void)probe, (void)pid, (rbl_bpf_target){0};
}

void rbl_probe_set_eager(rbl_probe *probe, bool eager) {
    (void)probe, (void)eager;
}

int rbl_probe_fd(const rbl_probe *probe) {
    return (void)probe, -1;
}

const rbl_batch *rbl_probe_drain(rbl_probe *probe) {
    return (void)probe, NULL;
}

#endif

void rbl_probe_untap(rbl_ids *descriptors) {
    for (size_t i = 0; i < descriptors->len; i++) close((int)descriptors->items[i]);
    RBL_VEC_FREE(descriptors);
}
