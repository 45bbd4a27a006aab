/* Collapsed stacks, as FlameGraph's scripts read them: `root;...;leaf WEIGHT`. */
#include "base/cancellation.h"
#include "export/calltree.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/units.h"

static const char *replace_separator(char letter) {
    return letter == ';' ? "\\x3B" : NULL;
}

/* `path` has room for the deepest node, and holds the names from the root to the current one. */
static void put_lines(const rbl_calltree *tree, const rbl_names *names, uint32_t *path, rbl_out *out) {
    rbl_rounder rounder = rbl_rounder_for(tree->profile->mode);
    for (uint32_t at = rbl_calltree_next(tree, 0); at && !rbl_cancelled(); at = rbl_calltree_next(tree, at)) {
        const rbl_node *node = &tree->nodes.items[at];
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `path` is empty only when the tree is
        path[node->depth] = node->key;
        int64_t weight = rbl_rounder_next(&rounder, node->self);
        if (weight == 0) continue;
        for (uint32_t depth = 1; depth <= node->depth; depth++) {
            rbl_names_put(names, path[depth], out);
            rbl_out_char(out, depth < node->depth ? ';' : ' ');
        }
        rbl_out_int(out, weight);
        rbl_out_char(out, '\n');
    }
}

bool rbl_export_collapsed(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    (void)options;
    const rbl_tables *tables = &profile->tables;
    rbl_names names;
    rbl_calltree tree = {0};
    rbl_ids aliases = {0};
    rbl_ids path = {0};
    rbl_buf title = {0};
    rbl_string_id script = rbl_main_script(tables);
    bool done = false;
    if (!rbl_names_init(&names) || !RBL_VEC_EXTEND(&aliases, (size_t)tables->frames.last + 1)) goto exit;

    /* Functions with the same displayed name share their nodes, so no line appears twice. */
    for (rbl_frame_id id = 1; id <= tables->frames.last; id++) {
        rbl_text name = rbl_function_title(profile, rbl_frame_at(tables, id)->function, script, &title);
        aliases.items[id] = rbl_names_add(&names, name, replace_separator);
    }
    done = !title.failed && rbl_calltree_build(&tree, profile, aliases.items) && RBL_VEC_EXTEND(&path, tree.nodes.len);
    if (done) put_lines(&tree, &names, path.items, out);
exit:
    rbl_buf_free(&title);
    RBL_VEC_FREE(&path);
    RBL_VEC_FREE(&aliases);
    rbl_calltree_free(&tree);
    return rbl_names_free(&names) && done;
}
