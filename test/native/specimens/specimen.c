/* An extension with one method for each kind of native stack. Each function works after its calls, so none is a tail
 * call. */
#include <ruby.h>
#include <ruby/thread.h>

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static

static volatile unsigned long sink;

void Init_specimen(void);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void specimen_inlined(void) {
    for (int i = 0; i < 200000; i++) sink += 3; /* the hot line */
}

APART void specimen_burn(double seconds) {
    for (double end = now() + seconds; now() < end;) specimen_inlined();
    sink++;
}

static VALUE burn(VALUE self, VALUE seconds) {
    specimen_burn(NUM2DBL(seconds));
    return sink++, self;
}

APART void specimen_descend(int depth, double seconds) {
    if (depth > 1) specimen_descend(depth - 1, seconds);
    if (depth == 1) specimen_burn(seconds);
    sink++;
}

static VALUE descend(VALUE self, VALUE depth, VALUE seconds) {
    specimen_descend(NUM2INT(depth), NUM2DBL(seconds));
    return sink++, self;
}

static VALUE ask_time(VALUE self, VALUE seconds) {
    for (double end = now() + NUM2DBL(seconds); now() < end;) sink++;
    return self;
}

static double handler_seconds;

static void specimen_handler(int number) {
    specimen_burn(handler_seconds);
    sink += (unsigned)number;
}

static VALUE in_handler(VALUE self, VALUE seconds) {
    struct sigaction action = {.sa_handler = specimen_handler};
    handler_seconds = NUM2DBL(seconds);
    sigaction(SIGUSR2, &action, NULL);
    (void)raise(SIGUSR2);
    return sink++, self;
}

static void *specimen_unlocked(void *seconds) {
    specimen_burn(*(double *)seconds);
    return sink++, NULL;
}

static VALUE without_gvl(VALUE self, VALUE seconds) {
    rb_thread_call_without_gvl(specimen_unlocked, &(double){NUM2DBL(seconds)}, NULL, NULL);
    return sink++, self;
}

static void *specimen_nap(void *seconds) {
    return usleep((useconds_t)(*(double *)seconds * 1e6)) == 0 ? seconds : NULL;
}

/* False if a signal cut it short. */
static VALUE block(VALUE self, VALUE seconds) {
    (void)self;
    return rb_thread_call_without_gvl(specimen_nap, &(double){NUM2DBL(seconds)}, NULL, NULL) ? Qtrue : Qfalse;
}

static void *specimen_worker(void *deaf) {
    sigset_t all;
    sigfillset(&all);
    if (deaf) pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), deaf ? "pool-deaf" : "pool-busy");
    specimen_burn(60);
    return sink++, NULL;
}

static void *specimen_waiter(void *unused) {
    pthread_setname_np(pthread_self(), "pool-idle");
    if (sleep(60)) abort();
    return unused;
}

static VALUE start_pool(VALUE self, VALUE deaf) {
    pthread_t thread;
    pthread_create(&thread, NULL, specimen_worker, RTEST(deaf) ? &thread : NULL);
    pthread_create(&thread, NULL, specimen_waiter, NULL);
    return self;
}

static void *specimen_latecomer(void *unused) {
    specimen_burn(0.003);
    pthread_setname_np(pthread_self(), "pool-late");
    if (sleep(60)) abort();
    return unused;
}

static VALUE start_latecomer(VALUE self) {
    pthread_t thread;
    pthread_create(&thread, NULL, specimen_latecomer, NULL);
    return self;
}

APART void specimen_exit_handler(void) {
    specimen_burn(0.4);
    sink++;
}

static VALUE burn_at_exit(VALUE self) {
    return atexit(specimen_exit_handler) == 0 ? self : Qnil;
}

/* Loads a library, calls its `plugin_run`, and unloads it if asked. */
static VALUE plugin(VALUE self, VALUE path, VALUE rounds, VALUE unload) {
    (void)self;
    void *library = dlopen(StringValueCStr(path), RTLD_NOW);
    long (*run)(long) = NULL;
    if (!library) rb_raise(rb_eLoadError, "%s", dlerror());
    *(void **)&run = dlsym(library, "plugin_run");
    long result = run(NUM2LONG(rounds));
    if (RTEST(unload)) dlclose(library);
    return LONG2NUM(result);
}

void Init_specimen(void) {
    VALUE module = rb_define_module("Specimen");
    rb_define_singleton_method(module, "burn", burn, 1);
    rb_define_singleton_method(module, "burn_at_exit", burn_at_exit, 0);
    rb_define_singleton_method(module, "descend", descend, 2);
    rb_define_singleton_method(module, "ask_time", ask_time, 1);
    rb_define_singleton_method(module, "in_handler", in_handler, 1);
    rb_define_singleton_method(module, "without_gvl", without_gvl, 1);
    rb_define_singleton_method(module, "block", block, 1);
    rb_define_singleton_method(module, "start_pool", start_pool, 1);
    rb_define_singleton_method(module, "start_latecomer", start_latecomer, 0);
    rb_define_singleton_method(module, "plugin", plugin, 3);
}
