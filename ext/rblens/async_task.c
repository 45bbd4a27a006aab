#include "async_task.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/os.h"

#include <ruby/thread.h>
#include <ruby/version.h>
#include <sched.h>
#include <unistd.h>
#if RUBY_API_VERSION_CODE >= 30100
#include <ruby/fiber/scheduler.h>
#endif

enum { STACK_SIZE = 1 << 20 };

/* rbl_wakeup wakes only one waiter, and without futexes a signal handler cannot wake one, so waits are short. */
#define LONGEST_WAIT (20 * RBL_MS)
#define BRIEF_WAIT (5 * RBL_MS)

typedef struct {
    const rbl_async_ops *ops;
    void *data;
    /* The native thread and the Ruby object each hold one reference of each kind. `data` may be large, so it has its
     * own count, and freed without waiting for GC. */
    atomic_int references, data_references;
    bool closed; /* the Ruby object has given up `data` */
    atomic_bool done;
    pid_t pid; /* 0 until the work starts */
    rbl_wakeup wakeup;
    rbl_cancel cancel;
    rbl_status status;
    rbl_error error;
} async;

static VALUE async_class;

static void release_data(async *task) {
    if (--task->data_references == 0) task->ops->release(task->data);
}

static void release(async *task) {
    if (--task->references == 0) free(task);
}

static void free_object(void *address) {
    async *task = address;
    if (!task->closed) release_data(task);
    /* A finished thread drops its reference very soon. Wait for that, since at exit nothing else would free the
     * task. */
    while (task->done && task->pid == getpid() && task->references > 1) sched_yield();
    release(task);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "rblens/async", .function = {.dfree = free_object}};

static async *unwrap(VALUE self) {
    return rb_check_typeddata(self, &TYPE);
}

/* This thread blocks all signals, so SIGXFSZ and SIGPIPE become write errors and do not reach the program. */
static void *run(void *address) {
    async *task = address;
    rbl_cancel_bind(&task->cancel);
    task->status = task->ops->work(task->data, &task->error);
    rbl_cancel_bind(NULL);
    release_data(task);
    task->done = true;
    rbl_wakeup_notify(&task->wakeup);
    release(task);
    return NULL;
}

VALUE rbl_async_new(const rbl_async_ops *ops, void *data) {
    VALUE self = rb_data_typed_object_wrap(async_class, NULL, &TYPE);
    async *task = calloc(1, sizeof *task);
    if (!task) {
        ops->release(data);
        rbl_raise_out_of_memory();
        return Qnil;
    }
    task->ops = ops;
    task->data = data;
    task->references = 1;
    task->data_references = 1;
    rbl_wakeup_init(&task->wakeup);
    RTYPEDDATA_DATA(self) = task;
    return self;
}

static async *started(async *task) {
    if (task->pid || task->closed) return task;
    task->pid = getpid();
    task->references++;
    task->data_references++;
    pthread_t thread;
    if (rbl_os_start_thread(&thread, run, task, STACK_SIZE) == 0) {
        pthread_detach(thread);
    } else {
        task->status = rbl_fail(&task->error, RBL_IO, "cannot start a thread. Raise the limit on processes or memory.");
        task->references--;
        task->data_references--;
        task->done = true;
    }
    return task;
}

/* A forked child does not have the thread. */
static bool is_over(const async *task) {
    return task->done || task->pid != getpid();
}

typedef struct {
    async *task;
    int64_t until;
} waiting;

static void *wait_for_wakeup(void *address) {
    const waiting *wait = address;
    rbl_wakeup_wait(&wait->task->wakeup, wait->until);
    return NULL;
}

static void unblock(void *task) {
    rbl_wakeup_notify_from_handler(&((async *)task)->wakeup);
}

/* A fiber scheduler runs its other fibers, and its timeouts, only while this fiber sleeps. */
static bool sleep_in_scheduler(void) {
#if RUBY_API_VERSION_CODE >= 30100
    VALUE scheduler = rb_fiber_scheduler_current();
    if (!NIL_P(scheduler)) rb_fiber_scheduler_kernel_sleep(scheduler, DBL2NUM(rbl_seconds(BRIEF_WAIT)));
    return !NIL_P(scheduler);
#else
    return false;
#endif
}

static bool wait_until(async *task, int64_t deadline) {
    while (!is_over(task) && rbl_now() < deadline) {
        waiting wait = {task, rbl_min(deadline, rbl_now() + LONGEST_WAIT)};
        /* Without the flag Ruby would make a thread of its own to call `unblock`. */
        if (!sleep_in_scheduler()) rb_nogvl(wait_for_wakeup, &wait, unblock, task, RB_NOGVL_UBF_ASYNC_SAFE);
    }
    return is_over(task);
}

/* Whether the work ends within `seconds`, which is nil for no limit. An interrupt leaves it running. */
static VALUE join(VALUE self, VALUE seconds) {
    bool over =
        wait_until(started(unwrap(self)), NIL_P(seconds) ? INT64_MAX : rbl_now() + (int64_t)(NUM2DBL(seconds) * 1e9));
    RB_GC_GUARD(self);
    return over ? Qtrue : Qfalse;
}

/* For work that takes microseconds. Waits with the GVL held, since reacquiring it takes 100 ms for each busy thread. */
static VALUE join_briefly(VALUE self) {
    async *task = started(unwrap(self));
    int64_t deadline = rbl_now() + BRIEF_WAIT;
    while (!is_over(task) && rbl_now() < deadline) rbl_wakeup_wait(&task->wakeup, deadline);
    return is_over(task) ? Qtrue : Qfalse;
}

static VALUE has_succeeded(VALUE self) {
    const async *task = unwrap(self);
    return task->done && task->status == RBL_OK ? Qtrue : Qfalse;
}

static void *remove_temp_file(void *cancel) {
    rbl_cancel_remove_temp_file(cancel);
    return NULL;
}

/* Stops the work if it is still running, and drops its result. */
static VALUE cancel(VALUE self) {
    async *task = unwrap(self);
    if (task->closed) return Qnil;
    task->closed = true;
    task->cancel.requested = true;
    release_data(task);
    if (!is_over(task) && task->cancel.has_temp_file)
        rb_thread_call_without_gvl(remove_temp_file, &task->cancel, NULL, NULL);
    RB_GC_GUARD(self);
    return Qnil;
}

static VALUE await_value(VALUE self) {
    async *task = started(unwrap(self));
    wait_until(task, INT64_MAX);
    if (!task->done) rb_raise(rb_path2class("RbLens::Error"), "the process forked during this call. Call it again.");
    rbl_raise_unless_ok(task->status, &task->error);
    return task->ops->value && !task->closed ? task->ops->value(task->data) : Qnil;
}

/* Waits for the result, and takes it. An interrupt cancels the work. */
static VALUE value(VALUE self) {
    return rb_ensure(await_value, self, cancel, self);
}

void rbl_define_async(VALUE native) {
    async_class = rb_define_class_under(native, "Async", rb_cObject);
    rb_gc_register_mark_object(async_class);
    rb_undef_alloc_func(async_class);
    rb_define_method(async_class, "join", join, 1);
    rb_define_method(async_class, "join_briefly", join_briefly, 0);
    rb_define_method(async_class, "succeeded?", has_succeeded, 0);
    rb_define_method(async_class, "cancel", cancel, 0);
    rb_define_method(async_class, "value", value, 0);
}
