#include "remote/bpf/loader.h"

#include "base/dynamic_library.h"

#include "remote/bpf/embedded_program.h"

#ifdef RBL_BPF_PROGRAM
#include "elf/registers.h"
#include "remote/bpf/libbpf.h"
#include "remote/bpf/preflight.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TICK, SWITCH, CALL, RETURN, PROGRAMS };

struct rbl_loader {
    rbl_libbpf lib;
    rbl_loader_options options;
    struct bpf_object *object;
    struct bpf_program *programs[PROGRAMS];
    struct ring_buffer *ring;
    rbl_ids descriptors;
    int control_fd, targets_fd, build_ids_fd, hints_fd, wakeup;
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

static bool load_programs(rbl_loader *loader) {
    static const _Alignas(uint64_t) uint8_t OBJECT[] = {RBL_BPF_PROGRAM};
    static const char *const NAMES[PROGRAMS] = {"rblens_tick", "rblens_switch", "rblens_call", "rblens_return"};
    const rbl_libbpf *lib = &loader->lib;
    lib->libbpf_set_print(getenv("RBLENS_BPF_LOG") ? print_log : NULL);
    loader->object = lib->bpf_object__open_mem(OBJECT, sizeof OBJECT, NULL);
    for (int i = 0; loader->object && i < PROGRAMS; i++) {
        loader->programs[i] = lib->bpf_object__find_program_by_name(loader->object, NAMES[i]);
        lib->bpf_program__set_autoload(loader->programs[i], (i >= CALL) == (loader->options.mode == RBL_MODE_SYSCALL));
    }
    if (loader->object && loader->options.mode == RBL_MODE_SYSCALL) {
        lib->bpf_map__set_max_entries(lib->bpf_object__find_map_by_name(loader->object, "ring"),
                                      RBL_BPF_RING_FOR_CALLS);
    }
    return loader->object && lib->bpf_object__load(loader->object) == 0;
}

static bool send_control(const rbl_loader *loader) {
    return loader->lib.bpf_map_update_elem(loader->control_fd, &(uint32_t){0}, &loader->control, BPF_ANY) == 0;
}

static bool set_control(rbl_loader *loader) {
    enum { X86_64_REGISTERS = 21, ARM64_REGISTERS = 34 };
    const rbl_loader_options *options = &loader->options;
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) != 0) return false;
    loader->control_fd = loader->lib.bpf_object__find_map_fd_by_name(loader->object, "control");
    loader->targets_fd = loader->lib.bpf_object__find_map_fd_by_name(loader->object, "targets");
    loader->build_ids_fd = loader->lib.bpf_object__find_map_fd_by_name(loader->object, "build_ids");
    loader->hints_fd = loader->lib.bpf_object__find_map_fd_by_name(loader->object, "hints");
    loader->control = (rbl_bpf_control){
        .wake_gap = (uint64_t)rbl_bpf_wake_gap(options->mode, options->interval),
        .pid_namespace = (uint32_t)space.st_ino,
        .register_bytes = sizeof(uint64_t) * (RBL_HOST_ARCH == RBL_X86_64 ? X86_64_REGISTERS : ARM64_REGISTERS),
        .eager = true,
        .native = options->native,
        .sleeps = options->mode == RBL_MODE_WALL};
    memcpy(loader->control.calls, options->calls.bits, sizeof loader->control.calls);
    if (!memcmp(&options->calls, &(rbl_syscalls){0}, sizeof options->calls)) {
        memset(loader->control.calls, UINT8_MAX, sizeof loader->control.calls);
    }
    return send_control(loader);
}

/* Stops when the batch is full, so that a ring buffer that fills as fast as it is read cannot keep us reading
 * forever. */
static int on_record(void *batch, void *bytes, size_t len) {
    return rbl_batch_add(batch, (rbl_text){bytes, len}) ? 0 : -1;
}

/* The ring buffer's descriptor is readable whenever it holds data, so it is polled edge-triggered. */
static bool open_ring(rbl_loader *loader) {
    int fd = loader->lib.bpf_object__find_map_fd_by_name(loader->object, "ring");
    loader->ring = loader->lib.ring_buffer__new(fd, on_record, &loader->batch, NULL);
    return loader->ring && keep(&loader->descriptors, loader->wakeup = epoll_create1(EPOLL_CLOEXEC)) &&
           epoll_ctl(loader->wakeup, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

static bool hook(rbl_loader *loader, int program, const char *point) {
    return keep(&loader->descriptors,
                loader->lib.bpf_raw_tracepoint_open(point, loader->lib.bpf_program__fd(loader->programs[program])));
}

/* A sandbox may allow the program and forbid perf events, so those are tried on our own thread. */
static bool attach_programs(rbl_loader *loader) {
    if (loader->options.mode == RBL_MODE_SYSCALL)
        return hook(loader, RETURN, "sys_exit") && hook(loader, CALL, "sys_enter");
    rbl_ids trial = {0};
    int failure = rbl_loader_attach(loader, 0, &trial);
    rbl_loader_detach(&trial);
    return errno = failure, !failure;
}

static rbl_status set_up(rbl_loader *loader, rbl_error *error) {
    if (loader->options.mode != RBL_MODE_SYSCALL && loader->options.interval < RBL_BPF_MIN_INTERVAL) {
        return rbl_fail(error, RBL_USAGE,
                        "eBPF cannot sample that often without taking too much of a CPU. Give --interval %dus or more.",
                        (int)(RBL_BPF_MIN_INTERVAL / RBL_US));
    }
    rbl_status status = rbl_bpf_check_host(error);
    if (status == RBL_OK) status = load_library(&loader->lib, error);
    if (status != RBL_OK) return status;
    if (!rbl_batch_reserve(&loader->batch)) return rbl_fail_memory(error);
    if (!load_programs(loader)) return rbl_bpf_explain("load its program", errno, error);
    if (!set_control(loader) || !open_ring(loader)) return rbl_bpf_explain("open its ring", errno, error);
    return attach_programs(loader) ? RBL_OK : rbl_bpf_explain("attach its program", errno, error);
}

rbl_status rbl_loader_load(const rbl_loader_options *options, rbl_loader **out, rbl_error *error) {
    rbl_loader *loader = calloc(1, sizeof *loader);
    if (!loader) return rbl_fail_memory(error);
    loader->options = *options;
    rbl_status status = set_up(loader, error);
    *out = status == RBL_OK ? loader : NULL;
    if (status != RBL_OK) rbl_loader_free(loader);
    return status;
}

void rbl_loader_free(rbl_loader *loader) {
    if (!loader) return;
    rbl_loader_detach(&loader->descriptors);
    if (loader->ring) loader->lib.ring_buffer__free(loader->ring);
    if (loader->object) loader->lib.bpf_object__close(loader->object);
    rbl_batch_free(&loader->batch);
    free(loader);
}

bool rbl_loader_watch(rbl_loader *loader, pid_t pid, const rbl_bpf_target *target) {
    return loader->lib.bpf_map_update_elem(loader->targets_fd, &pid, target, BPF_ANY) == 0;
}

void rbl_loader_set_build_id_checks(rbl_loader *loader, pid_t pid, const rbl_bpf_build_id_checks *checks) {
    (void)loader->lib.bpf_map_update_elem(loader->build_ids_fd, &pid, checks, BPF_ANY);
}

void rbl_loader_hint(rbl_loader *loader, rbl_bpf_hint_key key, rbl_bpf_hint hint) {
    (void)loader->lib.bpf_map_update_elem(loader->hints_fd, &key, &hint, BPF_ANY);
}

void rbl_loader_unwatch(rbl_loader *loader, pid_t pid) {
    (void)loader->lib.bpf_map_delete_elem(loader->targets_fd, &pid);
    (void)loader->lib.bpf_map_delete_elem(loader->build_ids_fd, &pid);
}

static bool open_perf_event(rbl_loader *loader, int program, pid_t tid, rbl_ids *descriptors) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config =
                                        program == TICK ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_CONTEXT_SWITCHES,
                                    .sample_period = program == TICK ? (uint64_t)loader->options.interval : 1,
                                    .disabled = true,
                                    .inherit = true,
                                    .inherit_thread = true,
                                    .remove_on_exec = true};
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return keep(descriptors, fd) &&
           ioctl(fd, PERF_EVENT_IOC_SET_BPF, loader->lib.bpf_program__fd(loader->programs[program])) == 0 &&
           ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

int rbl_loader_attach(rbl_loader *loader, pid_t tid, rbl_ids *descriptors) {
    if (loader->options.mode == RBL_MODE_SYSCALL) return 0;
    return open_perf_event(loader, SWITCH, tid, descriptors) && open_perf_event(loader, TICK, tid, descriptors) ? 0
                                                                                                                : errno;
}

rbl_bpf_target rbl_loader_target(const rbl_loader *loader, pid_t pid) {
    rbl_bpf_target target = {0};
    (void)loader->lib.bpf_map_lookup_elem(loader->targets_fd, &pid, &target);
    return target;
}

void rbl_loader_set_eager(rbl_loader *loader, bool eager) {
    if (loader->control.eager == eager) return;
    loader->control.eager = eager;
    (void)send_control(loader);
}

int rbl_loader_fd(const rbl_loader *loader) {
    return loader->wakeup;
}

const rbl_batch *rbl_loader_drain(rbl_loader *loader) {
    (void)epoll_wait(loader->wakeup, &(struct epoll_event){0}, 1, 0);
    rbl_batch_clear(&loader->batch);
    loader->batch.more = loader->lib.ring_buffer__consume(loader->ring) < 0;
    return &loader->batch;
}

void rbl_loader_detach(rbl_ids *descriptors) {
    for (size_t i = 0; i < descriptors->len; i++) close((int)descriptors->items[i]);
    RBL_VEC_FREE(descriptors);
}
#endif
