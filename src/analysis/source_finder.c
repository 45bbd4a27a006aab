#include "analysis/source_finder.h"

#include "base/file_io.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>

rbl_status rbl_source_map_add(void *map, const char *rule, rbl_error *error) {
    const char *sign = strchr(rule, '=');
    if (!sign || sign == rule) {
        return rbl_fail(error, RBL_USAGE,
                        "--source-map '%.200s' is not FROM=TO. Give the directory that was profiled and the one "
                        "here, such as /app=.",
                        rule);
    }
    return RBL_VEC_PUSH((rbl_source_map *)map, rule) ? RBL_OK : rbl_fail_memory(error);
}

/* FROM must be whole directories, so that /app is not the start of /apple. */
static bool apply(rbl_text rule, rbl_text path, char out[PATH_MAX]) {
    rbl_text from = rbl_text_split(&rule, '=');
    while (rbl_text_ends(from, "/")) from.len--;
    if (path.len < from.len || memcmp(path.bytes, from.bytes, from.len) != 0) return false;
    path = rbl_text_after(path, from.len);
    if (path.len > 0 && path.bytes[0] != '/') return false;
    return snprintf(out, PATH_MAX, "%s%.*s", rule.len ? rule.bytes : ".", (int)path.len, path.bytes) < PATH_MAX;
}

bool rbl_source_has_fingerprint(const rbl_profile *profile, rbl_string_id file) {
    for (size_t i = 0; i < profile->fingerprints.len; i++) {
        if (profile->fingerprints.items[i].file == file) return true;
    }
    return false;
}

static bool differs(const rbl_source *source, const rbl_profile *profile, rbl_string_id file) {
    int64_t digest = 0;
    for (size_t i = 0; i < profile->fingerprints.len; i++) {
        const rbl_fingerprint *fingerprint = &profile->fingerprints.items[i];
        if (fingerprint->file != file) continue;
        if (fingerprint->digest && !digest) digest = rbl_digest(rbl_buf_text(&source->bytes));
        if (fingerprint->digest ? fingerprint->digest != digest : fingerprint->size != (int64_t)source->bytes.len)
            return true;
    }
    return false;
}

static bool try_path(rbl_source *source) {
    source->failure = rbl_file_load(source->path, RBL_MAX_SOURCE_SIZE, &source->bytes);
    return source->failure == 0;
}

static bool find(rbl_source *source, const rbl_source_map *map, const char *whole, rbl_text named) {
    bool mapped = false;
    for (size_t i = 0; map && i < map->len; i++) {
        rbl_text rule = rbl_text_of(map->items[i]);
        if (!apply(rule, rbl_text_of(whole), source->path) && !apply(rule, named, source->path)) continue;
        if (try_path(source)) return true;
        mapped = true;
    }
    if (mapped) return false;
    (void)snprintf(source->path, PATH_MAX, "%s", whole);
    if (try_path(source)) return true;
    (void)snprintf(source->path, PATH_MAX, "%s", named.bytes);
    return try_path(source);
}

bool rbl_source_load(rbl_source *source, const rbl_profile *profile, const rbl_source_map *map, rbl_string_id file) {
    rbl_text named = rbl_string_at(&profile->tables, file);
    rbl_text directory = rbl_text_starts(named, "/") ? rbl_text_of("") : rbl_profile_attribute(profile, "directory");
    char whole[PATH_MAX];
    int len = snprintf(whole, sizeof whole, "%s%s%s", directory.bytes, directory.len ? "/" : "", named.bytes);
    source->failure = ENAMETOOLONG;
    source->path[0] = '\0';
    bool found = len < PATH_MAX && find(source, map, whole, named);
    source->text = found ? rbl_text_without_bom(rbl_buf_text(&source->bytes)) : rbl_text_of("");
    source->differs = found && differs(source, profile, file);
    return found;
}
