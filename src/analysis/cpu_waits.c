#include "analysis/cpu_waits.h"

#include "base/text.h"

/* The stacks that cannot block must have at least 1/EVIDENCE_PARTS of the time, to be representative. */
enum { EVIDENCE_PARTS = 10 };

static const char *const COMPUTING_CLASSES[] = {
    "Array", "Comparable", "Enumerable", "Float",  "Hash",          "Integer", "MatchData", "Math",
    "Range", "Regexp",     "Set",        "String", "StringScanner", "Struct",  "Symbol",
};

bool rbl_stack_cannot_block(const rbl_ruby_methods *methods, rbl_stack_id stack) {
    const rbl_ruby_stack *about = &methods->stacks.items[stack];
    if (about->in_gc || !about->callee) return about->in_gc || about->owner;
    rbl_text name = rbl_name_of(methods->tables, about->callee);
    rbl_text owner = rbl_text_split(&name, '#');
    owner = rbl_text_split(&owner, '.');
    return rbl_text_index(owner, COMPUTING_CLASSES, RBL_COUNT(COMPUTING_CLASSES)) < RBL_COUNT(COMPUTING_CLASSES);
}

int64_t rbl_cpu_wait_of(const rbl_profile *profile, const rbl_ruby_methods *methods, const rbl_scope *scope) {
    if (profile->mode != RBL_MODE_WALL) return 0;
    struct {
        int64_t length, cpu;
    } all = {0}, computing = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_cursor(profile, scope)) {
        if (!rbl_state_holds_gvl((rbl_state)sample->state) ||
            !rbl_scope_has(profile, scope, sample->thread, sample->request))
            continue;
        int64_t cpu = rbl_clamp(sample->values[RBL_VALUE_CPU], 0, sample->length);
        all.length += sample->length;
        all.cpu += cpu;
        if (!rbl_stack_cannot_block(methods, sample->stack)) continue;
        computing.length += sample->length;
        computing.cpu += cpu;
    }
    if (computing.cpu == 0 || computing.length < all.length / EVIDENCE_PARTS) return 0;
    double wait = (double)all.cpu * (double)(computing.length - computing.cpu) / (double)computing.cpu;
    return wait < (double)(all.length - all.cpu) ? (int64_t)wait : all.length - all.cpu;
}
