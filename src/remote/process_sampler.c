#include "remote/process_sampler.h"

#include "base/clock.h"
#include "record/resident_size.h"
#include "remote/foreign_thread_scan.h"
#include "remote/gc_epoch.h"

#include <fcntl.h>
#include <unistd.h>

#define IDLE_MEMORY_PERIOD (2 * RBL_SECOND)

enum { TABLES_CAP = 8 << 20, STATM_SIZE = 256 };

/* Listing the threads finds the new names of sleeping ones. With many threads it is done at only some flushes. */
enum { THREADS_PER_FLUSH = 64 };

static const rbl_backend_ops *ops_of(const rbl_process_sampler *sampler) {
    return sampler->context->options.backend->ops;
}

void rbl_process_sampler_publish(rbl_process_sampler *sampler, rbl_remote_thread *thread, int64_t since) {
    if (rbl_is_foreign_thread(thread) && thread->owner != RBL_OWNER_LIBRARY) return;
    if (thread->accounted && !thread->changed && (thread->tid || !thread->inner)) return;
    const rbl_task *task = rbl_tasks_find(&sampler->tasks, thread->inner);
    if (task) thread->tid = task->tid;
    thread->changed = false;
    if (thread->accounted) {
        rbl_slice_builder_rename(&sampler->builder, thread);
    } else {
        rbl_slice_builder_add_thread(&sampler->builder, thread, since);
    }
}

void rbl_process_sampler_count(rbl_process_sampler *sampler) {
    sampler->needs_recount = !rbl_thread_table_count(&sampler->table, sampler->target, &sampler->tables);
    if (sampler->context->options.native)
        rbl_foreign_threads_count(&sampler->table, sampler->target, &sampler->tasks, &sampler->tables);
}

/* No layout has the heap's slots. */
static void read_memory(rbl_process_sampler *sampler, int64_t time) {
    rbl_target *target = sampler->target;
    const rbl_vm *vm = &target->vm;
    rbl_memory_reading *reading = &sampler->memory;
    *reading = (rbl_memory_reading){.time = time};
    sampler->has_run = false;
    char statm[STATM_SIZE];
    ssize_t len = sampler->gone ? 0 : pread(sampler->statm, statm, sizeof statm, 0);
    if (len > 0) rbl_resident_size_parse((rbl_text){statm, (size_t)len}, reading);
    if (!reading->known) return;
    rbl_addr objspace = rbl_vm_objspace(vm);
    int64_t minor = (int64_t)rbl_vm_word(vm, objspace, vm->layout->gc_minor_count);
    int64_t major = (int64_t)rbl_vm_word(vm, objspace, vm->layout->gc_major_count);
    if (rbl_vm_epoch_is_sound(vm)) {
        rbl_memory_set(reading, RBL_MEMORY_MINOR_GCS, minor);
        rbl_memory_set(reading, RBL_MEMORY_MAJOR_GCS, major);
    }
    rbl_memory_renew(&target->memory, NULL, 0);
}

/* Only the kernel's paging changes the counters of a process that has not run, so they are read less often. */
static void record_memory(rbl_process_sampler *sampler, int64_t time) {
    if (sampler->has_run || sampler->gone || time - sampler->memory.time >= IDLE_MEMORY_PERIOD)
        read_memory(sampler, time);
    rbl_memory_reading reading = sampler->memory;
    reading.time = sampler->memory_recorded_at = time;
    if (reading.known) rbl_recorder_memory(sampler->builder.recorder, reading);
}

void rbl_process_sampler_poll_memory(rbl_process_sampler *sampler, int64_t now) {
    if (now - sampler->memory_recorded_at >= RBL_MEMORY_PERIOD) record_memory(sampler, now);
}

static rbl_status begin(rbl_process_sampler *sampler, rbl_error *error) {
    rbl_target *target = sampler->target;
    const rbl_sample_context *context = sampler->context;
    sampler->reader = rbl_stack_reader_new(target, &sampler->tables, context->options.native);
    if (!sampler->reader) return rbl_fail_memory(error);
    if (context->options.native)
        rbl_native_reader_set_preload(rbl_stack_reader_native(sampler->reader), context->options.preload);
    rbl_status status = ops_of(sampler)->attach ? ops_of(sampler)->attach(sampler, error) : RBL_OK;
    if (status != RBL_OK) return status;
    if (!rbl_tasks_open(&sampler->tasks, target)) {
        return rbl_fail(error, RBL_IO, "process %ld has exited, or too many files are open.", (long)target->pid);
    }
    sampler->tick = sampler->previous = rbl_now();
    sampler->builder = (rbl_slice_builder){.target = target, .context = context, .tables = &sampler->tables};
    if (!rbl_slice_builder_begin(&sampler->builder, sampler->tick)) return rbl_fail_memory(error);
    record_memory(sampler, sampler->tick);
    ops_of(sampler)->start(sampler);
    return RBL_OK;
}

rbl_process_sampler *rbl_process_sampler_new(rbl_target *target, const rbl_sample_context *context, rbl_error *error) {
    rbl_process_sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler) return rbl_target_free(target), rbl_fail_memory(error), NULL;
    sampler->target = target;
    sampler->context = context;
    sampler->has_run = true;
    sampler->statm = openat(target->directory, "statm", O_RDONLY | O_CLOEXEC);
    return begin(sampler, error) == RBL_OK ? sampler : (rbl_process_sampler_free(sampler), NULL);
}

void rbl_process_sampler_free(rbl_process_sampler *sampler) {
    if (!sampler) return;
    if (sampler->backend_state) ops_of(sampler)->detach(sampler);
    rbl_slice_builder_free(&sampler->builder);
    rbl_tasks_free(&sampler->tasks);
    rbl_thread_table_free(&sampler->table);
    rbl_stack_reader_free(sampler->reader);
    rbl_tables_free(&sampler->tables);
    rbl_target_free(sampler->target);
    if (sampler->statm >= 0) close(sampler->statm);
    free(sampler);
}

static void renew_tables(rbl_process_sampler *sampler) {
    rbl_tables old = sampler->tables;
    rbl_tables *tables = &sampler->tables;
    *tables = (rbl_tables){0};
    sampler->idle = false;
    rbl_stack_reader_forget(sampler->reader);
    rbl_recorder_restart(sampler->builder.recorder);
    RBL_EACH_THREAD(sampler, thread) {
        thread->sample.stack = rbl_tables_copy_stack(tables, &old, thread->sample.stack);
        thread->sample.bare = 0;
        thread->sched.busy.stack = rbl_tables_copy_stack(tables, &old, thread->sched.busy.stack);
        thread->name = rbl_intern_string(tables, rbl_string_at(&old, thread->name));
        rbl_slice_builder_rename(&sampler->builder, thread);
    }
    rbl_tables_free(&old);
}

void rbl_process_sampler_flush(rbl_process_sampler *sampler, rbl_flush how, int64_t cost) {
    rbl_slice_builder *builder = &sampler->builder;
    bool counting =
        how != RBL_FLUSH_GO_ON || sampler->flushes++ % (sampler->table.threads.len / THREADS_PER_FLUSH + 1) == 0;
    int64_t until = ops_of(sampler)->flush(sampler, how, counting);
    if (how != RBL_FLUSH_GO_ON) record_memory(sampler, until);
    rbl_recorder_cut(builder->recorder, until, cost + sampler->kernel_cost, how != RBL_FLUSH_GO_ON);
    sampler->kernel_cost = 0;
    rbl_recorder_deliver(builder->recorder);
    if (how == RBL_FLUSH_ROTATE && rbl_slice_builder_begin(builder, until)) {
        record_memory(sampler, until);
        RBL_EACH_THREAD(sampler, thread) {
            if (thread->accounted) rbl_slice_builder_add_thread(builder, thread, rbl_max(thread->accounted, until));
        }
    }
    if (rbl_tables_size(&sampler->tables) > TABLES_CAP || sampler->tables.failed) renew_tables(sampler);
}
