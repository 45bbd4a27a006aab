#include "cli/cli.h"

#include "base/escape.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void rbl_say(const char *format, ...) {
    char message[2 * RBL_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    rbl_buf line = {0};
    rbl_out *out = rbl_out_memory(&line);
    if (out) rbl_out_printable(out, rbl_text_of(message), NULL);
    rbl_text text = out && rbl_out_close(out, NULL) == RBL_OK ? rbl_buf_text(&line) : rbl_text_of("out of memory");
    (void)fprintf(stderr, "rblens: %.*s\n", (int)text.len, text.bytes);
    rbl_buf_free(&line);
}

void rbl_say_warnings(const rbl_profile *profile) {
    for (size_t i = 0; i < profile->warnings.len; i++) {
        rbl_say("warning: %s", rbl_string_at(&profile->tables, profile->warnings.items[i]).bytes);
    }
}

bool rbl_is_capable_terminal(int fd) {
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool rbl_wants_colour(void) {
    const char *refusal = getenv("NO_COLOR");
    return rbl_is_capable_terminal(STDOUT_FILENO) && !(refusal && *refusal);
}

int rbl_exit_status(rbl_status status, const rbl_error *error) {
    if (status == RBL_OK) return 0;
    rbl_say("%s", error->message);
    return status == RBL_USAGE ? RBL_EXIT_USAGE : RBL_EXIT_FAILURE;
}

rbl_status rbl_set_flag(void *field, const char *value, rbl_error *error) {
    (void)value, (void)error;
    *(bool *)field = true;
    return RBL_OK;
}

rbl_status rbl_set_string(void *field, const char *value, rbl_error *error) {
    (void)error;
    *(const char **)field = value;
    return RBL_OK;
}

rbl_status rbl_set_group_key(void *field, const char *value, rbl_error *error) {
    if (*value) return rbl_set_string(field, value, error);
    return rbl_fail(error, RBL_USAGE,
                    "--by is empty. Give gem, file, thread, require, or a label's key such as route.");
}

rbl_status rbl_set_limit(void *field, const char *value, rbl_error *error) {
    size_t *limit = field;
    *limit = rbl_text_count(rbl_text_of(value), SIZE_MAX);
    if (*limit > 0) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--limit '%s' is not a count. Give a whole number above 0, such as 30.", value);
}

/* `value` gets what is attached to the option in the same word, or NULL. */
static bool matches(const rbl_option *option, const char *word, const char **value) {
    if (word[1] != '-') {
        *value = word[2] ? word + 2 : NULL;
        return word[1] == option->letter;
    }
    size_t len = strcspn(word + 2, "=");
    *value = word[2 + len] ? word + 3 + len : NULL;
    return rbl_text_is((rbl_text){word + 2, len}, option->name);
}

/* Applies the option at `*next`, and moves past it and its value. */
static rbl_status apply(const rbl_command *command, char ***next, const rbl_option_group *groups, size_t group_count,
                        rbl_error *error) {
    const char *word = *(*next)++;
    for (const rbl_option_group *group = groups; group < groups + group_count; group++) {
        for (const rbl_option *option = group->options; option < group->options + group->count; option++) {
            const char *value = NULL;
            if (!matches(option, word, &value)) continue;
            if (value && !option->takes_value) {
                return rbl_fail(error, RBL_USAGE, "--%s takes no value. Write it alone.", option->name);
            }
            if (option->takes_value && !value && **next) value = *(*next)++;
            if (option->takes_value && !value) {
                return rbl_fail(error, RBL_USAGE, "%s needs a value. See 'rblens %s --help'.", word, command->name);
            }
            return option->set((char *)group->settings + option->offset, value, error);
        }
    }
    return rbl_fail(error, RBL_USAGE, "unknown option %s. See 'rblens %s --help'.", word, command->name);
}

rbl_status rbl_parse_options(const rbl_command *command, char **argv, const rbl_option_group *groups,
                             size_t group_count, bool stop_at_operand, rbl_error *error) {
    char **operands = argv;
    bool ended = false;
    while (*argv) {
        const char *word = *argv;
        if (ended || word[0] != '-' || word[1] == '\0') {
            *operands++ = *argv++;
            ended |= stop_at_operand;
        } else if (strcmp(word, "--") == 0) {
            argv++;
            ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            exit(fputs(command->help, stdout) < 0 ? RBL_EXIT_FAILURE : 0);
        } else {
            rbl_status status = apply(command, &argv, groups, group_count, error);
            if (status != RBL_OK) return status;
        }
    }
    *operands = NULL;
    return RBL_OK;
}
