#include "analysis/diff_matching.h"

#include "base/hash_map.h"
#include "base/text.h"
#include "profile/code_origin.h"
#include "profile/generated_names.h"

/* The most parts of a path that are compared. */
enum { MAX_PARTS = 8 };

#define SEVERAL UINT32_MAX

/* Files that match have one key. */
typedef struct {
    rbl_string_id path;
    uint32_t key;
    bool script; /* its code is at the root of a stack */
    bool paired, edited;
    rbl_fingerprint fingerprint; /* zeros if it is not known */
} source_file;

typedef struct {
    rbl_diff *diff;
    RBL_VEC(source_file) files[RBL_SIDES];
    rbl_map file_index[RBL_SIDES]; /* from a path */
    uint32_t last_key;
    rbl_map functions; /* from a name and a file's key */
} matcher;

static const rbl_tables *tables_of(const matcher *m, rbl_side side) {
    return &m->diff->sides[side].profile->tables;
}

static bool needs_file(const rbl_tables *tables, rbl_function_id id) {
    return rbl_function_at(tables, id)->file && rbl_name_needs_file(rbl_name_of(tables, id));
}

static bool list_files(matcher *m, rbl_side side) {
    const rbl_tables *tables = tables_of(m, side);
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        rbl_string_id path = rbl_function_at(tables, id)->file;
        if (!path || rbl_map_get(&m->file_index[side], path)) continue;
        if (!RBL_VEC_PUSH(&m->files[side], (source_file){.path = path})) return false;
        if (!rbl_map_put(&m->file_index[side], path, (uint32_t)m->files[side].len)) return false;
    }
    if (!m->files[side].items) return true;
    const rbl_profile *profile = m->diff->sides[side].profile;
    for (size_t i = 0; i < profile->fingerprints.len; i++) {
        uint32_t index = rbl_map_get(&m->file_index[side], profile->fingerprints.items[i].file);
        if (index) m->files[side].items[index - 1].fingerprint = profile->fingerprints.items[i];
    }
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        rbl_function_id function = rbl_stack_function(tables, id);
        if (rbl_stack_at(tables, id)->parent || !rbl_text_is(rbl_name_of(tables, function), "<main>")) continue;
        uint32_t index = rbl_map_get(&m->file_index[side], rbl_function_at(tables, function)->file);
        if (index) m->files[side].items[index - 1].script = true;
    }
    return true;
}

/* Writes the file's gem and the last `parts` components of its path. With 0 it writes nothing, so scripts match. */
static void put_ending(rbl_buf *out, rbl_text path, size_t parts) {
    size_t start = path.len;
    for (size_t seen = 0; start > 0 && seen < parts; start--) seen += start > 1 && path.bytes[start - 2] == '/';
    if (parts) rbl_buf_put_text(out, rbl_code_origin_of_path(path).gem);
    rbl_buf_put_text(out, rbl_text_after(path, start));
}

/* Without fingerprints, as in an imported file, all of a gem that moved counts as edited. */
static void pair(matcher *m, source_file *before, source_file *after) {
    const rbl_fingerprint *a = &before->fingerprint;
    const rbl_fingerprint *b = &after->fingerprint;
    before->key = after->key = ++m->last_key;
    before->paired = after->paired = true;
    if (a->file && b->file) {
        before->edited = a->size != b->size || (a->digest && b->digest && a->digest != b->digest);
    } else {
        rbl_text path = rbl_string_at(tables_of(m, RBL_BEFORE), before->path);
        before->edited = !rbl_text_equal(path, rbl_string_at(tables_of(m, RBL_AFTER), after->path)) &&
                         rbl_code_origin_of_path(path).kind == RBL_CODE_ORIGIN_GEM;
    }
    after->edited = before->edited;
}

/* Pairs the files whose path suffix of `parts` components is unique on each side. */
static bool pair_by_ending(matcher *m, size_t parts) {
    rbl_strings endings = {0};
    rbl_buf ending = {0};
    RBL_VEC(struct { uint32_t files[RBL_SIDES]; }) owners = {0};
    bool done = true;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        for (uint32_t i = 0; done && i < m->files[side].len; i++) {
            const source_file *file = &m->files[side].items[i];
            if (file->key || (parts == 0 && !file->script)) continue;
            ending.len = 0;
            put_ending(&ending, rbl_string_at(tables_of(m, side), file->path), parts);
            size_t id = rbl_strings_intern(&endings, rbl_buf_text(&ending));
            done = !ending.failed && id && RBL_VEC_EXTEND(&owners, id + 1);
            if (done) owners.items[id].files[side] = owners.items[id].files[side] ? SEVERAL : i + 1;
        }
    }
    for (size_t id = 1; done && id < owners.len; id++) {
        uint32_t before = owners.items[id].files[RBL_BEFORE];
        uint32_t after = owners.items[id].files[RBL_AFTER];
        if (!before || !after || before == SEVERAL || after == SEVERAL) continue;
        pair(m, &m->files[RBL_BEFORE].items[before - 1], &m->files[RBL_AFTER].items[after - 1]);
    }
    RBL_VEC_FREE(&owners);
    rbl_buf_free(&ending);
    rbl_strings_free(&endings);
    return done;
}

/* A file that only one side has samples in may have been edited, if another file of its gem or of the app was. */
static bool settle_unpaired(matcher *m, rbl_side side) {
    rbl_strings gems = {0};
    rbl_map edited = {0};
    bool done = true;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; done && i < m->files[side].len; i++) {
            source_file *file = &m->files[side].items[i];
            rbl_code_origin origin = rbl_code_origin_of_path(rbl_string_at(tables_of(m, side), file->path));
            uint64_t owner = rbl_pair(origin.kind, rbl_strings_intern(&gems, origin.gem));
            if (pass == 0 && file->edited) done = rbl_map_put(&edited, owner, 1);
            if (pass == 0 || file->paired) continue;
            file->key = ++m->last_key;
            file->edited = rbl_map_get(&edited, owner);
        }
    }
    done &= !gems.failed;
    rbl_strings_free(&gems);
    rbl_map_free(&edited);
    return done;
}

/* Pairs by the whole path, then by ever shorter suffixes. Last, two scripts match whatever they are called. */
static bool pair_files(matcher *m) {
    bool done = list_files(m, RBL_BEFORE) && list_files(m, RBL_AFTER) && pair_by_ending(m, SIZE_MAX);
    for (size_t parts = MAX_PARTS + 1; done && parts > 0; parts--) done = pair_by_ending(m, parts - 1);
    return done && settle_unpaired(m, RBL_BEFORE) && settle_unpaired(m, RBL_AFTER);
}

/* The function of `merged` with `name` and the location of `id`. The first location seen is kept. */
static rbl_function_id merge_function(matcher *m, rbl_side side, rbl_function_id id, rbl_text name) {
    const rbl_tables *from = tables_of(m, side);
    rbl_tables *to = &m->diff->merged.tables;
    rbl_function function = *rbl_function_at(from, id);
    uint32_t file = needs_file(from, id) ? rbl_map_get(&m->file_index[side], function.file) : 0;
    function.name = rbl_intern_string(to, name);
    uint64_t key = rbl_pair(function.name, file ? m->files[side].items[file - 1].key : 0);
    rbl_function_id merged = rbl_map_get(&m->functions, key);
    if (merged) return merged;
    function.file = rbl_intern_string(to, rbl_string_at(from, function.file));
    merged = rbl_intern_function(to, function);
    if (merged && !rbl_map_put(&m->functions, key, merged)) to->failed = true;
    return merged;
}

static bool merge_side(matcher *m, rbl_side index, rbl_ids *frames) {
    rbl_diff *diff = m->diff;
    rbl_diff_side *side = &diff->sides[index];
    const rbl_tables *from = tables_of(m, index);
    rbl_tables *to = &m->diff->merged.tables;
    rbl_ids functions = {0};
    bool done = RBL_VEC_EXTEND(&functions, (size_t)from->functions.last + 1) &&
                RBL_VEC_EXTEND(&side->methods, functions.len) && RBL_VEC_EXTEND(&side->files, functions.len) &&
                RBL_VEC_EXTEND(frames, (size_t)from->frames.last + 1) &&
                RBL_VEC_EXTEND(&side->stacks, (size_t)from->stacks.last + 1);
    for (rbl_function_id id = 1; done && id < functions.len; id++)
        functions.items[id] = merge_function(m, index, id, rbl_name_of(from, id));
    for (rbl_function_id id = 1; done && id < functions.len; id++) {
        rbl_function_id method = merge_function(m, index, id, rbl_enclosing_name(rbl_name_of(from, id)));
        side->methods.items[id] = method;
        done = RBL_VEC_EXTEND(&diff->method_of, (size_t)to->functions.last + 1) &&
               RBL_VEC_EXTEND(&diff->edited, diff->method_of.len);
        if (!done) break;
        diff->method_of.items[functions.items[id]] = diff->method_of.items[method] = method;
        uint32_t file = rbl_map_get(&m->file_index[index], rbl_function_at(from, id)->file);
        if (!file) continue;
        side->files.items[id] = m->files[index].items[file - 1].key;
        diff->edited.items[method] |= m->files[index].items[file - 1].edited;
    }
    for (rbl_frame_id id = 1; done && id < frames->len; id++) {
        rbl_frame frame = {.function = functions.items[rbl_frame_at(from, id)->function]};
        frames->items[id] = rbl_intern_frame(to, frame);
    }
    for (rbl_stack_id id = 1; done && id < side->stacks.len; id++) {
        const rbl_stack *stack = rbl_stack_at(from, id);
        side->stacks.items[id] = rbl_intern_stack(to, side->stacks.items[stack->parent], frames->items[stack->frame]);
    }
    RBL_VEC_FREE(&functions);
    return done && !to->failed;
}

bool rbl_diff_match(rbl_diff *diff, rbl_ids frames[RBL_SIDES]) {
    matcher m = {.diff = diff};
    bool done = pair_files(&m) && merge_side(&m, RBL_AFTER, &frames[RBL_AFTER]) &&
                merge_side(&m, RBL_BEFORE, &frames[RBL_BEFORE]);
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        RBL_VEC_FREE(&m.files[side]);
        rbl_map_free(&m.file_index[side]);
    }
    rbl_map_free(&m.functions);
    return done;
}
