#include "inproc/recorder_setup.h"

#include "base/text.h"
#include "inproc/native_frames.h"
#include "inproc/ring_drain.h"
#include "record/process_env.h"

#include <sys/utsname.h>
#include <unistd.h>

/* How long after a tick its sample may still arrive. Without a layout, a sleeping thread is sampled only when it wakes.
 */
#define TIMEOUT (50 * RBL_MS)
#define PUBLIC_TIMEOUT (30 * RBL_SECOND)

#define CGROUP_ENTRY (10 * RBL_SECOND)

/* The cgroup is cached, because finding it is the slowest part of a start. The caller holds the `drain` lock. */
static const rbl_cgroup *own_cgroup(int64_t now) {
    static rbl_cgroup group;
    static int64_t stale_at;
    if (now < stale_at) return &group;
    free(group.statistics);
    group = rbl_process_env_cgroup();
    stale_at = now + CGROUP_ENTRY;
    return &group;
}

rbl_recorder *rbl_recorder_for(const rbl_recording *recording, int64_t start) {
    struct utsname host = {0};
    (void)uname(&host);
    rbl_buf attributes = {0};
    rbl_put_attribute(&attributes, "engine", "inproc");
    rbl_put_attribute(&attributes, "ruby", ruby_version);
    rbl_put_attribute(&attributes, "host", host.nodename);
    bool objects = rbl_mode_counts_objects(recording->mode);
    if (objects) rbl_put_number(&attributes, "every", (uint64_t)recording->every);
    if (recording->series) rbl_put_number(&attributes, "series", recording->series);
    if (!objects) rbl_put_attribute(&attributes, "scheduler", rbl_engine.signals ? "signal" : "thread");
    rbl_put_attribute(&attributes, "walker", rbl_engine.vm.layout ? "layout" : "public");
    rbl_put_attribute(&attributes, "states", objects ? "unknown" : rbl_engine.hooks ? "hooks" : "sampled");
    if (recording->companion) rbl_put_attribute(&attributes, "also", rbl_mode_name(RBL_MODE_ALLOC));
    if (recording->counts_raises) rbl_put_attribute(&attributes, "raises", "counted");
    if (recording->native) rbl_put_attribute(&attributes, "native", rbl_native_name(recording->native));
    rbl_buf_put(&attributes, recording->attributes.items, recording->attributes.len);

    int64_t epoch = rbl_clock_read(CLOCK_REALTIME) - (rbl_now() - start);
    rbl_recorder_options options = {.origin = {.id = rbl_recorder_new_id(epoch),
                                               .epoch = epoch,
                                               .interval = objects ? 0 : recording->interval,
                                               .mode = recording->mode,
                                               .companion = recording->owner != NULL,
                                               .pid = (uint32_t)getpid(),
                                               .parent_pid = (uint32_t)getppid(),
                                               .attributes = rbl_buf_text(&attributes),
                                               .metadata = rbl_buf_text(&recording->metadata)},
                                    .start = start,
                                    .grid = rbl_engine.grid,
                                    .with_env = true,
                                    .group = own_cgroup(rbl_now()),
                                    .keeps_history = recording->keeps_history,
                                    .timeout = rbl_engine.vm.layout ? TIMEOUT : PUBLIC_TIMEOUT};
    rbl_recorder *recorder = attributes.failed ? NULL : rbl_recorder_new(&rbl_engine.tables, NULL, &options);
    rbl_buf_free(&attributes);
    return recorder;
}

/* `chosen` is an Array of Threads, one Thread, or nil for all. */
static bool is_chosen(VALUE chosen, VALUE thread) {
    if (!RB_TYPE_P(chosen, T_ARRAY)) return NIL_P(chosen) || chosen == thread;
    for (long i = 0; i < RARRAY_LEN(chosen); i++) {
        if (rb_ary_entry(chosen, i) == thread) return true;
    }
    return false;
}

static void watch_threads(const rbl_recording *recording, VALUE chosen) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (!thread->live) continue;
        rbl_drain_announce(thread);
        rbl_thread description = rbl_drain_describe(thread);
        description.focus = recording->focus && thread->object == rb_thread_current();
        if (is_chosen(chosen, thread->object)) rbl_recorder_watch(recording->recorder, thread->slot, &description);
    }
    rbl_native_watch(recording);
}

bool rbl_recorder_setup(rbl_recording *recording, int64_t start, VALUE chosen) {
    recording->recorder = rbl_recorder_for(recording, start);
    if (recording->recorder) watch_threads(recording, chosen);
    return recording->recorder != NULL;
}
