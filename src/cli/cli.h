/* What the commands share. A command is one file that defines an rbl_command, and one row in main.c. */
#ifndef RBL_CLI_CLI_H
#define RBL_CLI_CLI_H

#include "base/error.h"
#include "profile/profile.h"

enum { RBL_EXIT_FAILURE = 1, RBL_EXIT_USAGE = 2, RBL_EXIT_ALARM = 3 };

typedef struct {
    const char *name;
    const char *summary;
    const char *help; /* usage and options */
    /* `argv` holds what follows the command's name, and ends with NULL. `program` is the binary's own argv[0].
     * Returns the exit status. */
    int (*run)(const char *program, char **argv);
} rbl_command;

extern const rbl_command rbl_record_command, rbl_report_command, rbl_export_command;
extern const rbl_command rbl_view_command, rbl_diff_command, rbl_annotate_command, rbl_completions_command;
extern const rbl_command rbl_snapshot_command, rbl_top_command, rbl_agent_command,
    rbl_doctor_command; /* only with RBL_LINUX */

/* The command at `index`, or NULL past the last. */
const rbl_command *rbl_command_at(size_t index);

/* Prints "rblens: MESSAGE" on stderr, as printable text. */
void rbl_say(const char *format, ...) RBL_PRINTF(1);

void rbl_say_warnings(const rbl_profile *profile);

/* Whether `fd` is a terminal that knows escape sequences. */
bool rbl_is_capable_terminal(int fd);

/* Whether output to stdout should be coloured. */
bool rbl_wants_colour(void);

/* Prints the error, if there is one, and returns the exit status for it. */
int rbl_exit_status(rbl_status status, const rbl_error *error);

/* One option of a command. */
typedef struct {
    const char *name; /* without its dashes */
    char letter;      /* or 0 */
    bool takes_value;
    /* `field` is `offset` bytes into the group's settings. `value` is NULL for a switch. */
    rbl_status (*set)(void *field, const char *value, rbl_error *error);
    size_t offset;
} rbl_option;

/* Setters for a bool, a const char *, the size_t of --limit, and the const char * of --by. */
rbl_status rbl_set_flag(void *field, const char *value, rbl_error *error);
rbl_status rbl_set_string(void *field, const char *value, rbl_error *error);
rbl_status rbl_set_limit(void *field, const char *value, rbl_error *error);
rbl_status rbl_set_group_key(void *field, const char *value, rbl_error *error);

/* Options, and the settings that they fill. */
typedef struct {
    const rbl_option *options;
    size_t count;
    void *settings;
} rbl_option_group;

/* Applies the options in `argv` (--name VALUE, --name=VALUE, -o VALUE), and leaves only the operands in it.
 * Options end at "--", and with `stop_at_operand` at the first operand. For --help it prints the command's help and
 * exits. */
rbl_status rbl_parse_options(const rbl_command *command, char **argv, const rbl_option_group *groups,
                             size_t group_count, bool stop_at_operand, rbl_error *error);

#endif
