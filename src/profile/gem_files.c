#include "profile/gem_files.h"

#include "base/text.h"
#include "profile/code_origin.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

/* A binstub reaches its gem within this many frames: those of `load` or `require`, and the file's top level. */
enum { MAX_LOADER_FRAMES = 8 };

static rbl_string_id file_at(const rbl_tables *tables, rbl_stack_id stack) {
    return rbl_function_at(tables, rbl_stack_function(tables, stack))->file;
}

/* Copies `name` first, since it may point into the string table, which can move. */
static bool put_gem(rbl_tables *tables, rbl_string_id file, rbl_text name) {
    char copy[NAME_MAX + 1];
    (void)snprintf(copy, sizeof copy, "%.*s", (int)name.len, name.bytes);
    rbl_string_id id = rbl_intern_string(tables, rbl_text_of(copy));
    return !tables->failed && (!id || rbl_map_put(&tables->gem_of_file, file, id));
}

/* The name of the directory's gemspec, if it has just one. */
static bool find_gemspec(rbl_text directory, char name[NAME_MAX + 1]) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%.*s", (int)directory.len, directory.bytes);
    DIR *list = opendir(path);
    size_t count = 0;
    for (const struct dirent *entry = NULL; list && (entry = readdir(list));) {
        rbl_text file = rbl_text_of(entry->d_name);
        if (!rbl_text_ends(file, ".gemspec")) continue;
        (void)snprintf(name, NAME_MAX + 1, "%.*s", (int)(file.len - strlen(".gemspec")), file.bytes);
        count++;
    }
    if (list) closedir(list);
    return count == 1;
}

static bool name_git_gems(rbl_tables *tables) {
    rbl_map seen = {0};
    bool done = true;
    for (rbl_function_id id = 1; done && id <= tables->functions.last; id++) {
        rbl_string_id file = rbl_function_at(tables, id)->file;
        if (!file || rbl_map_get(&seen, file)) continue;
        char name[NAME_MAX + 1];
        rbl_text directory = rbl_code_origin_of_path(rbl_string_at(tables, file)).checkout;
        done = rbl_map_put(&seen, file, 1) &&
               (!directory.len || !find_gemspec(directory, name) || put_gem(tables, file, rbl_text_of(name)));
    }
    rbl_map_free(&seen);
    return done;
}

/* "rspec" for "/usr/local/bundle/bin/rspec"; empty for a file that is in no `bin`, or is a library's. */
static rbl_text command_of(rbl_text path) {
    rbl_text directory = rbl_text_of("");
    rbl_text name = path;
    while (memchr(name.bytes, '/', name.len)) directory = rbl_text_split(&name, '/');
    bool in_bin = rbl_text_is(directory, "bin") && rbl_code_origin_of_path(path).kind == RBL_CODE_ORIGIN_APP;
    return in_bin ? name : rbl_text_of("");
}

/* Debian adds a version to a command's name: bundle3.1. */
static bool has_part(rbl_text path, rbl_text command) {
    while (command.len && (rbl_is_digit(command.bytes[command.len - 1]) || rbl_text_ends(command, "."))) command.len--;
    while (command.len && path.len) {
        rbl_text part = rbl_text_split(&path, '/');
        if (rbl_text_ends(part, ".rb")) part.len -= strlen(".rb");
        if (rbl_text_equal(part, command)) return true;
    }
    return false;
}

/* A binstub defines no method, and loads a library's file that has its name: bin/rspec to exe/rspec, and
 * bin/rails to rails/commands.rb. */
static bool find_binstubs(rbl_tables *tables) {
    enum { NO_COMMAND = 1, COMMAND };
    rbl_map kinds = {0};
    bool done = true;
    bool any = false;
    for (rbl_function_id id = 1; done && id <= tables->functions.last; id++) {
        rbl_string_id file = rbl_function_at(tables, id)->file;
        if (!file || rbl_map_get(&kinds, file) == NO_COMMAND) continue;
        bool command = rbl_text_starts(rbl_name_of(tables, id), "<") && command_of(rbl_string_at(tables, file)).len;
        any |= command;
        done = rbl_map_put(&kinds, file, command ? COMMAND : NO_COMMAND);
    }
    for (rbl_stack_id id = 1; done && any && id <= tables->stacks.last; id++) {
        rbl_stack_id caller = rbl_stack_at(tables, id)->parent;
        for (int i = 0; caller && rbl_map_get(&kinds, file_at(tables, caller)) != COMMAND; i++)
            caller = i < MAX_LOADER_FRAMES ? rbl_stack_at(tables, caller)->parent : 0;
        if (!caller || rbl_map_get(&tables->gem_of_file, file_at(tables, caller))) continue;
        rbl_text command = command_of(rbl_string_at(tables, file_at(tables, caller)));
        rbl_code_origin origin = rbl_code_origin_of(tables, rbl_stack_function(tables, id));
        if (origin.kind != RBL_CODE_ORIGIN_GEM && origin.kind != RBL_CODE_ORIGIN_STDLIB) continue;
        if (has_part(rbl_text_after(rbl_string_at(tables, file_at(tables, id)), origin.start), command))
            done = put_gem(tables, file_at(tables, caller), origin.gem.len ? origin.gem : command);
    }
    rbl_map_free(&kinds);
    return done;
}

bool rbl_find_gem_files(rbl_tables *tables) {
    return name_git_gems(tables) && find_binstubs(tables);
}
