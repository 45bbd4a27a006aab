#include "profile/segment_join.h"

#include "base/hash_map.h"

static bool link_processes(rbl_profile *profile, rbl_ids *heads, bool *any) {
    rbl_map first = {0};
    bool done = RBL_VEC_EXTEND(heads, profile->processes.len);
    for (uint32_t i = 0; done && i < profile->processes.len; i++) {
        rbl_process *process = &profile->processes.items[i];
        rbl_string_id series = rbl_labels_find(&profile->tables, process->attributes, "series");
        uint32_t head = series ? rbl_map_get(&first, series) : 0;
        if (series && !head) done = rbl_map_put(&first, series, i + 1);
        heads->items[i] = head ? head - 1 : i;
        if (!head) continue;
        uint32_t origin = profile->processes.items[head - 1].execs_from;
        process->execs_from = origin ? origin : head;
        *any = true;
    }
    rbl_map_free(&first);
    return done;
}

static void absorb(rbl_thread *into, const rbl_thread *segment) {
    if (segment->start <= segment->end) {
        bool empty = into->end < into->start;
        into->start = empty ? segment->start : rbl_min(into->start, segment->start);
        into->end = empty ? segment->end : rbl_max(into->end, segment->end);
    }
    for (size_t i = 0; i < RBL_STATES; i++) into->states[i] += segment->states[i];
    if (segment->name) into->name = segment->name;
    if (segment->tid) into->tid = segment->tid;
}

static bool join_threads(rbl_profile *profile, const rbl_ids *heads, rbl_ids *moved) {
    rbl_map known = {0};
    uint32_t count = 0;
    bool done = RBL_VEC_EXTEND(moved, profile->threads.len);
    for (size_t i = 0; done && i < profile->threads.len; i++) {
        rbl_thread thread = profile->threads.items[i];
        uint64_t key = rbl_pair(heads->items[thread.process], thread.id);
        uint32_t found = rbl_map_get(&known, key);
        if (found) absorb(&profile->threads.items[found - 1], &thread);
        if (!found) profile->threads.items[count++] = thread;
        if (!found) done = rbl_map_put(&known, key, count);
        moved->items[i] = (found ? found : count) - 1;
    }
    if (done) profile->threads.len = count;
    rbl_map_free(&known);
    return done;
}

static bool join_waits(rbl_profile *profile, const rbl_ids *moved) {
    rbl_map known = {0};
    uint32_t count = 0;
    bool done = true;
    for (size_t i = 0; done && i < profile->waits.len; i++) {
        rbl_wait wait = profile->waits.items[i];
        wait.waiter = moved->items[wait.waiter];
        if (wait.holder != RBL_OTHER_HOLDERS) wait.holder = moved->items[wait.holder];
        uint32_t found = rbl_map_get(&known, rbl_pair(wait.waiter, wait.holder));
        if (found) profile->waits.items[found - 1].time += wait.time;
        if (!found) profile->waits.items[count++] = wait;
        if (!found) done = rbl_map_put(&known, rbl_pair(wait.waiter, wait.holder), count);
    }
    profile->waits.len = count;
    rbl_map_free(&known);
    return done;
}

bool rbl_join_series(rbl_profile *profile) {
    rbl_ids heads = {0};
    rbl_ids moved = {0};
    bool any = false;
    bool done = link_processes(profile, &heads, &any);
    if (done && any && profile->threads.len > 0)
        done = join_threads(profile, &heads, &moved) && join_waits(profile, &moved);
    for (size_t i = 0; done && moved.len && i < profile->samples.len; i++)
        profile->samples.items[i].thread = moved.items[profile->samples.items[i].thread];
    for (size_t i = 0; done && moved.len && i < profile->events.len; i++) {
        rbl_event *event = &profile->events.items[i];
        event->thread = moved.items[event->thread];
        if (event->kind == RBL_EVENT_GVL && event->subject < moved.len) event->subject = moved.items[event->subject];
    }
    for (size_t i = 0; done && moved.len && i < profile->callee_weights.len; i++) {
        rbl_callee_weight *weight = &profile->callee_weights.items[i];
        if (weight->thread < moved.len) weight->thread = moved.items[weight->thread];
    }
    RBL_VEC_FREE(&heads);
    RBL_VEC_FREE(&moved);
    return done;
}
