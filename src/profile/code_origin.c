#include "profile/code_origin.h"

#include "base/text.h"

#include <ctype.h>

enum { SHORT_COMMIT = 12 };

/* The gem's name in "net-http-0.4.1" or "nokogiri-1.16.0-x86_64-linux"; empty if there is no version. */
static rbl_text before_version(rbl_text directory) {
    for (size_t at = 1; at + 1 < directory.len; at++) {
        if (directory.bytes[at] != '-' || !rbl_is_digit(directory.bytes[at + 1])) continue;
        size_t end = at + 1;
        while (end < directory.len && rbl_is_digit(directory.bytes[end])) end++;
        if (end < directory.len && directory.bytes[end] == '.') return (rbl_text){directory.bytes, at};
    }
    return rbl_text_of("");
}

static rbl_code_origin origin_of(rbl_code_origin_kind kind, rbl_text gem, size_t start) {
    return (rbl_code_origin){kind, gem, start, {"", 0}};
}

/* Bundler checks a git source out as NAME-COMMIT; empty for any other name. */
static rbl_text before_commit(rbl_text directory) {
    bool named = directory.len > SHORT_COMMIT + 1 && directory.bytes[directory.len - SHORT_COMMIT - 1] == '-';
    for (size_t i = 1; named && i <= SHORT_COMMIT; i++)
        named = isxdigit((unsigned char)directory.bytes[directory.len - i]);
    return (rbl_text){directory.bytes, named ? directory.len - SHORT_COMMIT - 1 : 0};
}

/* A repository of several gems has each in a directory of its name, above `lib`, `app` or `exe`. `rest` is what follows
 * `directory` in `path`. */
static rbl_code_origin git_gem(rbl_text path, rbl_text directory, rbl_text rest) {
    rbl_text name = before_commit(directory).len ? before_commit(directory) : directory;
    rbl_code_origin origin = origin_of(RBL_CODE_ORIGIN_GEM, name, (size_t)(directory.bytes - path.bytes));
    for (rbl_text above = directory; rest.len > 0;) {
        rbl_text part = rbl_text_split(&rest, '/');
        if (rest.len > 0 && (rbl_text_is(part, "lib") || rbl_text_is(part, "app") || rbl_text_is(part, "exe"))) {
            if (above.bytes != directory.bytes) origin.gem = directory = above;
            break;
        }
        above = part;
    }
    origin.checkout = (rbl_text){path.bytes, (size_t)(directory.bytes - path.bytes) + directory.len};
    return origin;
}

/* Debian unpacks some gems into vendor_ruby, beside RubyGems itself. */
static rbl_code_origin vendored(rbl_text name, size_t start) {
    if (rbl_text_ends(name, ".rb")) name.len -= strlen(".rb");
    bool standard = name.len == 0 || rbl_text_is(name, "rubygems") || rbl_is_digit(name.bytes[0]);
    return origin_of(standard ? RBL_CODE_ORIGIN_STDLIB : RBL_CODE_ORIGIN_GEM, standard ? rbl_text_of("") : name, start);
}

static rbl_code_origin origin_by_directories(rbl_text path) {
    rbl_code_origin origin = origin_of(RBL_CODE_ORIGIN_APP, rbl_text_of(""), 0);
    rbl_text grandparent = {"", 0};
    rbl_text parent = {"", 0};
    for (rbl_text rest = path; rest.len > 0;) {
        size_t start = (size_t)(rest.bytes - path.bytes);
        rbl_text part = rbl_text_split(&rest, '/');
        bool cached = rbl_text_is(grandparent, "vendor") && rbl_text_is(parent, "cache");
        bool from_git =
            cached ? !before_version(part).len : rbl_text_is(grandparent, "bundler") && rbl_text_is(parent, "gems");
        if (from_git && rest.len > 0) {
            origin = git_gem(path, part, rest);
        } else if ((cached || rbl_text_is(parent, "gems")) && rest.len > 0) {
            if (before_version(part).len) origin = origin_of(RBL_CODE_ORIGIN_GEM, before_version(part), start);
        } else if (origin.kind == RBL_CODE_ORIGIN_APP && rbl_text_is(parent, "lib") && rbl_text_is(part, "rblens")) {
            /* Our own hooks are in a server's stacks, also when they are loaded from a checkout. */
            origin = origin_of(RBL_CODE_ORIGIN_GEM, part, start);
        } else if (origin.kind != RBL_CODE_ORIGIN_GEM && rbl_text_is(parent, "vendor_ruby")) {
            origin = vendored(part, start);
        } else if (origin.kind == RBL_CODE_ORIGIN_APP && rbl_text_is(parent, "ruby") && rest.len > 0) {
            bool versioned = part.len > 2 && rbl_is_digit(part.bytes[0]) && part.bytes[1] == '.';
            bool installed = rbl_text_starts(grandparent, "lib") || rbl_text_ends(grandparent, "-gnu");
            if ((versioned && installed) || rbl_text_is(part, "site_ruby"))
                origin = origin_of(RBL_CODE_ORIGIN_STDLIB, rbl_text_of(""), (size_t)(rest.bytes - path.bytes));
        }
        grandparent = parent;
        parent = part;
    }
    return origin;
}

bool rbl_is_builtin_path(rbl_text path) {
    return rbl_text_starts(path, "<internal:") && !rbl_text_starts(path, "<internal:/");
}

/* Vernier shortens paths to "gem:NAME-VERSION:FILE" and "rubylib:VERSION:FILE". */
rbl_code_origin rbl_code_origin_of_path(rbl_text path) {
    if (rbl_text_starts(path, "<internal:") || rbl_text_starts(path, "rubylib:"))
        return origin_of(RBL_CODE_ORIGIN_STDLIB, rbl_text_of(""), 0);
    rbl_text gem =
        rbl_text_starts(path, "gem:") ? before_version(rbl_text_after(path, strlen("gem:"))) : rbl_text_of("");
    return gem.len ? origin_of(RBL_CODE_ORIGIN_GEM, gem, 0) : origin_by_directories(path);
}

rbl_code_origin rbl_code_origin_of(const rbl_tables *tables, rbl_function_id function) {
    static const rbl_code_origin_kind BY_KIND[RBL_KINDS] = {[RBL_KIND_CFUNC] = RBL_CODE_ORIGIN_C,
                                                            [RBL_KIND_NATIVE] = RBL_CODE_ORIGIN_C,
                                                            [RBL_KIND_GC] = RBL_CODE_ORIGIN_GC,
                                                            [RBL_KIND_SYSCALL] = RBL_CODE_ORIGIN_KERNEL};
    const rbl_function *about = rbl_function_at(tables, function);
    if (about->kind != RBL_KIND_RUBY || !about->file) return origin_of(BY_KIND[about->kind], rbl_text_of(""), 0);
    rbl_string_id gem = rbl_map_get(&tables->gem_of_file, about->file);
    rbl_code_origin origin = rbl_code_origin_of_path(rbl_string_at(tables, about->file));
    return gem ? origin_of(RBL_CODE_ORIGIN_GEM, rbl_string_at(tables, gem), origin.start) : origin;
}

const char *rbl_code_origin_name(rbl_code_origin_kind kind) {
    static const char *const NAMES[RBL_CODE_ORIGINS] = {"unknown", "app", "gem", "stdlib", "c", "gc", "kernel"};
    return NAMES[kind];
}
