#include "unwind/pc_cache.h"

#include "base/text.h"
#include "elf/demangle.h"
#include "unwind/arm64_code.h"
#include "unwind/x86_epilogue.h"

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
    enum { CALL = 0xE8, JUMP = 0xE9 };
    int32_t word = 0;
    memcpy(&word, code + (RBL_HOST_ARCH == RBL_X86_64), sizeof word);
    if (RBL_HOST_ARCH == RBL_X86_64)
        return *code == CALL || *code == JUMP ? address + CALL_SIZE + (uint64_t)(int64_t)word : 0;
    return rbl_arm64_branch_target((uint32_t)word, address);
}

/* A stripped Ruby has no symbol for rb_vm_exec. It exports rb_iseq_eval, which calls rb_vm_exec and a few helpers that
 * run no Ruby code. So among the frames of those callees, the outermost is rb_vm_exec. */
static void find_executors(rbl_pc_cache *cache, const rbl_mapped_region *region) {
    cache->executors_known = true;
    if (rbl_library_function_named(region->library, "rb_vm_exec").size ||
        rbl_library_function_named(region->library, "vm_exec").size)
        return;
    rbl_symbol caller = rbl_library_function_named(region->library, "rb_iseq_eval");
    uint8_t code[MAX_CODE + CALL_SIZE] = {0};
    if (caller.size > MAX_CODE ||
        !rbl_vm_read(cache->mappings.process_view.memory, region->bias + caller.start, code, caller.size)) {
        return;
    }
    for (size_t at = 0; at < caller.size; at++) {
        uint64_t callee = callee_of(code + at, region->bias + caller.start + at);
        if (callee) (void)RBL_VEC_PUSH(&cache->executors, callee);
    }
}

static void classify(rbl_pc_cache *cache, rbl_pc_entry *entry) {
    if (!cache->executors_known) find_executors(cache, entry->region);
    rbl_text name = {entry->symbol, entry->symbol ? strcspn(entry->symbol, ".") : 0};
    entry->executes = entry->symbol && (rbl_text_is(name, "rb_vm_exec") || rbl_text_is(name, "vm_exec"));
    for (size_t i = 0; !entry->symbol && i < cache->executors.len; i++)
        entry->executes |= cache->executors.items[i] == entry->function;
    entry->plumbing = entry->executes || starts_with_any(entry->symbol, PLUMBING);
    entry->collects = starts_with_any(entry->symbol, GC);
}

static uint32_t add_entry(rbl_pc_cache *cache, rbl_addr address) {
    rbl_mapped_region *region = rbl_mappings_find(&cache->mappings, address);
    if (!region) return 0;
    rbl_pc_entry entry = {.address = address, .function = address, .region = region};
    if (region->library) {
        rbl_symbol function = rbl_library_function(region->library, address - region->bias);
        entry.rule = rbl_library_cfi_rule(region->library, address - region->bias);
        entry.symbol = function.name;
        if (function.name || entry.rule.known) entry.function = region->bias + function.start;
        if (region->code == RBL_CODE_RUBY) classify(cache, &entry);
    }
    bool kept = RBL_VEC_PUSH(&cache->all, entry) && rbl_map_put(&cache->by_address, address, (uint32_t)cache->all.len);
    return kept ? (uint32_t)cache->all.len : 0;
}

uint32_t rbl_pc_cache_find(rbl_pc_cache *cache, rbl_addr address) {
    uint32_t found = address ? rbl_map_get(&cache->by_address, address) : 0;
    if (!found && address) found = add_entry(cache, address);
    rbl_mapped_region *region = found ? cache->all.items[found - 1].region : NULL;
    if (region && region->code == RBL_CODE_OTHER &&
        (cache->distrust_unloadable || (cache->copied && cache->copied < region->listed)))
        return 0;
    if (region && region->checked != cache->round && !rbl_mapped_region_is_there(&cache->mappings, region)) {
        cache->has_unloaded = true;
        region = NULL;
    }
    if (region) region->checked = cache->round;
    cache->outdated |= !region;
    return region ? found : 0;
}

/* Only the C library's own functions are looked for, since others may be called from another library. */
rbl_addr rbl_pc_cache_only_return_address(const rbl_pc_cache *cache, rbl_pc_entry *entry) {
    const rbl_mapped_region *region = entry->region;
    if (!entry->callers_known && region->code == RBL_CODE_SYSTEM &&
        !rbl_library_function(region->library, entry->address - region->bias).exported) {
        entry->only_return_address =
            rbl_arm64_only_return_address(cache->mappings.process_view.memory, region, entry->function);
    }
    entry->callers_known = true;
    return entry->only_return_address;
}

void rbl_pc_cache_complete_rule(const rbl_pc_cache *cache, rbl_pc_entry *entry, bool called) {
    const rbl_mapped_region *region = entry->region;
    if (entry->rule.known || entry->code_followed || region->code != RBL_CODE_SYSTEM) return;
    rbl_x86_code code = {cache->mappings.process_view.memory, region->start, region->end};
    entry->rule = rbl_x86_rule_from_code(code, entry->address + called, called);
    entry->code_followed = true;
}

void rbl_pc_cache_begin(rbl_pc_cache *cache) {
    bool lost = false;
    uint64_t unloadings = cache->mappings.unloadings;
    bool refreshed = (cache->outdated || !cache->mappings.all.len) && rbl_mappings_refresh(&cache->mappings, &lost);
    if (refreshed) cache->outdated = false;
    if (lost || cache->all.len > MAX_SITES) rbl_pc_cache_forget(cache);
    cache->has_unloaded |= cache->mappings.unloadings != unloadings;
    cache->round++;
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

static void put_unnamed(const rbl_pc_entry *entry, rbl_buf *out) {
    const rbl_mapped_region *region = entry->region;
    const char *slash = strrchr(region->path, '/');
    rbl_text name = rbl_text_of(slash ? slash + 1 : region->path);
    char offset[32];
    (void)snprintf(offset, sizeof offset, "+0x%llx", (unsigned long long)(entry->function - region->bias));
    if (rbl_text_ends(name, " (deleted)")) name.len -= strlen(" (deleted)");
    rbl_buf_put(out, name.bytes, name.len);
    rbl_buf_puts(out, offset);
}

static rbl_function_id intern_function(rbl_tables *tables, const rbl_pc_entry *entry,
                                       const rbl_source_location *place) {
    rbl_function function = {.line = place->file ? place->first_line : 0, .kind = RBL_KIND_NATIVE};
    rbl_buf text = {0};
    if (place->name && *place->name) rbl_demangle(place->name, &text);
    if (entry->region->code == RBL_CODE_JIT) rbl_buf_puts(&text, RBL_NAME_COMPILED);
    if (text.len == 0) put_unnamed(entry, &text);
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

/* A frame gets its function's address, not the pc, so that samples on one line share a frame. */
static void name(rbl_pc_cache *cache, rbl_pc_entry *entry) {
    rbl_mapped_region *region = entry->region;
    if (region->code != RBL_CODE_JIT && (!region->mapping || region->era != cache->era))
        region->mapping = intern_mapping(cache->tables, region);
    region->era = cache->era;
    rbl_source_location places[RBL_MAX_INLINED];
    places[0] = (rbl_source_location){0};
    size_t count = region->library ? rbl_library_locations(region->library, entry->address - region->bias, places) : 0;
    if (entry->symbol) places[0].name = entry->symbol;
    entry->first_frame = (uint32_t)cache->frames.len;
    for (size_t i = 0; i < count || i == 0; i++) {
        rbl_frame frame = {
            .function = intern_function(cache->tables, entry, &places[i]), .line = places[i].line, .inlined = i > 0};
        if (region->code != RBL_CODE_JIT) {
            frame.mapping = region->mapping;
            frame.address = entry->function;
        }
        rbl_frame_id id = rbl_intern_frame(cache->tables, frame);
        bool kept = id && RBL_VEC_PUSH(&cache->frames, id);
        entry->frame_count += kept;
        cache->tables->failed |= !kept;
    }
}

rbl_stack_id rbl_pc_cache_push(rbl_pc_cache *cache, rbl_pc_entry *entry, rbl_stack_id stack) {
    if (entry->stack && entry->parent == stack) return entry->stack;
    if (!entry->frame_count) name(cache, entry);
    entry->parent = stack;
    for (uint32_t i = 0; i < entry->frame_count; i++) {
        stack = rbl_intern_stack(cache->tables, stack, cache->frames.items[entry->first_frame + i]);
    }
    return entry->stack = stack;
}

void rbl_pc_cache_forget(rbl_pc_cache *cache) {
    rbl_map_free(&cache->by_address);
    cache->all.len = cache->frames.len = 0;
    cache->era++;
}

void rbl_pc_cache_free(rbl_pc_cache *cache) {
    rbl_mappings_free(&cache->mappings);
    rbl_map_free(&cache->by_address);
    RBL_VEC_FREE(&cache->all);
    RBL_VEC_FREE(&cache->frames);
    RBL_VEC_FREE(&cache->executors);
}
