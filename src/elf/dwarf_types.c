#include "elf/dwarf_types.h"

#ifdef RBL_LIBDW
#include "base/text.h"

#include <dwarf.h>
#include <stdlib.h>

/* Ruby has some thousands of tags and enumerators, and no struct of a megabyte. */
enum { SLOTS = 1 << 15, MAX_PROBES = 64, MAX_STEPS = 1 << 24, MAX_ALIASES = 32, MAX_UNNAMED = 16, MAX_BYTES = 1 << 20 };

typedef struct {
    const char *name;
    int tag;
    Dwarf_Die die;
} definition;

struct rbl_dwarf_types {
    const rbl_libdw *lib;
    uint32_t steps; /* taken between DIEs so far; this bounds every loop over them */
    definition slots[SLOTS];
};

static bool first_child(rbl_dwarf_types *types, Dwarf_Die *parent, Dwarf_Die *child) {
    return ++types->steps < MAX_STEPS && types->lib->dwarf_child(parent, child) == 0;
}

static bool next_sibling(rbl_dwarf_types *types, Dwarf_Die *die) {
    return ++types->steps < MAX_STEPS && types->lib->dwarf_siblingof(die, die) == 0;
}

static bool has(const rbl_libdw *lib, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return lib->dwarf_attr(die, name, &attribute) != NULL;
}

/* 0 when the attribute is absent, and -1 when it is no number up to `limit`. */
static int64_t number(const rbl_libdw *lib, Dwarf_Die *die, unsigned name, int64_t limit) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    if (!lib->dwarf_attr(die, name, &attribute)) return 0;
    return lib->dwarf_formudata(&attribute, &value) == 0 && value <= (uint64_t)limit ? (int64_t)value : -1;
}

static bool follow(const rbl_libdw *lib, Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return lib->dwarf_attr(die, name, &attribute) && lib->dwarf_formref_die(&attribute, die);
}

/* The slot that holds the name, or a free one for it. NULL when the table is crowded. */
static definition *slot_for(rbl_dwarf_types *types, int tag, rbl_text name) {
    uint64_t hash = 0;
    for (size_t i = 0; i < name.len; i++) hash = hash * 31 + (unsigned char)name.bytes[i];
    hash = rbl_mix(hash);
    for (uint64_t i = 0; i < MAX_PROBES; i++) {
        definition *slot = &types->slots[(hash + i) % SLOTS];
        if (!slot->name || (slot->tag == tag && rbl_text_is(name, slot->name))) return slot;
    }
    return NULL;
}

static void index_name(rbl_dwarf_types *types, int tag, Dwarf_Die *die) {
    const char *name = types->lib->dwarf_diename(die);
    definition *slot = name ? slot_for(types, tag, rbl_text_of(name)) : NULL;
    if (slot && !slot->name) *slot = (definition){name, tag, *die};
}

static bool lookup(rbl_dwarf_types *types, int tag, rbl_text name, Dwarf_Die *die) {
    const definition *slot = slot_for(types, tag, name);
    if (!slot || !slot->name) return false;
    *die = slot->die;
    return true;
}

/* C has no namespaces, so a unit's children are all that matter. */
static void index_unit(rbl_dwarf_types *types, Dwarf_Die *unit) {
    const rbl_libdw *lib = types->lib;
    Dwarf_Die die;
    Dwarf_Die enumerator;
    for (bool more = first_child(types, unit, &die); more; more = next_sibling(types, &die)) {
        int tag = lib->dwarf_tag(&die);
        if (tag == DW_TAG_structure_type && has(lib, &die, DW_AT_byte_size)) index_name(types, tag, &die);
        if (tag != DW_TAG_enumeration_type) continue;
        for (bool items = first_child(types, &die, &enumerator); items; items = next_sibling(types, &enumerator)) {
            index_name(types, DW_TAG_enumerator, &enumerator);
        }
    }
}

static void index_file(rbl_dwarf_types *types, Dwarf *dwarf) {
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    while (++types->steps < MAX_STEPS && types->lib->dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        if (die.addr) index_unit(types, &die); /* libdw clears `addr` for a unit of an unknown kind */
    }
}

rbl_dwarf_types *rbl_dwarf_types_new(const rbl_libdw *lib, Dwarf *dwarf, Dwarf *shared) {
    rbl_dwarf_types *types = calloc(1, sizeof *types);
    if (!types) return NULL;
    types->lib = lib;
    index_file(types, dwarf);
    if (shared) index_file(types, shared);
    types->steps = 0;
    return types;
}

void rbl_dwarf_types_free(rbl_dwarf_types *types) {
    free(types);
}

/* Moves from a member or a pointer to its type, past typedefs and qualifiers. False for void. */
static bool to_type(const rbl_libdw *lib, Dwarf_Die *die) {
    for (int count = 0; count < MAX_ALIASES && follow(lib, die, DW_AT_type); count++) {
        if (has(lib, die, DW_AT_signature) && !follow(lib, die, DW_AT_signature)) return false;
        switch (lib->dwarf_tag(die)) {
        case DW_TAG_typedef:
        case DW_TAG_const_type:
        case DW_TAG_volatile_type:
        case DW_TAG_restrict_type:
        case DW_TAG_atomic_type: break;
        default: return true;
        }
    }
    return false;
}

/* DWARF 2 gives the offset as an expression that adds it. */
static int64_t byte_of(const rbl_libdw *lib, Dwarf_Die *member) {
    int64_t offset = number(lib, member, DW_AT_data_member_location, MAX_BYTES);
    Dwarf_Attribute attribute;
    Dwarf_Op *steps = NULL;
    size_t count = 0;
    if (offset >= 0 || !lib->dwarf_attr(member, DW_AT_data_member_location, &attribute)) return offset;
    if (lib->dwarf_getlocation(&attribute, &steps, &count) != 0 || count != 1) return -1;
    return steps->atom == DW_OP_plus_uconst && steps->number <= MAX_BYTES ? (int64_t)steps->number : -1;
}

/* A member's offset in bits, or negative if invalid. Before DWARF 5 a bit-field is counted from the top of its storage
 * unit. */
static int64_t bit_of(const rbl_libdw *lib, Dwarf_Die *member) {
    if (has(lib, member, DW_AT_data_bit_offset)) return number(lib, member, DW_AT_data_bit_offset, MAX_BYTES * 8);
    int64_t bit = byte_of(lib, member) * 8;
    if (bit < 0 || !has(lib, member, DW_AT_bit_offset)) return bit;
    int64_t unit = number(lib, member, DW_AT_byte_size, 8);
    int64_t above = number(lib, member, DW_AT_bit_offset, 64);
    int64_t width = number(lib, member, DW_AT_bit_size, 64);
    return unit <= 0 || above < 0 || width < 0 ? -1 : bit + unit * 8 - above - width;
}

/* Moves from a struct or union to the type of its member, which may be within unnamed ones. */
static rbl_dwarf_answer to_member(rbl_dwarf_types *types, Dwarf_Die *type, rbl_text name, int64_t *bit) {
    const rbl_libdw *lib = types->lib;
    struct {
        Dwarf_Die type;
        int64_t bit;
    } scopes[MAX_UNNAMED] = {{*type, *bit}};
    for (size_t i = 0, count = 1; i < count; i++) {
        Dwarf_Die member;
        for (bool more = first_child(types, &scopes[i].type, &member); more; more = next_sibling(types, &member)) {
            const char *found = lib->dwarf_diename(&member);
            if (lib->dwarf_tag(&member) != DW_TAG_member || (found && !rbl_text_is(name, found))) continue;
            int64_t offset = bit_of(lib, &member);
            *type = member;
            *bit = scopes[i].bit + offset;
            if (offset < 0 || *bit > MAX_BYTES * 8 || !to_type(lib, type)) return RBL_DWARF_CORRUPT;
            if (found) return RBL_DWARF_FOUND;
            if (count == MAX_UNNAMED) continue;
            scopes[count].type = *type;
            scopes[count++].bit = *bit;
        }
    }
    return types->steps < MAX_STEPS ? RBL_DWARF_LACKING : RBL_DWARF_CORRUPT;
}

/* Moves from a pointer type to its target, which this unit may only declare and another unit define. */
static rbl_dwarf_answer to_target(rbl_dwarf_types *types, Dwarf_Die *type) {
    const rbl_libdw *lib = types->lib;
    if (lib->dwarf_tag(type) != DW_TAG_pointer_type) return RBL_DWARF_LACKING;
    if (!to_type(lib, type)) return RBL_DWARF_UNDESCRIBED;
    if (!has(lib, type, DW_AT_declaration)) return RBL_DWARF_FOUND;
    const char *tag = lib->dwarf_diename(type);
    return tag && lookup(types, DW_TAG_structure_type, rbl_text_of(tag), type) ? RBL_DWARF_FOUND
                                                                               : RBL_DWARF_UNDESCRIBED;
}

static rbl_text take_name(const char **path) {
    rbl_text name = {*path, strcspn(*path, ".-")};
    *path += name.len;
    return name;
}

rbl_dwarf_answer rbl_dwarf_find(rbl_dwarf_types *types, const char *path, rbl_dwarf_place *out) {
    Dwarf_Die type;
    *out = (rbl_dwarf_place){0};
    if (!lookup(types, DW_TAG_structure_type, take_name(&path), &type)) return RBL_DWARF_UNDESCRIBED;
    while (*path) {
        bool pointer = path[0] == '-' && path[1] == '>';
        path += pointer ? 2 : 1;
        if (pointer) out->bit = 0;
        rbl_text name = take_name(&path);
        rbl_dwarf_answer answer = pointer ? to_target(types, &type) : RBL_DWARF_FOUND;
        if (answer == RBL_DWARF_FOUND && name.len) answer = to_member(types, &type, name, &out->bit);
        if (answer != RBL_DWARF_FOUND) return answer;
    }
    out->size = number(types->lib, &type, DW_AT_byte_size, MAX_BYTES);
    return out->size < 0 ? RBL_DWARF_CORRUPT : RBL_DWARF_FOUND;
}

bool rbl_dwarf_enumerator(rbl_dwarf_types *types, const char *name, int32_t *out) {
    Dwarf_Die die;
    if (!lookup(types, DW_TAG_enumerator, rbl_text_of(name), &die)) return false;
    int64_t value = number(types->lib, &die, DW_AT_const_value, INT32_MAX);
    if (value >= 0) *out = (int32_t)value;
    return value >= 0;
}
#endif
