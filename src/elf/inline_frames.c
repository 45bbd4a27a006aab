#include "elf/inline_frames.h"

#ifdef RBL_LIBDW
#include "base/binary_search.h"

#include <dwarf.h>
#include <string.h>

enum { MAX_NESTING = 128, MAX_STEPS = 1 << 22 };

typedef struct {
    const rbl_libdw *lib;
    uint64_t address;
    Dwarf_Die unit, functions[RBL_MAX_INLINED];
    size_t count, steps;
    bool deeper; /* there are more inlined calls than RBL_MAX_INLINED */
} descent;

/* Code that the linker dropped has address 0 in the DWARF. */
static void add_ranges(descent *state, Dwarf_Die *die, rbl_code_ranges *out) {
    Dwarf_Addr base = 0;
    rbl_code_range range = {.die = *die};
    for (ptrdiff_t at = 0;
         state->steps++ < MAX_STEPS && (at = state->lib->dwarf_ranges(die, at, &base, &range.start, &range.end)) > 0;) {
        if (range.start && range.start < range.end && !RBL_VEC_PUSH(out, range)) return;
    }
}

static int by_start(const void *a, const void *b) {
    return rbl_compare(((const rbl_code_range *)a)->start, ((const rbl_code_range *)b)->start);
}

static void sort(rbl_code_ranges *ranges) {
    if (ranges->len) qsort(ranges->items, ranges->len, sizeof *ranges->items, by_start);
}

static const rbl_code_range *range_at(const rbl_code_ranges *ranges, uint64_t address) {
    size_t before = rbl_count_before(ranges->items, ranges->len, sizeof *ranges->items, address);
    return before && address < ranges->items[before - 1].end ? &ranges->items[before - 1] : NULL;
}

/* clang writes no index of addresses unless asked, so we make our own. */
static void index_units(descent *state, rbl_inline_frames *source) {
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL; state->steps++ < MAX_STEPS &&
                                state->lib->dwarf_get_units(source->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
        if (die.addr) add_ranges(state, &die, &source->units);
    }
    sort(&source->units);
    source->indexed = true;
}

static void index_functions(descent *state, Dwarf_Die *parent, int nesting, rbl_code_ranges *out) {
    Dwarf_Die child;
    if (nesting == MAX_NESTING || state->lib->dwarf_child(parent, &child) != 0) return;
    do {
        int tag = state->lib->dwarf_tag(&child);
        if (tag == DW_TAG_subprogram) add_ranges(state, &child, out);
        if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_structure_type ||
            tag == DW_TAG_class_type) {
            index_functions(state, &child, nesting + 1, out);
        }
    } while (state->steps++ < MAX_STEPS && state->lib->dwarf_siblingof(&child, &child) == 0);
}

static const rbl_code_range *find_function(descent *state, rbl_inline_frames *source) {
    if (!source->indexed) index_units(state, source);
    const rbl_code_range *unit = range_at(&source->units, state->address);
    if (!unit) return NULL;
    state->unit = unit->die;
    size_t index = rbl_map_get(&source->by_unit, (uintptr_t)state->unit.addr);
    if (!index) {
        index = source->functions.len + 1;
        if (!RBL_VEC_EXTEND(&source->functions, index) ||
            !rbl_map_put(&source->by_unit, (uintptr_t)state->unit.addr, (uint32_t)index))
            return NULL;
        index_functions(state, &state->unit, 0, &source->functions.items[index - 1]);
        sort(&source->functions.items[index - 1]);
    }
    return range_at(&source->functions.items[index - 1], state->address);
}

/* Goes to the block or the inlined call within `die` that holds the address. */
static bool enter(descent *state, Dwarf_Die *die) {
    const rbl_libdw *lib = state->lib;
    for (int more = lib->dwarf_child(die, die); more == 0 && state->steps++ < MAX_STEPS;
         more = lib->dwarf_siblingof(die, die)) {
        int tag = lib->dwarf_tag(die);
        if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
            lib->dwarf_haspc(die, state->address) <= 0)
            continue;
        state->deeper = tag == DW_TAG_inlined_subroutine && state->count == RBL_MAX_INLINED;
        if (tag == DW_TAG_inlined_subroutine && !state->deeper) state->functions[state->count++] = *die;
        return !state->deeper;
    }
    return false;
}

void rbl_inline_frames_free(rbl_inline_frames *source) {
    for (size_t i = 0; i < source->functions.len; i++) RBL_VEC_FREE(&source->functions.items[i]);
    RBL_VEC_FREE(&source->functions);
    RBL_VEC_FREE(&source->units);
    rbl_map_free(&source->by_unit);
}

static const char *text_of(const rbl_libdw *lib, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return lib->dwarf_formstring(lib->dwarf_attr_integrate(die, name, &attribute));
}

static int32_t line_of(const rbl_libdw *lib, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word line = 0;
    return lib->dwarf_formudata(lib->dwarf_attr_integrate(die, name, &attribute), &line) == 0 && line <= INT32_MAX
               ? (int32_t)line
               : 0;
}

/* libdw's own dwarf_decl_file aborts on some corrupt files, and older ones refuse DWARF 5's file 0. */
static const char *file_of(const rbl_libdw *lib, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word index = 0;
    Dwarf_Die unit;
    Dwarf_Files *files = NULL;
    size_t count = 0;
    bool found = lib->dwarf_formudata(lib->dwarf_attr_integrate(die, name, &attribute), &index) == 0 &&
                 lib->dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) &&
                 lib->dwarf_getsrcfiles(&unit, &files, &count) == 0 && index < count;
    return found ? lib->dwarf_filesrc(files, index, NULL, NULL) : NULL;
}

/* A line from another file, as an #include within a function gives, is left out. */
static int32_t current_line(descent *state, size_t index, const char *own_file) {
    const rbl_libdw *lib = state->lib;
    const char *file = NULL;
    int line = 0;
    if (index + 1 < state->count) {
        file = file_of(lib, &state->functions[index + 1], DW_AT_call_file);
        line = line_of(lib, &state->functions[index + 1], DW_AT_call_line);
    } else if (!state->deeper) {
        Dwarf_Line *row = lib->dwarf_getsrc_die(&state->unit, state->address);
        if (row && lib->dwarf_lineno(row, &line) == 0) file = lib->dwarf_linesrc(row, NULL, NULL);
    }
    return file && own_file && strcmp(file, own_file) == 0 ? line : 0;
}

size_t rbl_inline_frames_at(rbl_inline_frames *source, uint64_t address, rbl_source_location out[RBL_MAX_INLINED]) {
    const rbl_libdw *lib = source->lib;
    descent state = {.lib = lib, .address = address};
    const rbl_code_range *found = source->dwarf ? find_function(&state, source) : NULL;
    if (!found) return 0;
    Dwarf_Die die = state.functions[state.count++] = found->die;
    while (enter(&state, &die)) continue;
    for (size_t i = 0; i < state.count; i++) {
        Dwarf_Die *function = &state.functions[i];
        const char *mangled = text_of(lib, function, DW_AT_linkage_name);
        out[i] =
            (rbl_source_location){.name = mangled && (strncmp(mangled, "_Z", 2) == 0 || strncmp(mangled, "_R", 2) == 0)
                                              ? mangled
                                              : text_of(lib, function, DW_AT_name),
                                  .directory = text_of(lib, &state.unit, DW_AT_comp_dir),
                                  .file = file_of(lib, function, DW_AT_decl_file),
                                  .first_line = line_of(lib, function, DW_AT_decl_line)};
        out[i].line = current_line(&state, i, out[i].file);
    }
    return state.count;
}
#endif
