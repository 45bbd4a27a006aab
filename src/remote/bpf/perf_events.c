#include "remote/bpf/perf_events.h"

#include "remote/bpf/embedded_program.h"

#ifdef RBL_BPF_PROGRAM
#include "remote/bpf/preflight.h"
#include "remote/vm_stack_copy.h"

#include <errno.h>
#include <stdio.h>

/* Each pass can add one more timer to a thread. */
enum { MAX_PASSES = 3 };

static rbl_bpf_target describe(const rbl_target *target) {
    const rbl_layout *layout = &target->layout;
    rbl_windows windows = rbl_copy_windows(layout);
#define SAME(field) .field = layout->field
    return (rbl_bpf_target){.vm = target->vm.address,
                            .objspace = target->objspace,
                            .zjit_entry = layout->jit_frame_iseq >= 0 ? target->zjit_entry : 0,
                            .pthread_tid = target->tid_offset,
                            .ractor = {windows.ractor.first, windows.ractor.len},
                            .gc_counters = {windows.gc_counters.first, windows.gc_counters.len},
                            .thread = {windows.thread.first, windows.thread.len},
                            .context = {windows.context.first, windows.context.len},
                            SAME(cfp_size),
                            SAME(cfp_ep),
                            SAME(ec_stack),
                            SAME(ec_stack_words),
                            SAME(ec_cfp),
                            SAME(th_node),
                            SAME(th_ec),
                            SAME(th_vm),
                            SAME(th_status_bit),
                            SAME(th_blocking_region),
                            SAME(th_wait_node),
                            SAME(th_native),
                            SAME(native_pthread),
                            SAME(ractor_threads),
                            SAME(ractor_holder),
                            SAME(ractor_held),
                            SAME(ractor_waiters),
                            SAME(ractor_node),
                            SAME(vm_ractors),
                            SAME(gc_during_bit)};
#undef SAME
}

/* A thread that starts meanwhile inherits no event from a parent that we have yet to reach, so the list is read again.
 * A thread that is attached twice only ticks more often. */
static int attach_threads(rbl_loader *loader, const rbl_target *target, rbl_ids *descriptors) {
    rbl_map attached = {0};
    rbl_ids tids = {0};
    int failure = 0;
    for (size_t pass = 0, before = SIZE_MAX; pass < MAX_PASSES && !failure && attached.len != before; pass++) {
        before = attached.len;
        tids.len = 0;
        rbl_proc_list(target->directory, "task", &tids);
        for (size_t i = 0; i < tids.len && !failure; i++) {
            if (rbl_map_get(&attached, tids.items[i])) continue;
            failure = rbl_map_put(&attached, tids.items[i], 1)
                          ? rbl_loader_attach(loader, (pid_t)tids.items[i], descriptors)
                          : ENOMEM;
            if (failure == ESRCH) failure = 0;
        }
    }
    rbl_map_free(&attached);
    RBL_VEC_FREE(&tids);
    return failure;
}

rbl_status rbl_perf_events_open(rbl_loader *loader, rbl_target *target, rbl_ids *descriptors, rbl_error *error) {
    rbl_bpf_target description = describe(target);
    int failure =
        rbl_loader_watch(loader, target->pid, &description) ? attach_threads(loader, target, descriptors) : errno;
    char step[48];
    (void)snprintf(step, sizeof step, "follow process %ld", (long)target->pid);
    return failure ? rbl_bpf_explain(step, failure, error) : RBL_OK;
}

void rbl_perf_events_close(rbl_loader *loader, const rbl_target *target, rbl_ids *descriptors) {
    rbl_loader_unwatch(loader, target->pid);
    rbl_loader_detach(descriptors);
}

void rbl_perf_events_check_build_ids(rbl_loader *loader, const rbl_target *target, const rbl_mappings *mappings) {
    rbl_bpf_build_id_checks list = {.time = (uint64_t)mappings->last_reading};
    for (size_t i = 0; i < mappings->all.len && list.count < RBL_BPF_BUILD_ID_CHECKS; i++) {
        rbl_build_id_check check = mappings->all.items[i]->build_id_check;
        if (!check.address) continue;
        list.all[list.count].address = check.address;
        list.all[list.count++].word = check.word;
    }
    rbl_loader_set_build_id_checks(loader, target->pid, &list);
}
#endif
