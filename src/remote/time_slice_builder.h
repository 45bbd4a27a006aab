/* Turns the samples of a process's threads into slices for its recorder, so that each thread's time is covered once. */
#ifndef RBL_REMOTE_TIME_SLICE_BUILDER_H
#define RBL_REMOTE_TIME_SLICE_BUILDER_H

#include "record/recorder.h"
#include "remote/os_threads.h"
#include "remote/remote_options.h"
#include "remote/thread_table.h"

/* Set `target`, `context` and `tables`, and zero the rest. */
typedef struct {
    rbl_target *target;
    const rbl_sample_context *context;
    rbl_tables *tables;
    uint64_t series; /* an id that the process's successive recordings share */
    rbl_recorder *recorder;
    rbl_ids spare_slots;
    uint32_t slots;
} rbl_slice_builder;

/* Replaces the recorder with a new one, whose recording is self-contained. Threads must then be added again. */
bool rbl_slice_builder_begin(rbl_slice_builder *builder, int64_t start);
void rbl_slice_builder_free(rbl_slice_builder *builder);

/* A thread's samples are ignored until it has been added. */
void rbl_slice_builder_add_thread(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t since);
void rbl_slice_builder_rename(rbl_slice_builder *builder, const rbl_remote_thread *thread);

/* Extends the last sample of an unchanged thread up to `until`. */
void rbl_slice_builder_extend(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until);

/* Emits the thread's new sample for the ticks from `first` to `last`, which differ when it was slow to get a CPU and
 * stop. Earlier ticks count as missed. `task` may be NULL. */
void rbl_slice_builder_sample(rbl_slice_builder *builder, rbl_remote_thread *thread, rbl_task *task, int64_t first,
                              int64_t last);

/* Emits `sample` for the time up to `until`, of which `cpu` was on a CPU. */
void rbl_slice_builder_charge(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_thread_sample *sample,
                              int64_t until, int64_t cpu);

void rbl_slice_builder_remove_thread(rbl_slice_builder *builder, rbl_remote_thread *thread, rbl_task *task,
                                     int64_t until);

#endif
