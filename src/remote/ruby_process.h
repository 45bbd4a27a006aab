/* One Ruby that we read from outside: a live process or a core file, with its VM found and its layout checked. */
#ifndef RBL_REMOTE_RUBY_PROCESS_H
#define RBL_REMOTE_RUBY_PROCESS_H

#include "base/error.h"
#include "elf/loaded_image.h"
#include "remote/core_dump.h"

/* Why a target could not be opened. */
typedef enum {
    RBL_OBSTACLE_NONE,
    RBL_OBSTACLE_ABSENT,
    RBL_OBSTACLE_FORBIDDEN,
    RBL_OBSTACLE_NOT_RUBY,
    RBL_OBSTACLE_NO_LAYOUT, /* it is Ruby, but no layout fits; it may only be starting or ending */
    RBL_OBSTACLE_OTHER,
} rbl_obstacle;

typedef enum { RBL_LAYOUT_TABLE, RBL_LAYOUT_DWARF, RBL_LAYOUT_NEAREST } rbl_layout_source;

typedef struct {
    pid_t pid;
    int directory; /* of /proc; -1 for a core */
    int mem;       /* /proc/PID/mem, which is empty once the process has exited or exec'd */
    rbl_core *core;
    rbl_buf title;                  /* followed by a NUL */
    char version[RBL_VERSION_SIZE]; /* empty if a core lacks it */
    char *interpreter;              /* the path of the file that holds the VM */
    bool namespaced;
    rbl_layout_source layout_source;
    rbl_layout layout;
    bool unfenced; /* its VM may publish a frame before it has filled it */
    rbl_addr objspace;
    rbl_addr vm_pointer; /* see rbl_vm_find_pointer */
    rbl_addr zjit_entry; /* a variable that is set once ZJIT is on; 0 in a Ruby without it */
    uint64_t zjit_entry_copy;
    int32_t tid_offset; /* within the C library's record of a thread; 0 if that is not known */
    rbl_vm vm;
    rbl_memory memory;
} rbl_target;

void rbl_target_free(rbl_target *target);

/* Reads again whether ZJIT is on, unless it is. */
void rbl_target_notice_zjit(rbl_target *target);

/* False once the program that we opened has exited or exec'd. */
bool rbl_target_is_there(const rbl_target *target);

/* True in a process that is running its last exit handlers. The freed VM may still look valid. */
bool rbl_target_has_freed_vm(const rbl_target *target);

/* The OS's id of the native thread `pthread`, as the target's own namespace has it; or 0. */
pid_t rbl_target_tid(const rbl_target *target, uint64_t pthread);

/* A warning about the layout that was used, or NULL. The text is static. */
const char *rbl_process_warning(const rbl_target *target);

#endif
