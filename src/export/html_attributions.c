#include "export/html_attributions.h"

#include "base/text.h"

/* Only what a table uses is set, so that most samples share a record. */
typedef struct {
    uint32_t load, gem, later, call; /* as in rbl_load_stack */
    uint32_t stack_load;             /* the load by the stack alone, without its labels */
    rbl_function_id step;
    rbl_frame_id app_line;
    uint32_t phase, setup_phase; /* as in rbl_suite_stack */
    rbl_function_id setup;
    uint32_t wait_kind;
    rbl_string_id wait_method;
    rbl_frame_id boot_wait, suite_wait;
} attribution;

static attribution attribute_wait(const rbl_analysis *analysis, rbl_stack_id stack) {
    const rbl_require_tree *tree = &analysis->boot.tree;
    return (attribution){.call = tree->stacks.items[stack].call != 0,
                         .stack_load = tree->stacks.items[stack].load,
                         .wait_kind = rbl_wait_site_kind_of(&analysis->boot.waits, stack),
                         .wait_method = rbl_wait_site_method(&analysis->boot.waits, stack),
                         .boot_wait = rbl_boot_wait_line(tree, stack),
                         .suite_wait = rbl_suite_wait_line(&analysis->suite, tree, stack)};
}

static attribution attribute_sample(rbl_analysis *analysis, const rbl_sample *sample) {
    rbl_require_tree *tree = &analysis->boot.tree;
    rbl_stack_id stack = rbl_whole_stack(sample);
    rbl_load_stack at = rbl_load_of_sample(tree, sample);
    rbl_suite_stack test = analysis->suite.stacks.items[stack];
    bool waits = sample->state == RBL_STATE_IDLE && tree->profile->mode == RBL_MODE_WALL && (at.load || test.phase);
    attribution found = waits ? attribute_wait(analysis, stack) : (attribution){0};
    found.phase = test.phase;
    found.setup_phase = test.setup_phase;
    found.setup = test.setup_phase == RBL_PHASE_EXAMPLES ? 0 : test.setup;
    if (!at.load) return found;
    found.load = at.load;
    found.gem = at.gem;
    found.later = at.later;
    found.call = at.call != 0;
    found.step = at.step;
    if (at.step && tree->gem_of.items[at.step] == tree->app) found.app_line = tree->app_frames->stacks.items[stack].app;
    return found;
}

static attribution attribute_span(const rbl_analysis *analysis, const rbl_event *span) {
    rbl_text name = rbl_string_at(&analysis->profile->tables, span->name);
    if (rbl_text_starts(name, "http: ")) return attribute_wait(analysis, span->stack);
    if (!rbl_text_starts(name, "factory: ")) return (attribution){0};
    return (attribution){.app_line = analysis->breakdown.app_frames.stacks.items[span->stack].app};
}

static bool add(rbl_html_attributions *all, rbl_html_ids *ids, attribution found) {
    uint32_t id = rbl_pool_intern(&all->records, &found, sizeof found);
    return id && RBL_VEC_PUSH(&ids->attributions, id - 1);
}

static const attribution *record_at(const rbl_html_attributions *all, uint32_t id) {
    return rbl_pool_get(&all->records, id, sizeof(attribution));
}

static void mark_used(rbl_html_attributions *all, rbl_html_ids *ids) {
    const rbl_require_tree *tree = &all->analysis->boot.tree;
    uint32_t *loads = all->loads.items;
    for (uint32_t id = 1; id <= all->records.last; id++) {
        const attribution *it = record_at(all, id);
        const rbl_frame_id frames[] = {it->app_line, it->boot_wait, it->suite_wait};
        for (size_t i = 0; i < RBL_COUNT(frames); i++) {
            if (frames[i]) ids->functions.items[rbl_frame_at(&tree->profile->tables, frames[i])->function] = 1;
        }
        ids->functions.items[it->setup] = loads[it->load] = loads[it->stack_load] = 1;
    }
    for (size_t i = tree->loads.len; i-- > 1;) loads[tree->loads.items[i].parent] |= loads[i];
    rbl_html_number_marked(&all->loads);
}

bool rbl_html_attribute(rbl_html_attributions *all, rbl_html_ids *ids) {
    rbl_analysis *analysis = all->analysis;
    const rbl_profile *profile = analysis->profile;
    if (!rbl_analysis_need(analysis, RBL_NEED_BOOT)) return false;
    if (analysis->boot.tree.loads.items[0].total == 0 && !analysis->suite.found) return true;
    bool done = true;
    for (size_t i = 0; done && i < profile->samples.len; i++)
        done = add(all, ids, attribute_sample(analysis, &profile->samples.items[i]));
    for (size_t i = 0; done && i < profile->events.len; i++)
        done = add(all, ids, attribute_span(analysis, &profile->events.items[i]));
    done = done && !analysis->boot.tree.failed && RBL_VEC_EXTEND(&all->loads, analysis->boot.tree.loads.len);
    if (done) mark_used(all, ids);
    return done;
}

static void put_loads(const rbl_html_attributions *all, rbl_json *to) {
    const rbl_boot *boot = &all->analysis->boot;
    rbl_json_begin(rbl_json_top_key(to, "loads"), '[');
    for (size_t i = 1; i < all->loads.len; i++) {
        const rbl_load *load = &boot->tree.loads.items[i];
        if (!all->loads.items[i]) continue;
        rbl_json_begin_row(to);
        rbl_json_int(rbl_json_key(to, "parent"), all->loads.items[load->parent]);
        rbl_json_word(rbl_json_key(to, "kind"), rbl_load_kind_name(load->kind));
        rbl_json_text(rbl_json_key(to, "name"), rbl_boot_name(boot, load->name));
        rbl_json_text(rbl_json_key(to, "gem"), rbl_boot_name(boot, load->gem));
        rbl_json_bool(rbl_json_key(to, "mayBeProgram"), load->may_be_program);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_names(const rbl_boot *boot, rbl_json *to) {
    rbl_json_begin(rbl_json_top_key(to, "initializers"), '[');
    for (size_t i = 0; i < boot->initializers.len; i++)
        rbl_json_text(rbl_json_separate(to), rbl_boot_name(boot, boot->initializers.items[i].name));
    rbl_json_end(to, ']');
    rbl_json_begin(rbl_json_top_key(to, "unusedGems"), '[');
    for (size_t i = 0; i < boot->gems.len; i++) {
        if (boot->gems.items[i].unused)
            rbl_json_text(rbl_json_separate(to), rbl_boot_name(boot, boot->gems.items[i].name));
    }
    rbl_json_end(to, ']');
}

static int64_t initializer_of(const rbl_boot *boot, rbl_function_id step) {
    for (size_t i = 0; step && i < boot->initializers.len; i++) {
        if (rbl_boot_is_step(boot, &boot->initializers.items[i], step)) return (int64_t)i;
    }
    return -1;
}

static void put_line(rbl_html_page *page, const char *key, rbl_frame_id frame) {
    if (frame) rbl_html_put_place(page, key, *rbl_frame_at(&page->to.profile->tables, frame));
}

static void put_record(const rbl_html_attributions *all, rbl_html_page *page, const attribution *it) {
    const rbl_boot *boot = &all->analysis->boot;
    rbl_json *to = &page->to;
    rbl_json_begin_row(to);
    rbl_json_int(rbl_json_key(to, "load"), all->loads.items[it->load]);
    rbl_json_int(rbl_json_key(to, "stackLoad"), all->loads.items[it->stack_load]);
    rbl_json_text(rbl_json_key(to, "gem"), rbl_boot_name(boot, it->gem));
    rbl_json_bool(rbl_json_key(to, "later"), it->later);
    rbl_json_bool(rbl_json_key(to, "call"), it->call);
    rbl_json_int(rbl_json_key(to, "initializer"), initializer_of(boot, it->step));
    rbl_json_word(rbl_json_key(to, "phase"), rbl_phase_name((rbl_phase)it->phase));
    rbl_json_word(rbl_json_key(to, "setupPhase"), rbl_phase_name((rbl_phase)it->setup_phase));
    rbl_json_int(rbl_json_key(to, "setup"), rbl_html_function(&page->ids, it->setup));
    rbl_json_word(rbl_json_key(to, "waitKind"), rbl_wait_site_kind_name((rbl_wait_site_kind)it->wait_kind));
    rbl_json_string(rbl_json_key(to, "waitMethod"), it->wait_method);
    put_line(page, "appLine", it->app_line);
    put_line(page, "bootWait", it->boot_wait);
    put_line(page, "suiteWait", it->suite_wait);
    rbl_json_end(to, '}');
}

void rbl_html_put_attributions(const rbl_html_attributions *all, rbl_html_page *page) {
    rbl_json *to = &page->to;
    rbl_json_bool(rbl_json_top_key(to, "hasBoot"), all->analysis->boot.tree.loads.items[0].total > 0);
    rbl_json_bool(rbl_json_top_key(to, "hasSuite"), all->analysis->suite.found);
    put_loads(all, to);
    put_names(&all->analysis->boot, to);
    rbl_json_begin(rbl_json_top_key(to, "attributions"), '[');
    for (uint32_t id = 1; id <= all->records.last; id++) put_record(all, page, record_at(all, id));
    rbl_json_end(to, ']');
}

void rbl_html_attributions_free(rbl_html_attributions *all) {
    rbl_pool_free(&all->records);
    RBL_VEC_FREE(&all->loads);
}
