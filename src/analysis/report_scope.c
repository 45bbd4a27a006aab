#include "analysis/report_scope.h"

#include "base/text.h"
#include "profile/folding.h"
#include "profile/generated_names.h"

/* A pool must have used at least 1/POOL_CPU_PARTS of the CPU time of the thread that it replaces. */
enum { POOL_CPU_PARTS = 4 };

/* The methods in which a server waits for a client or for its workers. */
static const char *const SERVER_WAITS[] = {
    "TCPServer#accept", "UNIXServer#accept", "Socket#accept",    "Socket#__accept", "Process.wait",
    "Process.wait2",    "Process.waitpid",   "Process.waitpid2", "Process.waitall", "Process::Status.wait",
};

bool rbl_scope_has(const rbl_profile *profile, const rbl_scope *scope, uint32_t thread, uint32_t request) {
    if (scope->kind == RBL_SCOPE_THREAD) return thread == scope->thread;
    if (scope->kind == RBL_SCOPE_POOL) return scope->members.items[thread];
    if (!request || (scope->request && request != scope->request)) return false;
    const rbl_request *about = &profile->requests.items[request - 1];
    return (!scope->name || about->name == scope->name) &&
           (!scope->chosen || scope->request || about->thread == scope->thread);
}

bool rbl_is_background_wait(const rbl_profile *profile, const rbl_app_frames *app_frames, const rbl_sample *sample) {
    return sample->request && sample->state == RBL_STATE_IDLE && !profile->threads.items[sample->thread].fiber_waits &&
           sample->thread != profile->requests.items[sample->request - 1].thread &&
           !app_frames->stacks.items[rbl_whole_stack(sample)].app;
}

rbl_sample_cursor rbl_scope_timeline(const rbl_profile *profile, const rbl_scope *scope) {
    return rbl_timeline_cursor(profile, scope->kind == RBL_SCOPE_THREAD ? scope->thread : RBL_EVERY_THREAD);
}

rbl_sample_cursor rbl_scope_cursor(const rbl_profile *profile, const rbl_scope *scope) {
    return scope->sums.len ? rbl_list_cursor(&scope->sums) : rbl_scope_timeline(profile, scope);
}

static bool waits_for_work(const rbl_time_breakdown *breakdown, const rbl_sample *sample, rbl_time_category category) {
    const rbl_tables *tables = &breakdown->profile->tables;
    if (category != RBL_TIME_CATEGORY_IO) return category == RBL_TIME_CATEGORY_JOIN;
    rbl_frame_id method = breakdown->app_frames.stacks.items[rbl_whole_stack(sample)].method;
    rbl_text name = rbl_name_of(tables, rbl_frame_at(tables, method)->function);
    return rbl_text_index(name, SERVER_WAITS, RBL_COUNT(SERVER_WAITS)) < RBL_COUNT(SERVER_WAITS);
}

/* A thread of the app's own pool takes work from a queue in its outermost method. */
static bool takes_from_queue(const rbl_time_breakdown *breakdown, const rbl_sample *sample) {
    const rbl_tables *tables = &breakdown->profile->tables;
    rbl_string_id file = 0;
    rbl_text method = rbl_text_of("");
    for (rbl_stack_id at = rbl_whole_stack(sample); at; at = rbl_stack_at(tables, at)->parent) {
        rbl_function_id function = rbl_stack_function(tables, at);
        rbl_code_origin_kind origin = breakdown->app_frames.origins.items[function].kind;
        if (origin == RBL_CODE_ORIGIN_GEM) return false;
        if (origin != RBL_CODE_ORIGIN_APP) continue;
        rbl_text name = rbl_enclosing_name(rbl_name_of(tables, function));
        if (file && !rbl_text_equal(name, method)) return false;
        file = rbl_function_at(tables, function)->file;
        method = name;
    }
    return true;
}

rbl_time_category rbl_scope_category(const rbl_time_breakdown *breakdown, const rbl_scope *scope,
                                     const rbl_sample *sample) {
    if (!rbl_scope_has(breakdown->profile, scope, sample->thread, sample->request)) return RBL_TIME_CATEGORY_SPARE;
    rbl_time_category category = rbl_time_category_of(breakdown, sample, scope->in_app);
    /* The threads that a request joins are in the scope themselves, as is the one that writes a streamed body. */
    bool for_thread =
        category == RBL_TIME_CATEGORY_JOIN ||
        (category == RBL_TIME_CATEGORY_SIGNAL && !breakdown->app_frames.stacks.items[rbl_whole_stack(sample)].app);
    if (scope->kind == RBL_SCOPE_REQUESTS && for_thread) return RBL_TIME_CATEGORY_SPARE;
    if (scope->kind == RBL_SCOPE_REQUESTS && rbl_is_background_wait(breakdown->profile, &breakdown->app_frames, sample))
        return RBL_TIME_CATEGORY_SPARE;
    if (scope->kind != RBL_SCOPE_POOL) return category;
    bool spare = category == RBL_TIME_CATEGORY_SIGNAL ? takes_from_queue(breakdown, sample)
                                                      : waits_for_work(breakdown, sample, category);
    return spare ? RBL_TIME_CATEGORY_SPARE : category;
}

rbl_thread_breakdown rbl_scope_times(const rbl_time_breakdown *breakdown, const rbl_scope *scope) {
    rbl_thread_breakdown times = {.in_app = scope->in_app};
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_cursor(breakdown->profile, scope)) {
        rbl_time_category category = rbl_scope_category(breakdown, scope, sample);
        int64_t weight = rbl_sample_weight(sample, breakdown->profile->mode);
        times.weights[category] += weight;
        if (category != RBL_TIME_CATEGORY_SPARE) times.work += weight;
    }
    return times;
}

static int64_t own_work(rbl_thread_breakdown times) {
    return times.work - times.weights[RBL_TIME_CATEGORY_JOIN] - times.weights[RBL_TIME_CATEGORY_SIGNAL];
}

/* The focus thread, or if it mostly waits in a join, the other thread with the most work. */
static rbl_thread_breakdown choose_thread(const rbl_time_breakdown *breakdown, rbl_scope *scope) {
    const rbl_profile *profile = breakdown->profile;
    uint32_t focus = scope->thread;
    rbl_thread_breakdown best = rbl_thread_breakdown_of(breakdown, focus);
    if (best.weights[RBL_TIME_CATEGORY_JOIN] <= 0 || best.weights[RBL_TIME_CATEGORY_JOIN] < best.work / 2) return best;
    int64_t most = best.work / 4;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        rbl_thread_breakdown times = rbl_thread_breakdown_of(breakdown, i);
        /* Among threads of equal lifetime, prefer one that used a CPU or ran app code. */
        int64_t own = own_work(times);
        own = own / 2 + rbl_thread_busy(&profile->threads.items[i]) / 2 + (times.in_app ? own / 2 : 0);
        if (i == focus || own <= most || rbl_thread_is_own(profile, &profile->threads.items[i])) continue;
        most = own;
        scope->thread = i;
        best = times;
    }
    return best;
}

/* The outermost Ruby function of a thread's longest sample on a CPU: threads that share it are a pool. */
static rbl_function_id root_of(const rbl_profile *profile, uint32_t thread) {
    rbl_stack_id longest = 0;
    int64_t length = -1;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, thread)) {
        bool busy = sample->state != RBL_STATE_IDLE && sample->state != RBL_STATE_WAITING;
        if (!busy || sample->length <= length || !rbl_stack_at(&profile->tables, sample->stack)->parent) continue;
        longest = rbl_whole_stack(sample);
        length = sample->length;
    }
    rbl_function_id root = 0;
    for (rbl_stack_id at = longest; at; at = rbl_stack_at(&profile->tables, at)->parent) {
        if (rbl_is_ruby_method(&profile->tables, rbl_stack_function(&profile->tables, at)))
            root = rbl_stack_function(&profile->tables, at);
    }
    return root;
}

/* Takes the pool that used most CPU time, if it did more work than the thread. */
static bool choose_pool(const rbl_time_breakdown *breakdown, rbl_scope *scope, rbl_thread_breakdown alone) {
    const rbl_profile *profile = breakdown->profile;
    rbl_ids roots = {0};
    rbl_ids sizes = {0};
    rbl_weight_map cpu = {0};
    bool done = RBL_VEC_EXTEND(&roots, profile->threads.len) && RBL_VEC_EXTEND(&scope->members, profile->threads.len) &&
                RBL_VEC_EXTEND(&sizes, (size_t)profile->tables.functions.last + 1);
    for (uint32_t i = 0; done && i < roots.len; i++) sizes.items[roots.items[i] = root_of(profile, i)]++;
    for (uint32_t i = 0; done && i < roots.len; i++) {
        if (roots.items[i] && sizes.items[roots.items[i]] > 1)
            rbl_weight_map_add(&cpu, roots.items[i], rbl_thread_busy(&profile->threads.items[i]));
    }
    rbl_keyed_weight best = rbl_weight_map_take_max(&cpu);
    rbl_scope pool = *scope;
    pool.kind = RBL_SCOPE_POOL;
    pool.in_app = false;
    for (uint32_t i = 0, count = 0; done && best.key && i < roots.len; i++) {
        if (!(pool.members.items[i] = roots.items[i] == best.key)) continue;
        pool.in_app = pool.in_app || rbl_thread_breakdown_of(breakdown, i).in_app;
        if (!count++ ||
            rbl_thread_busy(&profile->threads.items[i]) > rbl_thread_busy(&profile->threads.items[pool.thread]))
            pool.thread = i;
    }
    int64_t own_cpu = rbl_thread_busy(&profile->threads.items[scope->thread]);
    /* A thread that never runs the app, beside a pool that does, is the server's own. */
    int64_t rival = pool.in_app && !alone.in_app ? 0 : own_work(alone);
    if (done && best.key && (!rival || best.weight >= own_cpu / POOL_CPU_PARTS) &&
        (pool.members.items[scope->thread] || rbl_scope_times(breakdown, &pool).work > rival)) {
        *scope = pool;
    }
    RBL_VEC_FREE(&roots);
    RBL_VEC_FREE(&sizes);
    return done && !cpu.failed;
}

/* The request for which a profile was made, or 0. */
static uint32_t own_request(const rbl_profile *profile) {
    rbl_text id = profile->processes.len == 1 ? rbl_profile_attribute(profile, "request") : rbl_text_of("");
    for (uint32_t i = 0; id.len && i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        if (!request->logged_id && rbl_text_equal(rbl_string_at(&profile->tables, request->id), id)) return i + 1;
    }
    return 0;
}

/* On a main thread, as in a script or a test suite, requests count only if they are most of what it does. */
static bool choose_requests(const rbl_time_breakdown *breakdown, rbl_scope *scope) {
    const rbl_profile *profile = breakdown->profile;
    rbl_scope requests = {.kind = RBL_SCOPE_REQUESTS, .thread = scope->thread, .request = own_request(profile)};
    requests.chosen = scope->chosen && (profile->processes.len == 1);
    int64_t most = 0;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        int64_t time = 0;
        RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, i)) {
            if (rbl_scope_has(profile, &requests, i, sample->request)) time += rbl_sample_weight(sample, profile->mode);
        }
        if (time <= most || (requests.chosen && i != scope->thread && !profile->threads.items[i].fiber_waits)) continue;
        most = time;
        if (!requests.chosen) requests.thread = i;
    }
    const rbl_thread *thread = &profile->threads.items[requests.thread];
    bool script = !requests.request && (thread->main || thread->focus) &&
                  most < own_work(rbl_thread_breakdown_of(breakdown, requests.thread)) / 2;
    if (most == 0 || script) return false;
    *scope = requests;
    return true;
}

static bool choose(const rbl_time_breakdown *breakdown, rbl_scope *scope) {
    const rbl_profile *profile = breakdown->profile;
    scope->thread = rbl_profile_focus(profile);
    size_t chosen = 0;
    for (size_t i = 0; i < profile->threads.len; i++) chosen += profile->threads.items[i].focus;
    scope->chosen = chosen == 1;
    bool timed = profile->mode == RBL_MODE_WALL || profile->mode == RBL_MODE_CPU;
    if (timed && profile->requests.len > 0 && choose_requests(breakdown, scope)) return true;
    uint32_t focus = scope->thread;
    rbl_thread_breakdown alone = choose_thread(breakdown, scope);
    scope->in_app = alone.in_app;
    if (timed && profile->requests.len > 0 && scope->chosen && scope->thread != focus) {
        scope->chosen = false;
        if (choose_requests(breakdown, scope)) return true;
        scope->chosen = true;
    }
    return !timed || (scope->chosen && scope->thread == focus) || choose_pool(breakdown, scope, alone);
}

/* Whether each of the profile's sums is wholly inside the scope or wholly outside it. */
static bool splits_no_sum(const rbl_profile *profile, const rbl_scope *scope) {
    if (scope->kind == RBL_SCOPE_REQUESTS) return !scope->chosen && !scope->request;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        if (!rbl_scope_has(profile, scope, i, 0) && rbl_profile_has_samples(profile, i)) return false;
    }
    return true;
}

bool rbl_scope_choose(const rbl_time_breakdown *breakdown, rbl_scope *scope) {
    const rbl_profile *profile = breakdown->profile;
    if (!choose(breakdown, scope)) return false;
    if (!profile->log) return true;
    scope->borrows_sums = splits_no_sum(profile, scope);
    if (scope->borrows_sums) {
        scope->sums = profile->samples;
        return true;
    }
    rbl_sample_folder folder = {.profile = profile};
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_timeline(profile, scope)) {
        if (rbl_scope_has(profile, scope, sample->thread, sample->request)) rbl_sample_folder_add(&folder, sample);
    }
    return rbl_sample_folder_finish(&folder, &scope->sums);
}

void rbl_scope_free(rbl_scope *scope) {
    RBL_VEC_FREE(&scope->members);
    if (!scope->borrows_sums) RBL_VEC_FREE(&scope->sums);
}
