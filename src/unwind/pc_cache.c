#include "unwind/pc_cache.h"

#include "base/text.h"
#include "elf/demangle.h"

#include <stdio.h>

enum { MAX_SITES = 1 << 16, MAX_CODE = 1024, MAX_BUILD_ID = 64, CALL_SIZE = 5 };

static const char *const PLUMBING[] = {"vm_",           "rb_vm_",     "invoke_",
                                       "jit_exec",      "rb_yield",   "rb_funcall",
                                       "rb_call",       "call_cfunc", "ractor_safe_call_cfunc",
                                       "rb_ec_",        "rb_ensure",  "rb_protect",
                                       "rb_rescue",     "rb_vrescue", "rb_iterate",
                                       "rb_block_call", NULL};
static const char *const GC[] = {"gc_", "garbage_collect", "rb_gc_mark", NULL};

static bool starts_with_any(const char *name, const char *const *prefixes) {
    while (name && *prefixes && (*name != **prefixes || !rbl_text_starts(rbl_text_of(name), *prefixes))) prefixes++;
    return name && *prefixes;
}

/* The function that the instruction at `code` calls or jumps to, if it is such an instruction; else 0. */
static uint64_t callee_of(const uint8_t *code, uint64_t address) {
    enum { CALL = 0xE8, JUMP = 0xE9, BRANCH_MASK = 0x7C000000, BRANCH = 0x14000000, BRANCH_REACH = 1 << 25 };
    int32_t word = 0;
    memcpy(&word, code + (RBL_HOST_ARCH == RBL_X86_64), sizeof word);
    if (RBL_HOST_ARCH == RBL_X86_64)
        return *code == CALL || *code == JUMP ? address + CALL_SIZE + (uint64_t)(int64_t)word : 0;
    int64_t words = (word & (BRANCH_REACH - 1)) - (word & BRANCH_REACH);
    return address % 4 == 0 && (word & BRANCH_MASK) == BRANCH ? address + (uint64_t)(words * 4) : 0;
}

/* A stripped Ruby does not name rb_vm_exec. It does name rb_iseq_eval, which calls it and a few helpers that run no
 * Ruby code, so of their frames the outermost is it. */
static void find_executors(rbl_pc_cache *sites, const rbl_mapped_region *region) {
    sites->executors_known = true;
    if (rbl_library_function_named(region->library, "rb_vm_exec").size ||
        rbl_library_function_named(region->library, "vm_exec").size)
        return;
    rbl_symbol caller = rbl_library_function_named(region->library, "rb_iseq_eval");
    uint8_t code[MAX_CODE + CALL_SIZE] = {0};
    if (caller.size > MAX_CODE ||
        !rbl_vm_read(sites->regions.process_view.memory, region->bias + caller.start, code, caller.size)) {
        return;
    }
    for (size_t at = 0; at < caller.size; at++) {
        uint64_t callee = callee_of(code + at, region->bias + caller.start + at);
        if (callee) (void)RBL_VEC_PUSH(&sites->executors, callee);
    }
}

static void classify(rbl_pc_cache *sites, rbl_pc_entry *site) {
    if (!sites->executors_known) find_executors(sites, site->region);
    rbl_text name = {site->symbol, site->symbol ? strcspn(site->symbol, ".") : 0};
    site->executes = site->symbol && (rbl_text_is(name, "rb_vm_exec") || rbl_text_is(name, "vm_exec"));
    for (size_t i = 0; !site->symbol && i < sites->executors.len; i++)
        site->executes |= sites->executors.items[i] == site->function;
    site->plumbing = site->executes || starts_with_any(site->symbol, PLUMBING);
    site->collects = starts_with_any(site->symbol, GC);
}

static uint32_t learn(rbl_pc_cache *sites, rbl_addr address) {
    rbl_mapped_region *region = rbl_mappings_find(&sites->regions, address);
    if (!region) return 0;
    rbl_pc_entry site = {.address = address, .function = address, .region = region};
    if (region->library) {
        rbl_symbol function = rbl_library_function(region->library, address - region->bias);
        site.rule = rbl_library_cfi_rule(region->library, address - region->bias);
        site.symbol = function.name;
        if (function.name || site.rule.known) site.function = region->bias + function.start;
        if (region->code == RBL_CODE_RUBY) classify(sites, &site);
    }
    bool kept = RBL_VEC_PUSH(&sites->all, site) && rbl_map_put(&sites->by_address, address, (uint32_t)sites->all.len);
    return kept ? (uint32_t)sites->all.len : 0;
}

uint32_t rbl_pc_cache_find(rbl_pc_cache *sites, rbl_addr address) {
    uint32_t found = address ? rbl_map_get(&sites->by_address, address) : 0;
    if (!found && address) found = learn(sites, address);
    rbl_mapped_region *region = found ? sites->all.items[found - 1].region : NULL;
    if (region && region->code == RBL_CODE_OTHER && (sites->wary || (sites->copied && sites->copied < region->listed)))
        return 0;
    if (region && region->checked != sites->round && !rbl_mapped_region_is_there(&sites->regions, region)) {
        sites->restless = true;
        region = NULL;
    }
    if (region) region->checked = sites->round;
    sites->outdated |= !region;
    return region ? found : 0;
}

void rbl_pc_cache_begin(rbl_pc_cache *sites) {
    bool lost = false;
    uint64_t unloadings = sites->regions.unloadings;
    bool refreshed = (sites->outdated || !sites->regions.all.len) && rbl_mappings_refresh(&sites->regions, &lost);
    if (refreshed) sites->outdated = false;
    if (lost || sites->all.len > MAX_SITES) rbl_pc_cache_forget(sites);
    sites->restless |= sites->regions.unloadings != unloadings;
    sites->round++;
}

static rbl_mapping_id intern_mapping(rbl_tables *tables, const rbl_mapped_region *region) {
    rbl_text id = region->library ? rbl_library_build_id(region->library) : rbl_text_of("");
    char hex[2 * MAX_BUILD_ID + 1] = "";
    for (size_t i = 0; i < id.len && i < MAX_BUILD_ID; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", (uint8_t)id.bytes[i]);
    return rbl_intern_mapping(tables, (rbl_mapping){rbl_intern_string(tables, rbl_text_of(region->path)),
                                                    rbl_intern_string(tables, rbl_text_of(hex)), region->start,
                                                    region->end, region->offset});
}

static void put_unnamed(const rbl_pc_entry *site, rbl_buf *out) {
    const rbl_mapped_region *region = site->region;
    const char *slash = strrchr(region->path, '/');
    rbl_text name = rbl_text_of(slash ? slash + 1 : region->path);
    char offset[32];
    (void)snprintf(offset, sizeof offset, "+0x%llx", (unsigned long long)(site->function - region->bias));
    if (rbl_text_ends(name, " (deleted)")) name.len -= strlen(" (deleted)");
    rbl_buf_put(out, name.bytes, name.len);
    rbl_buf_puts(out, offset);
}

static rbl_function_id intern_function(rbl_tables *tables, const rbl_pc_entry *site, const rbl_place *place) {
    rbl_function function = {.line = place->file ? place->first_line : 0, .kind = RBL_KIND_NATIVE};
    rbl_buf text = {0};
    if (place->name && *place->name) rbl_demangle(place->name, &text);
    if (site->region->code == RBL_CODE_JIT) rbl_buf_puts(&text, RBL_NAME_COMPILED);
    if (text.len == 0) put_unnamed(site, &text);
    tables->failed |= text.failed;
    function.name = rbl_intern_string(tables, rbl_buf_text(&text));
    text.len = 0;
    if (place->file && place->directory && *place->file != '/' && *place->directory == '/') {
        rbl_buf_puts(&text, place->directory);
        rbl_buf_puts(&text, "/");
    }
    if (place->file) rbl_buf_puts(&text, place->file);
    tables->failed |= text.failed;
    function.file = rbl_intern_string(tables, rbl_buf_text(&text));
    rbl_buf_free(&text);
    return rbl_intern_function(tables, function);
}

/* A frame has its function's address, not its own, so that samples on one line share it. */
static void name(rbl_pc_cache *sites, rbl_pc_entry *site) {
    rbl_mapped_region *region = site->region;
    if (region->code != RBL_CODE_JIT && (!region->mapping || region->era != sites->era))
        region->mapping = intern_mapping(sites->tables, region);
    region->era = sites->era;
    rbl_place places[RBL_MAX_INLINED];
    places[0] = (rbl_place){0};
    size_t count = region->library ? rbl_library_places(region->library, site->address - region->bias, places) : 0;
    if (site->symbol) places[0].name = site->symbol;
    site->first_frame = (uint32_t)sites->frames.len;
    for (size_t i = 0; i < count || i == 0; i++) {
        rbl_frame frame = {
            .function = intern_function(sites->tables, site, &places[i]), .line = places[i].line, .inlined = i > 0};
        if (region->code != RBL_CODE_JIT) {
            frame.mapping = region->mapping;
            frame.address = site->function;
        }
        rbl_frame_id id = rbl_intern_frame(sites->tables, frame);
        bool kept = id && RBL_VEC_PUSH(&sites->frames, id);
        site->frame_count += kept;
        sites->tables->failed |= !kept;
    }
}

rbl_stack_id rbl_pc_cache_push(rbl_pc_cache *sites, rbl_pc_entry *site, rbl_stack_id stack) {
    if (site->stack && site->parent == stack) return site->stack;
    if (!site->frame_count) name(sites, site);
    site->parent = stack;
    for (uint32_t i = 0; i < site->frame_count; i++) {
        stack = rbl_intern_stack(sites->tables, stack, sites->frames.items[site->first_frame + i]);
    }
    return site->stack = stack;
}

void rbl_pc_cache_forget(rbl_pc_cache *sites) {
    rbl_map_free(&sites->by_address);
    sites->all.len = sites->frames.len = 0;
    sites->era++;
}

void rbl_pc_cache_free(rbl_pc_cache *sites) {
    rbl_mappings_free(&sites->regions);
    rbl_map_free(&sites->by_address);
    RBL_VEC_FREE(&sites->all);
    RBL_VEC_FREE(&sites->frames);
    RBL_VEC_FREE(&sites->executors);
}
