/* rblens completions: scripts for shells, and the man page. All come from the commands' help, to stay in sync. */
#include "base/output_stream.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/cli.h"
#include "export/export.h"
#include "profile/sample.h"

/* A line of help such as "  -o, --output OUT     default stdout". */
typedef struct {
    rbl_text head, name, meaning;
    bool takes_value;
} option;

static bool read_option(rbl_text line, option *out) {
    rbl_text head = rbl_text_trim(line);
    rbl_text rest = head.len > 4 && head.bytes[2] == ',' ? rbl_text_after(head, 4) : head;
    if (!rbl_text_starts(line, "  ") || !rbl_text_starts(head, "-") || !rbl_text_starts(rest, "--")) return false;
    out->name = rbl_text_after(rbl_text_split(&rest, ' '), 2);
    out->takes_value = rest.len > 0 && rest.bytes[0] != ' ';
    if (out->takes_value) rbl_text_split(&rest, ' ');
    out->head = rbl_text_trim((rbl_text){head.bytes, head.len - rest.len});
    out->meaning = rbl_text_trim(rest);
    return true;
}

static bool next_option(rbl_text *help, option *out) {
    while (help->len > 0) {
        if (read_option(rbl_text_line(help), out)) return true;
    }
    return false;
}

/* Writes the values that an option can have, separated by spaces, and returns whether it has a fixed set of them. `out`
 * may be NULL. */
static bool put_choices(rbl_out *out, const rbl_command *command, rbl_text name) {
    const char *fixed = rbl_text_is(name, "engine")                                   ? "auto inproc attach bpf"
                        : rbl_text_is(name, "scheduler")                              ? "auto signal thread"
                        : rbl_text_is(name, "by")                                     ? "gem file thread route job"
                        : rbl_text_is(name, "format") && command == &rbl_diff_command ? "text json markdown flamegraph"
                                                                                      : NULL;
    if (fixed && out) rbl_out_puts(out, fixed);
    if (fixed) return true;
    for (size_t i = 0;; i++) {
        const char *word = rbl_text_is(name, "mode") && i < RBL_MODES        ? rbl_mode_name((rbl_mode)i)
                           : rbl_text_is(name, "state") && i < RBL_STATES    ? rbl_state_name((rbl_state)i)
                           : rbl_text_is(name, "format") && rbl_format_at(i) ? rbl_format_at(i)->name
                                                                             : NULL;
        if (!word || !out) return word || i > 0;
        rbl_out_printf(out, "%s%s", i ? " " : "", word);
    }
}

/* Writes `text` without the characters that would end a shell's quotes or zsh's brackets. */
static void put_quotable(rbl_out *out, rbl_text text) {
    for (size_t i = 0; i < text.len; i++) {
        if (!strchr("'[]\\", text.bytes[i])) rbl_out_char(out, text.bytes[i]);
    }
}

static void put_bash(rbl_out *out) {
    rbl_out_puts(out, "_rblens() {\n  local word=${COMP_WORDS[COMP_CWORD]} words=\n"
                      "  if ((COMP_CWORD == 1)); then\n    words='help");
    for (size_t i = 0; rbl_command_at(i); i++) rbl_out_printf(out, " %s", rbl_command_at(i)->name);
    rbl_out_puts(out, "'\n  else\n    case \"${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]} $word\" in\n"
                      "    'completions '*) words='bash zsh fish man' ;;\n");
    for (size_t i = 0; rbl_command_at(i); i++) {
        const rbl_command *command = rbl_command_at(i);
        option parsed;
        for (rbl_text help = rbl_text_of(command->help); next_option(&help, &parsed);) {
            if (!put_choices(NULL, command, parsed.name)) continue;
            rbl_out_printf(out, "    '%s --%.*s '*) words='", command->name, (int)parsed.name.len, parsed.name.bytes);
            put_choices(out, command, parsed.name);
            rbl_out_puts(out, "' ;;\n");
        }
        rbl_out_printf(out, "    '%s '*' -'*) words='--help", command->name);
        for (rbl_text help = rbl_text_of(command->help); next_option(&help, &parsed);)
            rbl_out_printf(out, " --%.*s", (int)parsed.name.len, parsed.name.bytes);
        rbl_out_puts(out, "' ;;\n");
    }
    rbl_out_puts(out, "    esac\n  fi\n  COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
                      "complete -o default -o bashdefault -F _rblens rblens\n");
}

static void put_zsh(rbl_out *out) {
    rbl_out_puts(out, "#compdef rblens\n_rblens() {\n  if ((CURRENT == 2)); then\n    local -a choices=(\n");
    for (size_t i = 0; rbl_command_at(i); i++) {
        rbl_out_printf(out, "      '%s:", rbl_command_at(i)->name);
        put_quotable(out, rbl_text_of(rbl_command_at(i)->summary));
        rbl_out_puts(out, "'\n");
    }
    rbl_out_puts(out, "    )\n    _describe command choices\n    return\n  fi\n  shift words\n  ((CURRENT--))\n"
                      "  case $words[1] in\n");
    for (size_t i = 0; rbl_command_at(i); i++) {
        const rbl_command *command = rbl_command_at(i);
        rbl_out_printf(out, "  %s) _arguments -S", command->name);
        option parsed;
        for (rbl_text help = rbl_text_of(command->help); next_option(&help, &parsed);) {
            rbl_out_printf(out, " \\\n    '*--%.*s[", (int)parsed.name.len, parsed.name.bytes);
            put_quotable(out, parsed.meaning);
            bool few = put_choices(NULL, command, parsed.name);
            rbl_out_puts(out, few ? "]:value:(" : parsed.takes_value ? "]:value:_files'" : "]'");
            if (few && put_choices(out, command, parsed.name)) rbl_out_puts(out, ")'");
        }
        rbl_out_puts(out, command == &rbl_completions_command ? " ':shell:(bash zsh fish man)' ;;\n"
                                                              : " '*:file:_files' ;;\n");
    }
    rbl_out_puts(
        out, "  esac\n}\nif [[ $funcstack[1] == _rblens ]]; then _rblens \"$@\"; else compdef _rblens rblens; fi\n");
}

static void put_fish(rbl_out *out) {
    rbl_out_puts(out, "complete -c rblens -n '__fish_seen_subcommand_from completions' -f -a 'bash zsh fish man'\n");
    for (size_t i = 0; rbl_command_at(i); i++) {
        const rbl_command *command = rbl_command_at(i);
        rbl_out_printf(out, "complete -c rblens -n __fish_use_subcommand -f -a %s -d '", command->name);
        put_quotable(out, rbl_text_of(command->summary));
        rbl_out_puts(out, "'\n");
        option parsed;
        for (rbl_text help = rbl_text_of(command->help); next_option(&help, &parsed);) {
            rbl_out_printf(out, "complete -c rblens -n '__fish_seen_subcommand_from %s' -l %.*s", command->name,
                           (int)parsed.name.len, parsed.name.bytes);
            bool few = put_choices(NULL, command, parsed.name);
            rbl_out_puts(out, few ? " -x -a '" : parsed.takes_value ? " -r -d '" : " -d '");
            if (few && put_choices(out, command, parsed.name)) rbl_out_puts(out, "' -d '");
            put_quotable(out, parsed.meaning);
            rbl_out_puts(out, "'\n");
        }
    }
}

static void put_roff(rbl_out *out, const char *request, rbl_text text) {
    rbl_out_printf(out, "%s\\&", request);
    for (size_t i = 0; i < text.len; i++) {
        const char *escape = text.bytes[i] == '-'    ? "\\-"
                             : text.bytes[i] == '\\' ? "\\e"
                             : text.bytes[i] == '\'' ? "\\(aq"
                                                     : NULL;
        if (escape) rbl_out_puts(out, escape);
        if (!escape) rbl_out_char(out, text.bytes[i]);
    }
    rbl_out_puts(out, "\\fR\n");
}

static void put_section(rbl_out *out, const rbl_command *command) {
    rbl_out_printf(out, ".SS %s\n", command->name);
    for (rbl_text help = rbl_text_of(command->help); help.len > 0;) {
        rbl_text line = rbl_text_line(&help);
        rbl_text words = rbl_text_trim(line);
        option parsed;
        if (read_option(line, &parsed)) {
            put_roff(out, ".TP\n\\fB", parsed.head);
            if (parsed.meaning.len) put_roff(out, "", parsed.meaning);
        } else if (rbl_text_starts(words, "Usage: ") || rbl_text_starts(line, "       rblens ")) {
            put_roff(out, "\\fB", rbl_text_after(words, words.bytes[0] == 'U' ? strlen("Usage: ") : 0));
            if (help.len > 0 && help.bytes[0] != '\n') rbl_out_puts(out, ".br\n");
        } else if (words.len > 0) {
            put_roff(out, rbl_text_starts(line, "    ") ? ".br\n" : "", words);
        } else if (!rbl_text_starts(help, "  -")) {
            rbl_out_puts(out, ".PP\n");
        }
    }
}

static void put_man(rbl_out *out) {
    rbl_out_puts(out,
                 ".TH RBLENS 1 \"\" \"rblens " RBL_VERSION "\"\n.ad l\n.nh\n.SH NAME\n"
                 "rblens \\- a sampling profiler for Ruby\n.SH SYNOPSIS\n.B rblens\n.I COMMAND\n[options]\n"
                 ".SH DESCRIPTION\nrblens records what every thread of a Ruby program does, from inside it or from "
                 "outside,\nand says why it is slow.\nThe commands that read a recording also read the files of "
                 "stackprof, Vernier, pprof and speedscope,\nand collapsed stacks.\n.SH COMMANDS\n");
    for (size_t i = 0; rbl_command_at(i); i++) put_section(out, rbl_command_at(i));
    rbl_out_puts(out,
                 ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nTurns colour off.\n.TP\n.B BROWSER\nThe program with which "
                 "view opens its page.\n.SH EXIT STATUS\n0 for success, 1 for a failure, 2 for wrong usage, and 3 "
                 "when diff trips \\-\\-fail\\-above.\nrecord exits as its command did.\n.SH EXAMPLES\n.nf\n"
                 "rblens record \\-o app.rbl \\-\\- ruby app.rb\nrblens report app.rbl\nrblens view app.rbl\n.fi\n");
}

static int run(const char *program, char **argv) {
    static const struct {
        const char *name;
        void (*put)(rbl_out *out);
    } KINDS[] = {{"bash", put_bash}, {"zsh", put_zsh}, {"fish", put_fish}, {"man", put_man}};
    (void)program;
    rbl_error error;
    rbl_out *out = NULL;
    rbl_status status = rbl_parse_options(&rbl_completions_command, argv, &(rbl_option_group){0}, 0, false, &error);
    for (size_t i = 0; status == RBL_OK && argv[0] && !argv[1] && i < RBL_COUNT(KINDS); i++) {
        if (strcmp(argv[0], KINDS[i].name) != 0) continue;
        status = rbl_out_open("-", &out, &error);
        if (status == RBL_OK) KINDS[i].put(out);
        return rbl_exit_status(status == RBL_OK ? rbl_out_close(out, &error) : status, &error);
    }
    if (status == RBL_OK)
        status = rbl_fail(&error, RBL_USAGE, "name one of bash, zsh, fish or man, as in: rblens completions bash");
    return rbl_exit_status(status, &error);
}

const rbl_command rbl_completions_command = {
    .name = "completions",
    .summary = "print completions for bash, zsh or fish, or the man page",
    .help = "Usage: rblens completions bash|zsh|fish|man\n"
            "\n"
            "Prints a shell's completions, or the man page. 'make install' puts them all in place. With the gem:\n"
            "\n"
            "    eval \"$(rblens completions bash)\"      in ~/.bashrc, or with zsh in ~/.zshrc\n"
            "    rblens completions fish | source       in fish's config.fish\n"
            "    rblens completions man | man -l -\n",
    .run = run,
};
