/* Preloaded into rblens: it loses its CPU for a millisecond each time that it has let a thread go. */
#include <dlfcn.h>
#include <stdarg.h>
#include <time.h>

enum { DETACH = 17 };

long ptrace(int request, ...);

long ptrace(int request, ...) {
    long (*next)(int, ...) = NULL;
    *(void **)&next = dlsym(RTLD_NEXT, "ptrace");
    va_list rest;
    va_start(rest, request);
    int tid = va_arg(rest, int);
    void *address = va_arg(rest, void *);
    void *data = va_arg(rest, void *);
    va_end(rest);
    long result = next(request, tid, address, data);
    if (request == DETACH && result == 0) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return result;
}
