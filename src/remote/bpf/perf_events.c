#include "remote/bpf/perf_events.h"

#include "remote/bpf/generated_header.h"

#ifdef RBL_BPF_PROGRAM
#include "remote/bpf/preflight.h"
#include "remote/vm_stack_copy.h"

#include <errno.h>
#include <stdio.h>

/* Each pass can add one more timer to a thread. */
enum { MAX_PASSES = 3 };

static rbl_bpf_target describe(const rbl_target *target) {
    const rbl_layout *it = &target->layout;
    rbl_windows windows = rbl_copy_windows(it);
#define SAME(field) .field = it->field
    return (rbl_bpf_target){.vm = target->vm.address,
                            .objspace = target->objspace,
                            .pthread_tid = target->tid_offset,
                            .ractor_addr = {windows.ractor_addr.first, windows.ractor_addr.len},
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

/* A thread that is born meanwhile inherits nothing from one that we have yet to reach, so the list is read again. If it
 * is then tapped twice it only ticks more often. */
static int tap_threads(rbl_loader *probe, const rbl_target *target, rbl_ids *descriptors) {
    rbl_map tapped = {0};
    rbl_ids tids = {0};
    int failure = 0;
    for (size_t pass = 0, before = SIZE_MAX; pass < MAX_PASSES && !failure && tapped.len != before; pass++) {
        before = tapped.len;
        tids.len = 0;
        rbl_proc_list(target->directory, "task", &tids);
        for (size_t i = 0; i < tids.len && !failure; i++) {
            if (rbl_map_get(&tapped, tids.items[i])) continue;
            failure = rbl_map_put(&tapped, tids.items[i], 1)
                          ? rbl_loader_attach(probe, (pid_t)tids.items[i], descriptors)
                          : ENOMEM;
            if (failure == ESRCH) failure = 0;
        }
    }
    rbl_map_free(&tapped);
    RBL_VEC_FREE(&tids);
    return failure;
}

rbl_status rbl_perf_events_open(rbl_loader *probe, rbl_target *target, rbl_ids *descriptors, rbl_error *error) {
    rbl_bpf_target description = describe(target);
    int failure = rbl_loader_watch(probe, target->pid, &description) ? tap_threads(probe, target, descriptors) : errno;
    char step[48];
    (void)snprintf(step, sizeof step, "follow process %ld", (long)target->pid);
    return failure ? rbl_bpf_explain(step, failure, error) : RBL_OK;
}

void rbl_perf_events_close(rbl_loader *probe, const rbl_target *target, rbl_ids *descriptors) {
    rbl_loader_unwatch(probe, target->pid);
    rbl_loader_detach(descriptors);
}

void rbl_perf_events_check_build_ids(rbl_loader *probe, const rbl_target *target, const rbl_mappings *regions) {
    rbl_bpf_build_id_checks list = {.time = (uint64_t)regions->last_reading};
    for (size_t i = 0; i < regions->all.len && list.count < RBL_BPF_BUILD_ID_CHECKS; i++) {
        rbl_build_id_check check = regions->all.items[i]->witness;
        if (!check.address) continue;
        list.all[list.count].address = check.address;
        list.all[list.count++].word = check.word;
    }
    rbl_loader_set_build_id_checks(probe, target->pid, &list);
}
#endif
