#include "profile/code_origin.h"

#include "base/text.h"

enum { SHORT_COMMIT = 12 };

/* Of "net-http-0.4.1" or "nokogiri-1.16.0-x86_64-linux"; empty if there is no version. */
static rbl_text before_version(rbl_text directory) {
    for (size_t at = 1; at + 1 < directory.len; at++) {
        if (directory.bytes[at] != '-' || !rbl_is_digit(directory.bytes[at + 1])) continue;
        size_t end = at + 1;
        while (end < directory.len && rbl_is_digit(directory.bytes[end])) end++;
        if (end < directory.len && directory.bytes[end] == '.') return (rbl_text){directory.bytes, at};
    }
    return rbl_text_of("");
}

/* Bundler checks a git source out as NAME-COMMIT. */
static rbl_text before_commit(rbl_text directory) {
    bool named = directory.len > SHORT_COMMIT + 1 && directory.bytes[directory.len - SHORT_COMMIT - 1] == '-';
    return (rbl_text){directory.bytes, named ? directory.len - SHORT_COMMIT - 1 : directory.len};
}

/* Debian unpacks some gems into vendor_ruby, beside RubyGems itself. */
static rbl_code_origin vendored(rbl_text name) {
    if (rbl_text_ends(name, ".rb")) name.len -= strlen(".rb");
    if (name.len == 0 || rbl_text_is(name, "rubygems") || rbl_is_digit(name.bytes[0])) {
        return (rbl_code_origin){RBL_CODE_ORIGIN_STDLIB, {"", 0}};
    }
    return (rbl_code_origin){RBL_CODE_ORIGIN_GEM, name};
}

rbl_code_origin rbl_code_origin_of_path(rbl_text path) {
    rbl_code_origin code_origin = {RBL_CODE_ORIGIN_APP, {"", 0}};
    /* Vernier shortens paths to "gem:NAME-VERSION:FILE" and "rubylib:VERSION:FILE". */
    if (rbl_text_starts(path, "<internal:") || rbl_text_starts(path, "rubylib:"))
        code_origin.kind = RBL_CODE_ORIGIN_STDLIB;
    if (rbl_text_starts(path, "gem:")) code_origin.gem = before_version(rbl_text_after(path, strlen("gem:")));
    if (code_origin.gem.len) code_origin.kind = RBL_CODE_ORIGIN_GEM;
    if (code_origin.kind != RBL_CODE_ORIGIN_APP) return code_origin;

    rbl_text grandparent = {"", 0};
    rbl_text parent = {"", 0};
    while (path.len > 0) {
        rbl_text part = rbl_text_split(&path, '/');
        if (rbl_text_is(parent, "gems") && path.len > 0) {
            rbl_text gem = rbl_text_is(grandparent, "bundler") ? before_commit(part) : before_version(part);
            if (gem.len) code_origin = (rbl_code_origin){RBL_CODE_ORIGIN_GEM, gem};
        } else if (code_origin.kind != RBL_CODE_ORIGIN_GEM && rbl_text_is(parent, "vendor_ruby")) {
            code_origin = vendored(part);
        } else if (code_origin.kind == RBL_CODE_ORIGIN_APP && rbl_text_is(parent, "ruby") && path.len > 0) {
            bool versioned = part.len > 2 && rbl_is_digit(part.bytes[0]) && part.bytes[1] == '.';
            bool installed = rbl_text_starts(grandparent, "lib") || rbl_text_ends(grandparent, "-gnu");
            if ((versioned && installed) || rbl_text_is(part, "site_ruby")) code_origin.kind = RBL_CODE_ORIGIN_STDLIB;
        }
        grandparent = parent;
        parent = part;
    }
    return code_origin;
}

rbl_code_origin rbl_code_origin_of(const rbl_tables *tables, rbl_function_id function) {
    static const rbl_code_origin_kind BY_KIND[RBL_KINDS] = {[RBL_KIND_CFUNC] = RBL_CODE_ORIGIN_C,
                                                            [RBL_KIND_NATIVE] = RBL_CODE_ORIGIN_C,
                                                            [RBL_KIND_GC] = RBL_CODE_ORIGIN_GC,
                                                            [RBL_KIND_SYSCALL] = RBL_CODE_ORIGIN_KERNEL};
    const rbl_function *about = rbl_function_at(tables, function);
    if (about->kind == RBL_KIND_RUBY && about->file) return rbl_code_origin_of_path(rbl_string_at(tables, about->file));
    return (rbl_code_origin){BY_KIND[about->kind], {"", 0}};
}

const char *rbl_code_origin_name(rbl_code_origin_kind kind) {
    static const char *const NAMES[RBL_CODE_ORIGINS] = {"unknown", "app", "gem", "stdlib", "c", "gc", "kernel"};
    return NAMES[kind];
}
