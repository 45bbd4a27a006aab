/* The settings of `rblens record`, and a function for each way of recording. Each returns the exit status. */
#ifndef RBL_CLI_RECORD_COMMAND_H
#define RBL_CLI_RECORD_COMMAND_H

#include "cli/child_process.h"
#include "cli/record_output.h"
#include "cli/sampling_options.h"
#include "cli/session_directory.h"

typedef enum { RBL_ENGINE_AUTO, RBL_ENGINE_INPROC, RBL_ENGINE_ATTACH, RBL_ENGINE_BPF } rbl_engine_choice;

typedef struct {
    rbl_engine_choice engine;
    const char *scheduler; /* or NULL */
    const char *every;     /* or NULL */
    rbl_buf calls;         /* the lists given to --syscall, ended by a NUL */
    bool no_subprocesses;
    rbl_sampling sampling;
    rbl_record_output destination;
    char **command;
    rbl_buf command_text; /* ended by a NUL */
} rbl_record_settings;

/* Says that there were subprocesses, and how to profile them. */
static inline void rbl_say_others_left(const rbl_record_settings *settings) {
    rbl_say("there were Ruby subprocesses, which were left alone. %s to profile them too.",
            settings->no_subprocesses ? "Leave out --no-subprocesses" : "Add --subprocesses");
}

/* Runs the command under the in-process engine. `lib` has our Ruby files. */
int rbl_record_inproc(rbl_record_settings *settings, const char *lib);

#if RBL_LINUX
int rbl_record_pids(rbl_record_settings *settings);

/* Runs the command, and attaches to it. `lib` is NULL without our Ruby files. */
int rbl_record_outside(rbl_record_settings *settings, const char *lib);

/* Attaches to a command whose first Ruby turned out to have no extension. */
int rbl_record_instead(rbl_record_settings *settings, rbl_child *child, const rbl_session *session);
#endif

#endif
