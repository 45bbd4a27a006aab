#include "cli/sampling_options.h"

#include "base/text.h"
#include "record/recorder.h"

#include <string.h>

static rbl_status set_pids(void *target, const char *value, rbl_error *error) {
    rbl_ids *pids = &((rbl_sampling *)target)->pids;
    /* Spaces and line ends too, as pgrep and a pid file give them. */
    static const char SEPARATORS[] = ", \t\r\n";
    const char *at = value + strspn(value, SEPARATORS);
    do {
        size_t digits = strcspn(at, SEPARATORS);
        uint64_t pid = rbl_text_count((rbl_text){at, digits}, INT32_MAX);
        if (pid == 0) {
            return rbl_fail(error, RBL_USAGE, "--pid cannot be '%s'. Give a process id, such as 812.", value);
        }
        if (!RBL_VEC_PUSH(pids, (uint32_t)pid)) return rbl_fail_memory(error);
        at += digits + strspn(at + digits, SEPARATORS);
    } while (*at);
    return RBL_OK;
}

static rbl_status set_native(void *target, const char *value, rbl_error *error) {
    (void)value, (void)error;
    rbl_native *native = &((rbl_sampling *)target)->native;
    if (!*native) *native = RBL_NATIVE_FOLDED;
    return RBL_OK;
}

static rbl_status set_native_all(void *target, const char *value, rbl_error *error) {
    (void)value, (void)error;
    ((rbl_sampling *)target)->native = RBL_NATIVE_ALL;
    return RBL_OK;
}

static rbl_status set_mode(void *target, const char *value, rbl_error *error) {
    static const char *const PAIRS[] = {"wall,alloc", "cpu,alloc", "alloc,wall", "alloc,cpu"};
    rbl_sampling *sampling = target;
    size_t pair = rbl_text_index(rbl_text_of(value), PAIRS, RBL_COUNT(PAIRS));
    sampling->mode_given = true;
    sampling->with_alloc = pair < RBL_COUNT(PAIRS);
    sampling->mode = pair % 2 ? RBL_MODE_CPU : RBL_MODE_WALL;
    if (sampling->with_alloc || rbl_mode_parse(value, &sampling->mode)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "--mode cannot be '%s'. Use wall or cpu; or with record, alloc, retained, syscall, wall,alloc or "
                    "cpu,alloc.",
                    value);
}

static rbl_status set_interval(void *target, const char *value, rbl_error *error) {
    int64_t *interval = &((rbl_sampling *)target)->interval;
    if (rbl_duration_parse(value, interval) && *interval >= RBL_MIN_INTERVAL && *interval <= RBL_MAX_INTERVAL) {
        return RBL_OK;
    }
    return rbl_fail(error, RBL_USAGE, "--interval cannot be '%s'. Give 50us to 1h, with a unit: 500us, 10ms, 1s.",
                    value);
}

static rbl_status set_duration(void *target, const char *value, rbl_error *error) {
    int64_t *duration = &((rbl_sampling *)target)->duration;
    if (rbl_duration_parse(value, duration) && *duration >= RBL_MIN_INTERVAL) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--duration cannot be '%s'. Give a time with its unit: 500ms, 30s, 5m.", value);
}

static rbl_status set_max_overhead(void *target, const char *value, rbl_error *error) {
    double *share = &((rbl_sampling *)target)->max_overhead;
    rbl_text rest = rbl_text_of(value);
    bool read = rbl_text_number(&rest, share);
    if (rbl_text_is(rest, "%")) *share /= 100;
    if (read && (rest.len == 0 || rbl_text_is(rest, "%")) && *share >= 1e-6 && *share < 1) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--max-overhead cannot be '%s'. Give a share of a CPU, such as 1%% or 0.01.",
                    value);
}

static const rbl_option OPTIONS[] = {
    {"pid", 'p', true, set_pids, 0},
    {"nonblocking", 0, false, rbl_set_flag, offsetof(rbl_sampling, nonblocking)},
    {"native", 0, false, set_native, 0},
    {"native-all", 0, false, set_native_all, 0},
    {"mode", 0, true, set_mode, 0},
    {"interval", 0, true, set_interval, 0},
    {"duration", 0, true, set_duration, 0},
    {"subprocesses", 0, false, rbl_set_flag, offsetof(rbl_sampling, subprocesses)},
    {"max-overhead", 0, true, set_max_overhead, 0},
};

rbl_option_group rbl_pid_option(rbl_sampling *sampling) {
    return (rbl_option_group){OPTIONS, 1, sampling};
}

rbl_option_group rbl_target_options(rbl_sampling *sampling) {
    return (rbl_option_group){OPTIONS, 4, sampling};
}

rbl_option_group rbl_sampling_options(rbl_sampling *sampling) {
    return (rbl_option_group){OPTIONS, RBL_COUNT(OPTIONS), sampling};
}
