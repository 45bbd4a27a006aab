/* Turns native frames on and off, and passes their work to the unwinder thread. */
#include "inproc/native_frames.h"

#include "base/fault_guard.h"
#include "base/file_io.h"
#include "elf/proc_maps.h"
#include "inproc/native/foreign_threads.h"
#include "inproc/native/native_stack_copy.h"
#include "inproc/native/sample_unwinding.h"
#include "inproc/native/unwinder_thread.h"
#include "inproc/ruby_compat.h"
#include "inproc/timer_signals.h"

#include <fcntl.h>
#include <unistd.h>

static rbl_libdw libdw;
static bool prepared;

rbl_status rbl_native_prepare(const rbl_recording *recording, rbl_error *error) {
    if (recording->scheduler != RBL_SCHEDULER_SIGNAL && !rbl_signals_of_cpu_clocks_are_harmless()) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "native frames need a signal, which on a kernel this old can cut a blocking call short. Use "
                        "'rblens record --engine attach', or accept that with the scheduler 'signal'.");
    }
    if (prepared) return RBL_OK;
    rbl_status status = rbl_native_support(&libdw, error);
    prepared = status == RBL_OK;
    if (prepared) rbl_native_copy_prepare();
    return status;
}

typedef struct {
    rbl_addr address;
    void *out;
    size_t len;
} reading;

static bool read_unguarded(void *argument) {
    const reading *state = argument;
    memcpy(state->out, rbl_pointer(state->address), state->len);
    return true;
}

static bool read_own_memory(void *context, rbl_addr address, void *out, size_t len) {
    (void)context;
    return rbl_guarded(read_unguarded, &(reading){address, out, len});
}

static void find_interpreter(void) {
    rbl_addr within = (rbl_addr)(uintptr_t)rb_during_gc;
    rbl_buf text = {0};
    char *rest = rbl_maps_read(RBL_OWN_MAPS, &text) ? (char *)text.items : "";
    for (rbl_maps_line line; !rbl_unwinding.interpreter && rbl_maps_next(&rest, &line);) {
        if (line.start <= within && within < line.end) rbl_unwinding.interpreter = strdup(line.path);
    }
    rbl_buf_free(&text);
}

static void begin(void *unused) {
    static const rbl_vm MEMORY = {.read = read_own_memory};
    (void)unused;
    rbl_unwinding.directory = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    find_interpreter();
    rbl_unwinding.sites.tables = &rbl_engine.tables;
    rbl_unwinding.sites.mappings.process_view = (rbl_process_view){.lib = &libdw,
                                                                   .memory = &MEMORY,
                                                                   .directory = rbl_unwinding.directory,
                                                                   .own = true,
                                                                   .interpreter = rbl_unwinding.interpreter};
    rbl_unwinding.started = true;
}

static void end(void *unused) {
    (void)unused;
    rbl_cpu_timers_clear();
    rbl_pc_cache_free(&rbl_unwinding.sites);
    RBL_VEC_FREE(&rbl_unwinding.trace.pcs);
    rbl_buf_free(&rbl_unwinding.room);
    rbl_unwinding_forget_stacks();
    free(rbl_unwinding.interpreter);
    close(rbl_unwinding.directory);
    /* Threads may still hold traces, whose indexes into the pc cache must not be valid after the next start. */
    rbl_unwinding = (rbl_unwinding_state){.sites.era = rbl_unwinding.sites.era + 1};
}

static void count_tasks(void) {
    if (rbl_unwinding.started) rbl_cpu_timers_update(rbl_unwinding.directory, false);
}

rbl_status rbl_native_start(rbl_native native, rbl_error *error) {
    if (!rbl_unwinding.started) {
        rbl_status status = rbl_unwinder_thread_start(count_tasks, error);
        if (status != RBL_OK) return status;
        rbl_cpu_timers_install();
        rbl_unwinder_thread_run(begin, NULL);
    }
    rbl_unwinding.sites.mappings.process_view.system_lines |= native == RBL_NATIVE_ALL;
    if (rbl_unwinding.interpreter) return RBL_OK;
    rbl_native_stop(false);
    return rbl_fail(error, RBL_UNSUPPORTED, "native frames need /proc/self/maps, which cannot be read. Mount /proc.");
}

void rbl_native_stop(bool abandon) {
    rbl_engine.native = 0;
    if (abandon) {
        rbl_cpu_timers_forget();
        rbl_unwinding = (rbl_unwinding_state){0};
    } else if (rbl_unwinding.started) {
        rbl_unwinder_thread_run(end, NULL);
        rbl_unwinder_thread_stop();
    }
}

void rbl_native_run(void (*work)(void *), void *argument) {
    if (rbl_unwinding.started) {
        rbl_unwinder_thread_run(work, argument);
    } else {
        work(argument);
    }
}

/* Updates the CPU timers. If `until` is given, also emits the foreign threads' time up to it. */
static void recount(void *until) {
    rbl_cpu_timers_update(rbl_unwinding.directory, true);
    if (until) rbl_foreign_threads_catch_up(*(int64_t *)until);
}

void rbl_native_reconfigure(void) {
    if (rbl_unwinding.started) rbl_unwinder_thread_run(recount, NULL);
}

void rbl_native_find_threads(void) {
    enum { ONE_IN = 50 };
    static int64_t not_before;
    int64_t started = rbl_now();
    if (started < not_before) return;
    int64_t cpu = rbl_engine.cost;
    rbl_native_reconfigure();
    not_before = started + ONE_IN * (rbl_engine.cost - cpu);
}

static void forget_unless_asleep(void *tid) {
    rbl_registers registers;
    if (!rbl_registers_of_sleeper(rbl_unwinding.directory, (pid_t) * (uint32_t *)tid, &registers)) *(uint32_t *)tid = 0;
}

bool rbl_native_is_asleep(uint32_t tid) {
    rbl_unwinder_thread_run(forget_unless_asleep, &tid);
    return tid != 0;
}

void rbl_native_catch_up(int64_t until) {
    if (rbl_engine.native) rbl_unwinder_thread_run(recount, &until);
}

void rbl_native_on_native_stack(const rbl_native_stack_message *message) {
    rbl_inproc_thread *thread = message->head.thread;
    if (!rbl_unwinding.started) return;
    if (!thread) {
        rbl_foreign_threads_sample(message);
        return;
    }
    rbl_unwinding_unwind(message, &thread->drained.trace);
    if (thread->drained.trace.whole && !message->rooted) thread->native_top = thread->drained.trace.top;
}

void rbl_native_carry_over(const rbl_tables *old) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->drained.announced) rbl_unwinding_carry_over(old, thread->drained.merged);
    }
    if (!rbl_unwinding.started) return;
    rbl_pc_cache_forget(&rbl_unwinding.sites);
    rbl_unwinding_forget_stacks();
    rbl_foreign_threads_carry_over(old);
}
