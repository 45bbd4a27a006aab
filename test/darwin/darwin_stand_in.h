/* The calls of macOS that src/base/os_darwin.c makes, built from those of Linux, with the oddities of Darwin that it
 * has to allow for. It shows that the logic is right if Darwin behaves as its source says, and no more. */
#ifndef RBL_TEST_DARWIN_STAND_IN_H
#define RBL_TEST_DARWIN_STAND_IN_H

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,performance-no-int-to-ptr)

#include "base/clock.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Threads. A port is the id of a CPU clock. */

typedef uint32_t mach_port_t, mach_msg_type_number_t;
typedef int *thread_info_t, *task_info_t;
typedef struct {
    int seconds, microseconds;
} time_value_t;
typedef struct {
    time_value_t user_time, system_time;
    int run_state;
} thread_basic_info_data_t;

enum { MACH_PORT_NULL = 0, KERN_SUCCESS = 0, KERN_INVALID_ARGUMENT = 4, TH_STATE_RUNNING = 1, TH_STATE_WAITING = 3 };
enum { THREAD_BASIC_INFO = 3, THREAD_BASIC_INFO_COUNT = 10, QOS_CLASS_USER_INTERACTIVE = 0x21 };

#define STAND_IN_QUANTUM (10 * RBL_MS)

static inline mach_port_t pthread_mach_thread_np(pthread_t thread) {
    clockid_t clock = 0;
    return pthread_getcpuclockid(thread, &clock) == 0 ? (mach_port_t)clock : MACH_PORT_NULL;
}

static inline int pthread_threadid_np(pthread_t thread, uint64_t *id) {
    *id = ~pthread_mach_thread_np(thread) >> 3;
    return 0;
}

/* Each thread's CPU time when it last entered the kernel, as far as that is seen here. */
static inline _Atomic int64_t *stand_in_counted(mach_port_t port) {
    static _Atomic int64_t counted[1 << 12];
    return &counted[(port >> 3) % RBL_COUNT(counted)];
}

static inline int64_t stand_in_own_clock(clockid_t clock) {
    int64_t time = rbl_clock_read(clock);
    *stand_in_counted(pthread_mach_thread_np(pthread_self())) = time;
    return time;
}

/* A running thread's time is counted only at the end of each quantum, and when it reads its own clock. */
static inline int thread_info(mach_port_t port, int flavor, thread_info_t out, const mach_msg_type_number_t *count) {
    int64_t before = rbl_clock_read((clockid_t)port);
    int64_t time = rbl_clock_read((clockid_t)port);
    if (time < 0 || flavor != THREAD_BASIC_INFO || *count != THREAD_BASIC_INFO_COUNT) return KERN_INVALID_ARGUMENT;
    bool running = time > before;
    int64_t counted = *stand_in_counted(port);
    if (running) time = rbl_max(time - time % STAND_IN_QUANTUM, counted <= time ? counted : 0);
    *stand_in_counted(port) = time;
    int64_t system = time / RBL_US / 4;
    int64_t user = time / RBL_US - system;
    *(thread_basic_info_data_t *)(void *)out =
        (thread_basic_info_data_t){{(int)(user / 1000000), (int)(user % 1000000)},
                                   {(int)(system / 1000000), (int)(system % 1000000)},
                                   running ? TH_STATE_RUNNING : TH_STATE_WAITING};
    return KERN_SUCCESS;
}

#define rbl_clock_read(clock) stand_in_own_clock(clock)
#define pthread_setname_np(name) prctl(PR_SET_NAME, name, 0, 0, 0)

/* A thread of this class preempts an ordinary one as it wakes, as on Linux one with a short time slice does. */
static inline int pthread_set_qos_class_self_np(int class, int priority) {
    uint64_t attributes[6] = {sizeof attributes, 0, (uint32_t)nice(0), 100 * RBL_US};
    return class == QOS_CLASS_USER_INTERACTIVE && !priority ? (int)syscall(SYS_sched_setattr, 0, attributes, 0) : -1;
}

/* Memory. */

typedef struct {
    uint64_t resident_size, internal;
} task_vm_info_data_t;

enum { TASK_VM_INFO = 22, TASK_VM_INFO_COUNT = 4, VM_PROT_READ = 1, VM_PROT_WRITE = 2 };

#define mach_task_self() 1

static inline int task_info(mach_port_t task, int flavor, task_info_t out, const mach_msg_type_number_t *count) {
    char text[128] = "";
    FILE *statm = task == 1 && flavor == TASK_VM_INFO && *count ? fopen("/proc/self/statm", "re") : NULL;
    if (!statm) return KERN_INVALID_ARGUMENT;
    char *rest = fgets(text, sizeof text, statm) ? text : "";
    (void)fclose(statm);
    uint64_t bytes[3];
    for (size_t i = 0; i < RBL_COUNT(bytes); i++) bytes[i] = strtoull(rest, &rest, 10) * (uint64_t)getpagesize();
    *(task_vm_info_data_t *)(void *)out = (task_vm_info_data_t){bytes[1], bytes[1] - bytes[2]};
    return KERN_SUCCESS;
}

/* Images. dladdr gives a Mach-O header that describes the ELF file, as if it had been loaded with a slide. */

struct mach_header_64 {
    uint32_t magic, cputype, cpusubtype, filetype, ncmds, sizeofcmds, flags, reserved;
};
struct load_command {
    uint32_t cmd, cmdsize;
};
struct segment_command_64 {
    uint32_t cmd, cmdsize;
    char segname[16];
    uint64_t vmaddr, vmsize, fileoff, filesize;
    uint32_t maxprot, initprot, nsects, flags;
};
struct section_64 {
    char sectname[16], segname[16];
    uint64_t addr, size;
    uint32_t offset, align, reloff, nreloc, flags, reserved[3];
};

#define MH_MAGIC_64 0xfeedfacfU
#define SEG_TEXT "__TEXT"
enum { LC_SEGMENT_64 = 0x19, LC_UUID = 0x1b, SECTION_TYPE = 0xff, S_REGULAR = 0, S_ZEROFILL = 1 };

typedef struct {
    struct mach_header_64 header;
    struct segment_command_64 page_zero;
    struct load_command uuid;
    struct segment_command_64 text;
    struct section_64 code;
    struct segment_command_64 data;
    struct section_64 initialized, zeroed;
} stand_in_image;

static stand_in_image stand_in_header;

static inline int stand_in_describe(struct dl_phdr_info *library, size_t size, void *code) {
    (void)size;
    const uint64_t linked_at = UINT64_C(1) << 32;
    uint64_t slide = (uintptr_t)&stand_in_header - linked_at;
    const uint32_t command = sizeof(struct segment_command_64);
    const uint32_t section = sizeof(struct section_64);
    stand_in_image image = {
        .header = {.magic = MH_MAGIC_64, .ncmds = 4, .sizeofcmds = sizeof image - sizeof image.header},
        .page_zero = {LC_SEGMENT_64, command, "__PAGEZERO", .vmsize = linked_at},
        .uuid = {LC_UUID, sizeof image.uuid},
        .text = {LC_SEGMENT_64, command + section, SEG_TEXT, linked_at, .initprot = VM_PROT_READ, .nsects = 1},
        .data = {LC_SEGMENT_64, command + 2 * section, "__DATA", .initprot = VM_PROT_READ | VM_PROT_WRITE,
                 .nsects = 2}};
    for (const ElfW(Phdr) *at = library->dlpi_phdr; at < library->dlpi_phdr + library->dlpi_phnum; at++) {
        uint64_t start = library->dlpi_addr + at->p_vaddr;
        if (at->p_type != PT_LOAD) continue;
        if ((uintptr_t)code - start < at->p_memsz)
            image.code = (struct section_64){"__text", SEG_TEXT, start - slide, at->p_memsz, .flags = S_REGULAR};
        if (!(at->p_flags & PF_W)) continue;
        image.initialized = (struct section_64){"__data", "__DATA", start - slide, at->p_filesz, .flags = S_REGULAR};
        image.zeroed = (struct section_64){"__bss", "__DATA", start - slide + at->p_filesz, at->p_memsz - at->p_filesz,
                                           .flags = S_ZEROFILL};
    }
    stand_in_header = image;
    return image.code.size > 0;
}

#define dladdr(code, info) ((info)->dli_fbase = &stand_in_header, dl_iterate_phdr(stand_in_describe, (void *)(code)))

/* Signals. Linux's context gets Darwin's names. glibc's siglongjmp writes to the stack, so it is given room first. */

typedef struct {
    unsigned long flags;
    void *link;
    stack_t stack;
#ifdef __x86_64__
    struct {
        struct {
            uint64_t r8_to_r15[8], __rdi, __rsi, rbp, rbx, rdx, rax, rcx, __rsp, __rip;
        } __ss;
    } uc_mcontext[1];
#else
    uint8_t mask_and_padding[136];
    struct {
        struct {
            uint64_t fault_address, __x[31], sp, pc;
        } __ss;
    } uc_mcontext[1];
#endif
} stand_in_context;

__attribute__((visibility("hidden"))) void stand_in_siglongjmp(void);
#ifdef __x86_64__
__asm__(".pushsection .text\nstand_in_siglongjmp: sub $1024, %rsp\ncall siglongjmp@PLT\n.popsection");
#else
__asm__(".pushsection .text\n.balign 4\nstand_in_siglongjmp: sub sp, sp, #1024\nbl siglongjmp\n.popsection");
#endif

#define ucontext_t stand_in_context
#undef siglongjmp
#define siglongjmp stand_in_siglongjmp
#define arm_thread_state64_set_sp(state, value) ((state).sp = (value))
#define arm_thread_state64_set_pc_fptr(state, function) ((state).pc = (uintptr_t)(function))

/* Children. */

#define waitid(type, id, info, options) waitid(type, id, info, (options) | WSTOPPED)

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,performance-no-int-to-ptr)

#endif
