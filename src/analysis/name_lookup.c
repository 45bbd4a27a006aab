#include "analysis/name_lookup.h"

#include "analysis/hot_methods.h"
#include "base/text.h"
#include "profile/generated_names.h"

#include <stdio.h>

enum { MAX_SUGGESTIONS = 8, MAX_SHOWN = 99, MAX_COMPARED = 128, MAX_EDITS = 3, LETTERS_PER_EDIT = 4 };

/* The first few distinct names that are offered, of those with the lowest `distance`. */
typedef struct {
    rbl_text names[MAX_SUGGESTIONS];
    size_t count, distance;
} suggestions;

static void suggest(suggestions *list, rbl_text name, size_t distance) {
    if (list->count == 0 || distance < list->distance) *list = (suggestions){.distance = distance};
    if (distance > list->distance || list->count == MAX_SUGGESTIONS) return;
    for (size_t i = 0; i < list->count; i++) {
        if (rbl_text_equal(list->names[i], name)) return;
    }
    list->names[list->count++] = name;
}

/* Appends the names to the message. A long name keeps its end, which is the distinctive part. */
static rbl_status end_with(rbl_error *error, const suggestions *list) {
    for (size_t i = 0; error && i < list->count; i++) {
        rbl_text name = list->names[i];
        bool cut = name.len > MAX_SHOWN;
        size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s %s%s", i ? "," : "", cut ? "..." : "",
                       name.bytes + (cut ? name.len - MAX_SHOWN : 0));
    }
    return RBL_BAD_INPUT;
}

static int lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Levenshtein's distance, ignoring case; SIZE_MAX if it is too great for a typo in `wanted`. */
static size_t edit_distance(rbl_text wanted, rbl_text name) {
    size_t most = (size_t)rbl_clamp((int64_t)(wanted.len + 1) / LETTERS_PER_EDIT + 1, 1, MAX_EDITS);
    if (wanted.len <= most) most = 0;
    if (name.len > MAX_COMPARED || name.len > wanted.len + most || wanted.len > name.len + most) return SIZE_MAX;
    size_t row[MAX_COMPARED + 1];
    for (size_t j = 0; j <= name.len; j++) row[j] = j;
    for (size_t i = 0; i < wanted.len; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= name.len; j++) {
            size_t replaced = diagonal + (lower(wanted.bytes[i]) != lower(name.bytes[j - 1]));
            size_t shifted = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[name.len] <= most ? row[name.len] : SIZE_MAX;
}

static rbl_text after_last(rbl_text text, const char *separators) {
    size_t start = text.len;
    while (start > 0 && !strchr(separators, text.bytes[start - 1])) start--;
    return rbl_text_after(text, start);
}

/* A name is near if a typo explains the difference: in the whole name, in a suffix, or else in the last component. */
static void suggest_if_near(suggestions *list, rbl_text wanted, rbl_text name, const char *separators) {
    size_t distance = edit_distance(wanted, name);
    for (size_t at = name.len; at > 0 && name.len - at <= MAX_COMPARED; at--) {
        if (!strchr(separators, name.bytes[at - 1])) continue;
        size_t of_end = edit_distance(wanted, rbl_text_after(name, at));
        if (of_end < distance) distance = of_end;
    }
    if (distance == SIZE_MAX) {
        distance = edit_distance(after_last(wanted, separators), after_last(name, separators));
        if (distance == SIZE_MAX) return;
        distance += MAX_EDITS + 1;
    }
    suggest(list, name, distance);
}

/* The functions that some sample has, the hottest first. */
static rbl_hot *rank_functions(const rbl_profile *profile, rbl_hot_list *list) {
    rbl_hot *hot = rbl_hot_new(profile, false);
    if (hot) rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
    if (hot) *list = rbl_hot_take(hot);
    return hot;
}

static rbl_status choose_method(const rbl_tables *tables, rbl_hot_list list, const char *wanted, rbl_method *method,
                                rbl_error *error) {
    suggestions partial = {0};
    suggestions near = {0};
    for (size_t i = 0; i < list.len; i++) {
        rbl_string_id string = rbl_function_at(tables, list.items[i].function)->name;
        rbl_text whole = rbl_string_at(tables, string);
        rbl_text name = rbl_text_is(whole, wanted) ? whole : rbl_enclosing_name(whole);
        if (!strstr(name.bytes, wanted)) continue;
        *method = (rbl_method){string, whole.len - name.len};
        if (rbl_text_is(name, wanted)) return RBL_OK;
        suggest(&partial, name, 0);
    }
    if (partial.count == 1) return RBL_OK;
    if (partial.count > 1) {
        rbl_fail(error, RBL_BAD_INPUT, "'%.100s' is part of several names. Give one in full, such as:", wanted);
        return end_with(error, &partial);
    }
    for (size_t i = 0; i < list.len; i++) {
        rbl_text name = rbl_enclosing_name(rbl_name_of(tables, list.items[i].function));
        suggest_if_near(&near, rbl_text_of(wanted), name, "#.:");
    }
    rbl_fail(error, RBL_BAD_INPUT, "no sample has a method named like '%.100s'. %s", wanted,
             near.count ? "Did you mean:" : "'rblens report' lists those that there are.");
    return end_with(error, &near);
}

rbl_status rbl_method_find(const rbl_profile *profile, const char *wanted, rbl_method *method, rbl_error *error) {
    rbl_hot_list list;
    rbl_hot *hot = rank_functions(profile, &list);
    if (!hot) return rbl_fail_memory(error);
    rbl_status status = choose_method(&profile->tables, list, wanted, method, error);
    rbl_hot_free(hot);
    return status;
}

rbl_text rbl_method_name(const rbl_tables *tables, rbl_method method) {
    return rbl_text_after(rbl_string_at(tables, method.string), method.start);
}

bool rbl_method_has(const rbl_tables *tables, rbl_method method, rbl_function_id function) {
    rbl_text wanted = rbl_method_name(tables, method);
    rbl_text name = rbl_name_of(tables, function);
    return rbl_text_equal(name, wanted) || rbl_text_equal(rbl_enclosing_name(name), wanted);
}

/* Without "./", and relative to `directory` if it is inside it. */
static rbl_text relative_to(rbl_text directory, rbl_text path) {
    bool under = directory.len > 0 && path.len > directory.len && path.bytes[directory.len] == '/' &&
                 memcmp(path.bytes, directory.bytes, directory.len) == 0;
    if (under) path = rbl_text_after(path, directory.len + 1);
    while (rbl_text_starts(path, "./")) path = rbl_text_after(path, strlen("./"));
    return path;
}

static bool ends_in_parts(rbl_text path, rbl_text end) {
    return path.len > end.len && path.bytes[path.len - end.len - 1] == '/' &&
           rbl_text_equal(rbl_text_after(path, path.len - end.len), end);
}

static rbl_status choose_file(const rbl_profile *profile, rbl_hot_list list, const char *wanted, rbl_string_id *file,
                              rbl_error *error) {
    const rbl_tables *tables = &profile->tables;
    rbl_text directory = rbl_profile_attribute(profile, "directory");
    rbl_text given = relative_to(directory, rbl_text_of(wanted));
    suggestions partial = {0};
    suggestions near = {0};
    for (size_t i = 0; i < list.len; i++) {
        rbl_string_id string = rbl_function_at(tables, list.items[i].function)->file;
        rbl_text path = rbl_string_at(tables, string);
        bool same = string && rbl_text_equal(relative_to(directory, path), given);
        if (!same && !ends_in_parts(path, given)) continue;
        *file = string;
        if (same) return RBL_OK;
        suggest(&partial, relative_to(directory, path), 0);
    }
    if (partial.count == 1) return RBL_OK;
    if (partial.count > 1) {
        rbl_fail(error, RBL_BAD_INPUT, "'%.100s' is the end of several paths. Give more of one, such as:", wanted);
        return end_with(error, &partial);
    }
    for (size_t i = 0; i < list.len; i++) {
        rbl_string_id string = rbl_function_at(tables, list.items[i].function)->file;
        if (string) suggest_if_near(&near, given, relative_to(directory, rbl_string_at(tables, string)), "/");
    }
    rbl_fail(error, RBL_BAD_INPUT, "no sample is in a file named '%.100s'. %s", wanted,
             near.count ? "Did you mean:" : "'rblens report --by file' lists those that there are.");
    return end_with(error, &near);
}

rbl_status rbl_file_find(const rbl_profile *profile, const char *wanted, rbl_string_id *file, rbl_error *error) {
    rbl_hot_list list;
    rbl_hot *hot = rank_functions(profile, &list);
    if (!hot) return rbl_fail_memory(error);
    rbl_status status = choose_file(profile, list, wanted, file, error);
    rbl_hot_free(hot);
    return status;
}
