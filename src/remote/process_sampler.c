#include "remote/process_sampler.h"

#include "base/clock.h"
#include "remote/foreign_thread_scan.h"

enum { TABLES_CAP = 8 << 20 };

/* A count finds the names that sleepers were given. With many threads it comes at only some of the flushes. */
enum { THREADS_PER_FLUSH = 64 };

static const rbl_backend_ops *ops_of(const rbl_process_sampler *process_sampler) {
    return process_sampler->vantage->options.backend->ops;
}

void rbl_process_sampler_introduce(rbl_process_sampler *process_sampler, rbl_member *thread, int64_t since) {
    if (rbl_is_foreign_thread(thread) && thread->owner != RBL_OWNER_LIBRARY) return;
    if (thread->accounted && !thread->changed && (thread->tid || !thread->inner)) return;
    const rbl_task *task = rbl_tasks_find(&process_sampler->tasks, thread->inner);
    if (task) thread->tid = task->tid;
    thread->changed = false;
    if (thread->accounted) {
        rbl_slice_builder_rename(&process_sampler->builder, thread);
    } else {
        rbl_slice_builder_add_thread(&process_sampler->builder, thread, since);
    }
}

void rbl_process_sampler_count(rbl_process_sampler *process_sampler) {
    process_sampler->doubt =
        !rbl_thread_table_count(&process_sampler->table, process_sampler->target, &process_sampler->tables);
    if (process_sampler->vantage->options.native)
        rbl_foreign_threads_count(&process_sampler->table, process_sampler->target, &process_sampler->tasks,
                                  &process_sampler->tables);
}

static rbl_status begin(rbl_process_sampler *process_sampler, rbl_error *error) {
    rbl_target *target = process_sampler->target;
    const rbl_sample_context *vantage = process_sampler->vantage;
    process_sampler->reader = rbl_stack_reader_new(target, &process_sampler->tables, vantage->options.native);
    if (!process_sampler->reader) return rbl_fail_memory(error);
    if (vantage->options.native)
        rbl_native_reader_offer(rbl_stack_reader_native_stack(process_sampler->reader), vantage->options.preload);
    rbl_status status =
        ops_of(process_sampler)->attach ? ops_of(process_sampler)->attach(process_sampler, error) : RBL_OK;
    if (status != RBL_OK) return status;
    if (!rbl_tasks_open(&process_sampler->tasks, target)) {
        return rbl_fail(error, RBL_IO, "process %ld has exited, or too many files are open.", (long)target->pid);
    }
    process_sampler->tick = process_sampler->previous = rbl_now();
    process_sampler->builder =
        (rbl_slice_builder){.target = target, .vantage = vantage, .tables = &process_sampler->tables};
    if (!rbl_slice_builder_begin(&process_sampler->builder, process_sampler->tick)) return rbl_fail_memory(error);
    ops_of(process_sampler)->start(process_sampler);
    return RBL_OK;
}

rbl_process_sampler *rbl_process_sampler_new(rbl_target *target, const rbl_sample_context *vantage, rbl_error *error) {
    rbl_process_sampler *process_sampler = calloc(1, sizeof *process_sampler);
    if (!process_sampler) return rbl_target_free(target), rbl_fail_memory(error), NULL;
    process_sampler->target = target;
    process_sampler->vantage = vantage;
    return begin(process_sampler, error) == RBL_OK ? process_sampler
                                                   : (rbl_process_sampler_free(process_sampler), NULL);
}

void rbl_process_sampler_free(rbl_process_sampler *process_sampler) {
    if (!process_sampler) return;
    if (process_sampler->backend_state) ops_of(process_sampler)->detach(process_sampler);
    rbl_slice_builder_free(&process_sampler->builder);
    rbl_tasks_free(&process_sampler->tasks);
    rbl_thread_table_free(&process_sampler->table);
    rbl_stack_reader_free(process_sampler->reader);
    rbl_tables_free(&process_sampler->tables);
    rbl_target_free(process_sampler->target);
    free(process_sampler);
}

static void renew_tables(rbl_process_sampler *process_sampler) {
    rbl_tables old = process_sampler->tables;
    rbl_tables *tables = &process_sampler->tables;
    *tables = (rbl_tables){0};
    rbl_stack_reader_forget(process_sampler->reader);
    rbl_recorder_restart(process_sampler->builder.recorder);
    RBL_EACH_THREAD(process_sampler, it) {
        it->thread_sample.stack = rbl_tables_copy_stack(tables, &old, it->thread_sample.stack);
        it->thread_sample.bare = 0;
        it->pace.busy.stack = rbl_tables_copy_stack(tables, &old, it->pace.busy.stack);
        it->name = rbl_intern_string(tables, rbl_string_at(&old, it->name));
        rbl_slice_builder_rename(&process_sampler->builder, it);
    }
    rbl_tables_free(&old);
}

void rbl_process_sampler_flush(rbl_process_sampler *process_sampler, rbl_flush how, int64_t cost) {
    rbl_slice_builder *builder = &process_sampler->builder;
    bool counting = how != RBL_FLUSH_GO_ON ||
                    process_sampler->flushes++ % (process_sampler->table.members.len / THREADS_PER_FLUSH + 1) == 0;
    int64_t until = ops_of(process_sampler)->flush(process_sampler, how, counting, &cost);
    rbl_recorder_cut(builder->recorder, until, cost, how != RBL_FLUSH_GO_ON);
    rbl_recorder_deliver(builder->recorder);
    if (how == RBL_FLUSH_ROTATE && rbl_slice_builder_begin(builder, until)) {
        RBL_EACH_THREAD(process_sampler, it) {
            if (it->accounted) rbl_slice_builder_add_thread(builder, it, rbl_max(it->accounted, until));
        }
    }
    if (rbl_tables_size(&process_sampler->tables) > TABLES_CAP || process_sampler->tables.failed)
        renew_tables(process_sampler);
}
