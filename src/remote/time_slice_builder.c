#include "remote/time_slice_builder.h"

#include "base/clock.h"
#include "record/synthetic_frames.h"

#include <sys/utsname.h>

/* How long a thread that was asked to stop may wait for a CPU, before its ticks count as late. */
#define TIMEOUT (250 * RBL_MS)

static void describe(rbl_slice_builder *builder, rbl_buf *attributes) {
    static const char *const SOURCES[] = {"table", "dwarf", "nearest"};
    rbl_target *target = builder->target;
    const rbl_remote_options *options = &builder->context->options;
    struct utsname host = {0};
    (void)uname(&host);
    rbl_put_attribute(attributes, "engine", options->backend->ops->engine);
    rbl_put_attribute(attributes, "ruby", target->version);
    rbl_put_attribute(attributes, "host", host.nodename);
    rbl_put_attribute(attributes, "walker", "layout");
    rbl_put_attribute(attributes, "layout", SOURCES[target->layout_source]);
    rbl_put_attribute(attributes, "states", options->backend->ops->states);
    if (options->native) rbl_put_attribute(attributes, "native", rbl_native_name(options->native));
    if (options->nonblocking) rbl_put_attribute(attributes, "pauses", "none");
    if (rbl_process_warning(target)) rbl_put_attribute(attributes, "note", rbl_process_warning(target));
    if (options->rotation || options->max_overhead > 0) rbl_put_number(attributes, "series", builder->series);
    rbl_proc_title(target->directory, &target->title);
    rbl_put_attribute(attributes, "command", options->command ? options->command : rbl_buf_text(&target->title).bytes);
}

bool rbl_slice_builder_begin(rbl_slice_builder *builder, int64_t start) {
    const rbl_sample_context *context = builder->context;
    rbl_buf attributes = {0};
    rbl_proc_stat stat = {0};
    rbl_proc_stat_of(builder->target->directory, &stat);
    int64_t epoch = rbl_clock_read(CLOCK_REALTIME) - (rbl_now() - start);
    uint64_t id = rbl_recorder_new_id(epoch);
    if (!builder->series) builder->series = id;
    describe(builder, &attributes);
    int64_t lateness = context->options.backend->ops->late_intervals * context->options.interval;
    rbl_recorder_options options = {.origin = {.id = id,
                                               .epoch = epoch,
                                               .interval = context->options.interval,
                                               .mode = context->options.mode,
                                               .pid = (uint32_t)builder->target->pid,
                                               .parent_pid = (uint32_t)stat.parent,
                                               .attributes = rbl_buf_text(&attributes),
                                               .metadata = context->options.metadata},
                                    .start = start,
                                    .grid = context->grid,
                                    .with_env = true,
                                    .timeout = TIMEOUT + lateness};
    rbl_recorder *recorder = attributes.failed ? NULL : rbl_recorder_new(builder->tables, context->sink, &options);
    rbl_buf_free(&attributes);
    if (!recorder) return false;
    rbl_recorder_free(builder->recorder);
    builder->recorder = recorder;
    builder->slots = 0;
    builder->spare_slots.len = 0;
    return true;
}

void rbl_slice_builder_free(rbl_slice_builder *builder) {
    rbl_recorder_free(builder->recorder);
    RBL_VEC_FREE(&builder->spare_slots);
}

void rbl_slice_builder_add_thread(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t since) {
    rbl_ids *spare = &builder->spare_slots;
    thread->slot = spare->len ? spare->items[--spare->len] : builder->slots++;
    thread->accounted = since;
    rbl_thread description = {.id = thread->id,
                              .tid = (uint32_t)thread->tid,
                              .ractor = thread->ractor,
                              .name = thread->name,
                              .main = thread->main};
    rbl_recorder_watch(builder->recorder, thread->slot, &description);
}

void rbl_slice_builder_rename(rbl_slice_builder *builder, const rbl_remote_thread *thread) {
    if (thread->accounted) rbl_recorder_rename(builder->recorder, thread->slot, thread->name, (uint32_t)thread->tid);
}

static rbl_slice slice_of(const rbl_remote_thread *thread, const rbl_thread_sample *sample, int64_t until) {
    rbl_slice slice = {.start = thread->accounted,
                       .end = until,
                       .stack = sample->stack,
                       .fiber = sample->fiber,
                       .gvl_state = sample->gvl_state,
                       .loss = sample->loss,
                       .gc = sample->gc};
    slice.counted[slice.gvl_state] = until - slice.start;
    return slice;
}

static void emit(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_slice *slice) {
    if (slice->stack || builder->tables->failed) rbl_recorder_slice(builder->recorder, thread->slot, slice);
    thread->accounted = slice->end;
}

void rbl_slice_builder_extend(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until) {
    if (!thread->accounted || until <= thread->accounted || !thread->sample.stack) return;
    rbl_slice slice = slice_of(thread, &thread->sample, until);
    emit(builder, thread, &slice);
}

void rbl_slice_builder_charge(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_thread_sample *sample,
                              int64_t until, int64_t cpu) {
    if (!thread->accounted || until <= thread->accounted) return;
    rbl_slice slice = slice_of(thread, sample, until);
    slice.cpu = rbl_clamp(cpu, 0, until - slice.start);
    emit(builder, thread, &slice);
}

/* In wall mode the recorder takes a thread's CPU time without the GVL to be its time in the native state. */
static void emit_with_cpu(rbl_slice_builder *builder, rbl_remote_thread *thread, rbl_task *task, rbl_slice slice) {
    int64_t length = slice.end - slice.start;
    if (length <= 0) return;
    if (task && thread->on_cpu) {
        slice.cpu = builder->context->options.mode == RBL_MODE_CPU ? rbl_task_charge(task, length)
                    : slice.gvl_state == RBL_GVL_HELD              ? rbl_task_likely_cpu(task, length)
                                                                   : length;
    }
    if (task) {
        slice.clock_cpu = task->unreported;
        task->unreported = 0;
    }
    emit(builder, thread, &slice);
}

void rbl_slice_builder_sample(rbl_slice_builder *builder, rbl_remote_thread *thread, rbl_task *task, int64_t first,
                              int64_t last) {
    if (!thread->accounted) return;
    int64_t interval = builder->context->options.interval;
    if (first - interval > thread->accounted) {
        rbl_slice missed = slice_of(thread, &thread->sample, first - interval);
        missed.loss = RBL_LOSS_LATE;
        if (first - thread->accounted > rbl_tolerated_delay(interval)) {
            missed.stack = rbl_push_lost(builder->tables, 0);
            missed.gc = false;
        }
        emit_with_cpu(builder, thread, task, missed);
    }
    emit_with_cpu(builder, thread, task, slice_of(thread, &thread->sample, last));
}

/* CPU time that no tick sampled is emitted as `(lost)`. */
void rbl_slice_builder_remove_thread(rbl_slice_builder *builder, rbl_remote_thread *thread, rbl_task *task,
                                     int64_t until) {
    const rbl_remote_options *options = &builder->context->options;
    if (!thread->accounted) return;
    if (thread->sample.gvl_state != RBL_GVL_HELD) rbl_slice_builder_extend(builder, thread, until);
    if (task && options->mode == RBL_MODE_CPU) {
        rbl_slice rest = {.start = thread->accounted, .end = thread->accounted, .clock_cpu = task->unreported};
        rest.cpu = task->unsampled_cpu >= options->interval ? task->unsampled_cpu : 0;
        rest.stack = rbl_push_lost(builder->tables, 0);
        rest.loss = RBL_LOSS_UNSEEN;
        task->unsampled_cpu = task->unreported = 0;
        emit(builder, thread, &rest);
    }
    rbl_recorder_unwatch(builder->recorder, thread->slot);
    (void)RBL_VEC_PUSH(&builder->spare_slots, thread->slot);
}
