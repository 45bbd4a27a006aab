/* Reads what /proc says of a process or a thread. A process is held by a descriptor of its directory, which stays with
 * that process even if its pid is reused. */
#ifndef RBL_REMOTE_PROCFS_H
#define RBL_REMOTE_PROCFS_H

#include "base/byte_buffer.h"
#include "vm/vm_memory.h"

#include <sys/types.h>

/* -1 with errno set on failure. */
int rbl_proc_open(pid_t pid);

/* Replaces `out` with the file `name` under `directory`, followed by a NUL. Returns 0 or an errno value. */
int rbl_proc_read(int directory, const char *name, rbl_buf *out);

typedef struct {
    char state; /* R, S, D, T, t, Z or X */
    pid_t parent;
    int processor;   /* where it last ran */
    int64_t cpu;     /* to a hundredth of a second */
    int64_t started; /* on CLOCK_BOOTTIME */
} rbl_proc_stat;

bool rbl_proc_parse_stat(const char *text, rbl_proc_stat *out);

/* False when the process is gone. True for a zombie. */
bool rbl_proc_stat_of(int directory, rbl_proc_stat *out);

/* False for a process that is gone or a zombie. */
bool rbl_proc_is_alive(int directory);

typedef struct {
    pid_t process; /* differs from the id that was opened when that is a thread's */
    pid_t tracer;
    pid_t inner;     /* the id as its own pid namespace has it */
    bool namespaced; /* its pid namespace is not ours */
    uid_t user;
    uint64_t capabilities;
    bool filtered; /* by seccomp */
} rbl_proc_status;

/* `name` is "status" or "TID/status". */
bool rbl_proc_status_of(int directory, const char *name, rbl_proc_status *out);

/* A system call that a thread is in, or is returning from. */
typedef struct {
    int64_t number, result;
    uint64_t arguments[4];
} rbl_syscall_state;

/* False unless the thread is off its CPU, in a call. `directory` is its process's. */
bool rbl_proc_syscall(int directory, pid_t tid, rbl_syscall_state *out);

/* Replaces `out` with the command line or the title that the program has set, followed by a NUL. */
void rbl_proc_title(int directory, rbl_buf *out);

/* Appends the numbers in a directory: the processes of /proc, or the threads of a "task". */
bool rbl_proc_list(int directory, const char *name, rbl_ids *out);

void rbl_proc_children(int directory, pid_t pid, rbl_ids *out);

/* The id that the kernel last gave to a process or thread in our pid namespace; 0 if it does not say. */
pid_t rbl_proc_last_pid(void);

/* A program or a library in memory. */
typedef struct {
    rbl_addr header, end; /* of its first mapping */
    char *path;           /* as the process knows it, perhaps with " (deleted)" */
} rbl_loaded_file;

typedef RBL_VEC(rbl_loaded_file) rbl_loaded_files;

/* Appends the files that have code mapped. Returns 0 or an errno value. */
int rbl_proc_loaded(int directory, rbl_loaded_files *out);
void rbl_loaded_files_free(rbl_loaded_files *list);

#endif
