/* The rblens binary: picks a command. */
#include "base/version.h"
#include "cli/cli.h"

#include <stdio.h>
#include <string.h>

static const rbl_command *const COMMANDS[] = {
    &rbl_record_command,
#if RBL_LINUX
    &rbl_snapshot_command,    &rbl_top_command,  &rbl_agent_command,
#endif
    &rbl_report_command,      &rbl_view_command, &rbl_annotate_command, &rbl_diff_command, &rbl_export_command,
#if RBL_LINUX
    &rbl_doctor_command,
#endif
    &rbl_completions_command,
};

const rbl_command *rbl_command_at(size_t index) {
    return index < RBL_COUNT(COMMANDS) ? COMMANDS[index] : NULL;
}

static void print_usage(FILE *to) {
    (void)fputs("Usage: rblens COMMAND [options]\n\nrblens is a sampling profiler for Ruby.\n\n", to);
    for (size_t i = 0; i < RBL_COUNT(COMMANDS); i++) {
        (void)fprintf(to, "  %-12s %s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    }
    (void)fputs("\nStart with 'rblens record -- ruby app.rb'. 'rblens COMMAND --help' lists a command's options.\n",
                to);
}

static const rbl_command *find_command(const char *name) {
    for (size_t i = 0; i < RBL_COUNT(COMMANDS); i++) {
        if (strcmp(COMMANDS[i]->name, name) == 0) return COMMANDS[i];
    }
    static const char *const LINUX_ONLY[] = {"snapshot", "top", "agent", "doctor"};
    for (size_t i = 0; i < RBL_COUNT(LINUX_ONLY); i++) {
        if (strcmp(LINUX_ONLY[i], name) != 0) continue;
        rbl_say("%s reads another process, which needs Linux. Use: rblens record -- ruby app.rb", name);
        return NULL;
    }
    rbl_say("unknown command '%s'. See 'rblens --help'.", name);
    return NULL;
}

static int help(const char *topic) {
    if (!topic) {
        print_usage(stdout);
        return 0;
    }
    const rbl_command *command = find_command(topic);
    if (command) (void)fputs(command->help, stdout);
    return command ? 0 : RBL_EXIT_USAGE;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return RBL_EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) return help(argv[2]);
    if (strcmp(word, "--version") == 0 || strcmp(word, "version") == 0) return puts("rblens " RBL_VERSION) < 0;
    const rbl_command *command = find_command(word);
    return command ? command->run(argv[0], argv + 2) : RBL_EXIT_USAGE;
}
