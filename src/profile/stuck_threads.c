#include "profile/stuck_threads.h"

#include "profile/code_origin.h"
#include "profile/generated_names.h"
#include "profile/wait_methods.h"

/* A thread is stuck if stuck stacks have at least 1/TOLERANCE of its idle time. */
enum { TOLERANCE = 100 };

/* FILE_BODY is the top level of one of the app's files, and FILE_BLOCK a block there. */
typedef enum { SYNTHETIC, CORE, STDLIB, GEM, FILE_BODY, FILE_BLOCK, APP_METHOD } code_kind;
typedef enum { IO, SELECT, SLEEP, FOR_WORK, LOCK } wait_class;

typedef struct {
    uint8_t code, wait;
    bool serves;
} function_class;

typedef struct {
    uint8_t app;  /* the code_kind of its innermost app frame, or SYNTHETIC */
    uint8_t wait; /* the wait_class of its innermost method */
    bool in_gem;  /* a gem's frame is nearer the leaf than the last FILE_BODY */
    bool handler; /* and an app frame is nearer the leaf than that gem's frame */
    bool serving; /* it is in a request or a job */
    bool library; /* a gem's or the standard library's frame is nearer the leaf than its innermost app frame */
} stack_class;

/* A request or a job can be stuck in its framework, before any frame of the app. */
static bool serves(rbl_text name) {
    static const char *const NAMES[] = {"Rails::Engine#call", "Sinatra::Base#call",
                                        "Puma::Configuration::ConfigMiddleware#call", "Sidekiq::Processor#process",
                                        "ActiveJob::Execution#perform_now"};
    return rbl_text_index(name, NAMES, RBL_COUNT(NAMES)) < RBL_COUNT(NAMES);
}

static wait_class wait_of(rbl_text name) {
    rbl_wait_kind kind = rbl_wait_kind_of(name);
    if (kind != RBL_WAIT_OTHER) return kind == RBL_WAIT_LOCK ? LOCK : FOR_WORK;
    if (rbl_text_ends(name, "accept") || rbl_text_starts(name, "Process.wait") || rbl_text_is(name, "Thread.stop"))
        return FOR_WORK;
    if (rbl_text_is(name, "IO.select") || rbl_text_is(name, "Kernel#select")) return SELECT;
    return rbl_text_is(name, "Kernel#sleep") || rbl_text_is(name, "Kernel.sleep") ? SLEEP : IO;
}

static code_kind code_of(const rbl_tables *tables, rbl_function_id id) {
    const rbl_function *function = rbl_function_at(tables, id);
    rbl_text name = rbl_name_of(tables, id);
    if (function->kind != RBL_KIND_RUBY) return function->kind == RBL_KIND_CFUNC ? CORE : SYNTHETIC;
    if (rbl_text_starts(rbl_string_at(tables, function->file), "<internal:")) return CORE;
    rbl_code_origin_kind origin = rbl_code_origin_of(tables, id).kind;
    if (origin == RBL_CODE_ORIGIN_GEM) return GEM;
    if (origin != RBL_CODE_ORIGIN_APP) return origin == RBL_CODE_ORIGIN_STDLIB ? STDLIB : SYNTHETIC;
    if (!rbl_name_needs_file(name)) return APP_METHOD;
    return rbl_enclosing_name(name).len == name.len ? FILE_BODY : FILE_BLOCK;
}

static stack_class extend(stack_class stack, function_class function) {
    if (function.code == SYNTHETIC) return stack;
    stack.wait = function.wait;
    stack.serving |= function.serves;
    if (function.code == FILE_BODY) stack.in_gem = stack.handler = false;
    stack.in_gem |= function.code == GEM;
    stack.library |= function.code == GEM || function.code == STDLIB;
    if (function.code < FILE_BODY) return stack;
    stack.app = function.code;
    stack.handler = stack.in_gem;
    stack.library = false;
    stack.wait = FOR_WORK; /* unless a callee shows otherwise */
    return stack;
}

/* A server's own threads are under the body of the script that started it, or have no app frame at all. Where the app
 * itself calls select, that is an event loop. */
static bool is_stuck(stack_class stack) {
    if (stack.wait == LOCK || stack.handler || stack.serving) return true;
    if (stack.app == SYNTHETIC) return false;
    if (stack.library) return stack.app == APP_METHOD || (stack.app == FILE_BLOCK && stack.wait <= SELECT);
    return stack.wait == IO || (stack.wait == SLEEP && stack.app == APP_METHOD);
}

bool rbl_stuck_stacks_find(const rbl_tables *tables, rbl_stuck_stacks *out) {
    RBL_VEC(function_class) functions = {0};
    RBL_VEC(stack_class) stacks = {0};
    bool done = RBL_VEC_EXTEND(&functions, (size_t)tables->functions.last + 1) &&
                RBL_VEC_EXTEND(&stacks, (size_t)tables->stacks.last + 1) && RBL_VEC_EXTEND(out, stacks.len);
    for (rbl_function_id id = 1; done && id < functions.len; id++) {
        rbl_text name = rbl_name_of(tables, id);
        functions.items[id] = (function_class){(uint8_t)code_of(tables, id), (uint8_t)wait_of(name), serves(name)};
    }
    for (rbl_stack_id id = 1; done && id < stacks.len; id++) {
        stacks.items[id] =
            extend(stacks.items[rbl_stack_at(tables, id)->parent], functions.items[rbl_stack_function(tables, id)]);
        out->items[id] = is_stuck(stacks.items[id]);
    }
    RBL_VEC_FREE(&functions);
    RBL_VEC_FREE(&stacks);
    return done;
}

static bool is_much(int64_t time, const rbl_thread *thread) {
    return time >= thread->states[RBL_STATE_IDLE] / TOLERANCE;
}

/* A thread that holds a lock for which another waits is stuck wherever it is. */
bool rbl_profile_find_stuck(rbl_profile *profile, int64_t from, int64_t to) {
    rbl_stuck_stacks stuck = {0};
    bool done = true;
    for (uint32_t i = 0; done && i < profile->threads.len; i++) {
        rbl_thread *thread = &profile->threads.items[i];
        int64_t time = 0;
        thread->stuck = false;
        RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, i)) {
            if (sample->state != RBL_STATE_IDLE) continue;
            done = stuck.len || rbl_stuck_stacks_find(&profile->tables, &stuck);
            if (!done || !stuck.items) break;
            if (!stuck.items[sample->stack]) continue;
            time += sample->length;
            thread->stuck = is_much(time, thread);
        }
    }
    for (size_t i = 0; i < profile->locks.waits.len; i++) {
        const rbl_lock_wait *wait = &profile->locks.waits.items[i];
        rbl_thread *holder = &profile->threads.items[wait->holder];
        int64_t overlap = rbl_min(wait->start + wait->length, to) - rbl_max(wait->start, from);
        holder->stuck |= overlap >= 0 && is_much(overlap, holder);
    }
    RBL_VEC_FREE(&stuck);
    return done;
}
