#include "remote/ruby_process_list.h"

#include "base/text.h"

#include <limits.h>
#include <unistd.h>

static rbl_text base_name(const char *path, size_t len) {
    const char *slash = memrchr(path, '/', len);
    return slash ? (rbl_text){slash + 1, len - (size_t)(slash + 1 - path)} : (rbl_text){path, len};
}

/* ruby, ruby3.1, ruby-3.4 (deleted), miniruby; but not ruby-lsp or rubymine. */
static bool is_ruby_name(rbl_text name) {
    size_t at = rbl_text_starts(name, "ruby")       ? strlen("ruby")
                : rbl_text_starts(name, "miniruby") ? strlen("miniruby")
                                                    : 0;
    if (!at) return false;
    if (at < name.len && name.bytes[at] == '-') at++;
    return at == name.len || name.bytes[at] == ' ' || (name.bytes[at] >= '0' && name.bytes[at] <= '9');
}

static bool has_ruby_title(int directory) {
    static const char *const PROGRAMS[] = {"puma",  "sidekiq", "unicorn", "pitchfork", "bundle",
                                           "rails", "rake",    "resque",  "Passenger", "irb"};
    rbl_buf title = {0};
    rbl_proc_title(directory, &title);
    rbl_text program = base_name(rbl_buf_text(&title).bytes, strcspn(rbl_buf_text(&title).bytes, " :"));
    bool found = is_ruby_name(program);
    for (size_t i = 0; i < RBL_COUNT(PROGRAMS); i++) found |= rbl_text_is(program, PROGRAMS[i]);
    rbl_buf_free(&title);
    return found;
}

bool rbl_seems_ruby(int directory) {
    char path[PATH_MAX];
    ssize_t len = readlinkat(directory, "exe", path, sizeof path);
    if (len <= 0) return rbl_proc_is_alive(directory) && has_ruby_title(directory);
    if (is_ruby_name(base_name(path, (size_t)len))) return true;
    rbl_loaded_files loaded = {0};
    bool found = false;
    (void)rbl_proc_loaded(directory, &loaded);
    for (size_t i = 0; i < loaded.len; i++) found |= strstr(loaded.items[i].path, "/libruby") != NULL;
    rbl_loaded_files_free(&loaded);
    return found;
}

void rbl_keep_rubies(rbl_ids *pids, const regex_t *pattern) {
    rbl_buf title = {0};
    size_t kept = 0;
    for (size_t i = 0; i < pids->len; i++) {
        int directory = (pid_t)pids->items[i] == getpid() ? -1 : rbl_proc_open((pid_t)pids->items[i]);
        if (directory < 0) continue;
        if (pattern) rbl_proc_title(directory, &title);
        bool wanted = !pattern || regexec(pattern, rbl_buf_text(&title).bytes, 0, NULL, 0) == 0;
        if (wanted && rbl_seems_ruby(directory)) pids->items[kept++] = pids->items[i];
        close(directory);
    }
    pids->len = kept;
    rbl_buf_free(&title);
}
