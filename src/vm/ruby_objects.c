#include "vm/ruby_objects.h"

/* MAX_VARIABLES bounds the search through one class's instance variables. */
enum { MAX_VARIABLES = 1 << 16, MAX_RETRIES = 4 };

static bool locate_string(const rbl_vm *vm, rbl_addr string, rbl_addr *bytes, uint64_t *len) {
    const rbl_layout *layout = vm->layout;
    uint64_t flags = rbl_vm_flags(vm, string);
    if ((flags & RBL_TYPE_MASK) != RBL_TYPE_STRING) return false;
    if (flags & RBL_STRING_ON_HEAP) {
        *bytes = rbl_vm_word(vm, string, RBL_STRING_BYTES);
        *len = rbl_vm_word(vm, string, RBL_STRING_LEN);
    } else {
        *bytes = string + (rbl_addr)layout->string_embedded_bytes;
        *len = layout->string_embedded_len < 0 ? flags >> RBL_STRING_LEN_SHIFT & RBL_STRING_LEN_MASK
                                               : rbl_vm_word(vm, string, layout->string_embedded_len);
    }
    return *len <= INT32_MAX;
}

bool rbl_vm_string(const rbl_vm *vm, rbl_addr string, rbl_buf *out) {
    rbl_addr bytes = 0;
    uint64_t len = 0;
    if (!locate_string(vm, string, &bytes, &len)) return false;
    if (len > RBL_MAX_NAME) len = RBL_MAX_NAME;
    uint8_t *room = rbl_buf_room(out, len);
    if (!room || !rbl_vm_read(vm, bytes, room, len)) return false;
    out->len += len;
    return true;
}

static bool string_is(const rbl_vm *vm, rbl_addr string, const char *wanted) {
    char text[16];
    rbl_addr bytes = 0;
    uint64_t len = 0;
    return locate_string(vm, string, &bytes, &len) && len == strlen(wanted) && len <= sizeof text &&
           rbl_vm_read(vm, bytes, text, len) && memcmp(text, wanted, len) == 0;
}

/* Another thread may be moving the array's items, so their address is read again afterwards. */
rbl_addr rbl_vm_array_item(const rbl_vm *vm, rbl_addr array, uint64_t index) {
    for (int tries = 0; tries < MAX_RETRIES; tries++) {
        uint64_t flags = rbl_vm_flags(vm, array);
        if ((flags & RBL_TYPE_MASK) != RBL_TYPE_ARRAY) return 0;
        if (flags & RBL_ARRAY_EMBEDDED) {
            uint64_t len = (flags & (uint64_t)vm->layout->array_len_mask) >> RBL_ARRAY_LEN_SHIFT;
            return index < len ? rbl_vm_word(vm, array + index * RBL_WORD, RBL_ARRAY_EMBEDDED_ITEMS) : 0;
        }
        rbl_addr items = rbl_vm_word(vm, array, RBL_ARRAY_ITEMS);
        if (index >= rbl_vm_word(vm, array, RBL_ARRAY_LEN)) return 0;
        rbl_addr item = rbl_vm_word(vm, items, (int64_t)(index * RBL_WORD));
        rbl_vm_reread();
        if (rbl_vm_word(vm, array, RBL_ARRAY_ITEMS) == items) return item;
    }
    return 0;
}

/* Each ID has a name and a Symbol, in an array of arrays. From 4.1 those are C arrays that objects wrap. */
static rbl_addr id_name_in(const rbl_vm *vm, rbl_addr symbols, uint64_t id) {
    uint32_t serial = (uint32_t)(id > (uint64_t)vm->layout->last_operator_id ? id >> RBL_ID_SHIFT : id);
    rbl_addr pages = rbl_vm_word(vm, symbols, RBL_SYMBOLS_IDS);
    uint64_t number = serial / RBL_IDS_PER_ARRAY;
    uint64_t index = (uint64_t)(serial % RBL_IDS_PER_ARRAY) * 2;
    if (!rbl_vm_is(vm, pages, RBL_TYPE_DATA)) return rbl_vm_array_item(vm, rbl_vm_array_item(vm, pages, number), index);
    rbl_addr directory = rbl_vm_word(vm, pages, RBL_DATA_POINTER);
    if (number >= rbl_vm_word(vm, directory, 0)) return 0;
    rbl_addr page = rbl_vm_word(vm, rbl_vm_word(vm, directory, RBL_ID_DIRECTORY_PAGES), (int64_t)(number * RBL_WORD));
    if (!rbl_vm_is(vm, page, RBL_TYPE_DATA)) return 0;
    return rbl_vm_word(vm, rbl_vm_word(vm, page, RBL_DATA_POINTER), (int64_t)(RBL_ID_LIST_NAME + index * RBL_WORD));
}

rbl_addr rbl_vm_id_name(const rbl_vm *vm, uint64_t id) {
    return id_name_in(vm, vm->symbols, id);
}

/* The ID of a one-letter operator is that letter. */
bool rbl_vm_is_symbol_table(const rbl_vm *vm, rbl_addr address) {
    return string_is(vm, id_name_in(vm, address, '+'), "+") && string_is(vm, id_name_in(vm, address, '~'), "~");
}

static rbl_addr variable_by_shape(const rbl_vm *vm, rbl_addr class, const char *name) {
    const rbl_layout *layout = vm->layout;
    rbl_addr shapes = rbl_vm_word(vm, vm->address, layout->vm_shapes);
    uint32_t id = (uint32_t)(rbl_vm_flags(vm, class) >> RBL_SHAPE_ID_SHIFT);
    for (int count = 0; id != 0 && id != UINT32_MAX && count < MAX_VARIABLES; count++) {
        rbl_addr shape = shapes + (uint64_t)id * (uint64_t)layout->shape_size;
        if (string_is(vm, rbl_vm_id_name(vm, rbl_vm_word(vm, shape, layout->shape_name)), name)) {
            int64_t index = (int64_t)rbl_vm_u32(vm, shape, layout->shape_next_index) - 1;
            return rbl_vm_word(vm, rbl_vm_word(vm, class, layout->class_values), index * RBL_WORD);
        }
        id = rbl_vm_u32(vm, shape, layout->shape_parent);
    }
    return 0;
}

static rbl_addr variable_by_table(const rbl_vm *vm, rbl_addr table, const char *name) {
    const rbl_layout *layout = vm->layout;
    rbl_addr entries = rbl_vm_word(vm, table, layout->table_entries);
    uint64_t first = rbl_vm_word(vm, table, layout->table_start);
    uint64_t bound = rbl_vm_word(vm, table, layout->table_bound);
    for (uint64_t i = first; entries && i < bound && i - first < MAX_VARIABLES; i++) {
        uint64_t entry[3] = {0}; /* a hash, which is all ones once deleted; a key; a value */
        if (!rbl_vm_read(vm, entries + i * RBL_TABLE_ENTRY_SIZE, entry, sizeof entry)) return 0;
        if (entry[0] != UINT64_MAX && string_is(vm, rbl_vm_id_name(vm, entry[1]), name)) return entry[2];
    }
    return 0;
}

/* Before 3.3 a class's name is a hidden instance variable, and the variables' array moves when another thread adds
 * one. */
static rbl_addr class_variable(const rbl_vm *vm, rbl_addr class, const char *name) {
    const rbl_layout *layout = vm->layout;
    bool by_shape = layout->class_values >= 0;
    rbl_addr table = by_shape ? 0 : rbl_vm_word(vm, rbl_vm_word(vm, class, layout->class_ext), layout->ext_variables);
    rbl_addr holder = by_shape ? class : table;
    int32_t offset = by_shape ? layout->class_values : layout->table_entries;
    for (int tries = 0; tries < MAX_RETRIES; tries++) {
        rbl_addr store = rbl_vm_word(vm, holder, offset);
        rbl_addr value = by_shape ? variable_by_shape(vm, class, name) : variable_by_table(vm, table, name);
        rbl_vm_reread();
        if (rbl_vm_word(vm, holder, offset) == store) return value;
    }
    return 0;
}

static bool is_module(const rbl_vm *vm, rbl_addr value) {
    return rbl_vm_is(vm, value, RBL_TYPE_CLASS) || rbl_vm_is(vm, value, RBL_TYPE_MODULE);
}

static rbl_addr permanent_name(const rbl_vm *vm, rbl_addr class) {
    const rbl_layout *layout = vm->layout;
    if (layout->class_path < 0) return class_variable(vm, class, "__classpath__");
    return rbl_vm_bits(vm, class, layout->class_permanent_bit) & 1 ? rbl_vm_word(vm, class, layout->class_path) : 0;
}

bool rbl_vm_owner_prefix(const rbl_vm *vm, rbl_addr owner, rbl_buf *out) {
    const rbl_layout *layout = vm->layout;
    bool singleton = rbl_vm_is(vm, owner, RBL_TYPE_CLASS) && rbl_vm_flags(vm, owner) & (uint64_t)layout->singleton_flag;
    if (singleton) {
        owner = layout->class_attached < 0 ? class_variable(vm, owner, "__attached__")
                                           : rbl_vm_word(vm, owner, layout->class_attached);
    }
    if (is_module(vm, owner) && rbl_vm_string(vm, permanent_name(vm, owner), out)) {
        rbl_buf_puts(out, singleton ? "." : "#");
        return true;
    }
    /* Before 3.3 a name is found through the symbol table, whose array a GC may have moved since we cached its page. */
    return layout->class_path >= 0 || rbl_vm_is_symbol_table(vm, vm->symbols);
}
