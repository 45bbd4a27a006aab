#include "remote/layout_from_dwarf.h"

#include "elf/debug_files.h"
#include "elf/dwarf_types.h"

#ifdef RBL_LIBDW
#include "vm/vm_flags.h"

#include <string.h>

typedef enum { BYTES, BITS, SIZE, IS_WORD, ENUMERATOR } field_unit;

enum { MAX_PATHS = 4 };

typedef struct {
    size_t offset; /* within rbl_layout */
    const char *name;
    field_unit unit;
    bool essential;               /* every Ruby has it, and src/vm cannot do without */
    bool after_class;             /* its struct lies right after struct RClass */
    const char *only_with;        /* a path that must exist too */
    const char *paths[MAX_PATHS]; /* the first path that exists is used */
} field;

#define FIELD(member, how) .offset = offsetof(rbl_layout, member), .name = #member, .unit = (how)
#define ESSENTIAL(member, how) FIELD(member, how), .essential = true
#define IN_CLASS(member, how, with) FIELD(member, how), .after_class = true, .only_with = (with)

#define CFP "rb_control_frame_struct"
#define EC "rb_execution_context_struct"
#define THREAD "rb_thread_struct"
#define VM "rb_vm_struct"
#define OBJSPACE "rb_objspace"
#define BODY "rb_iseq_constant_body"
#define METHOD "rb_callable_method_entry_struct"
#define CLASSEXT "rb_classext_struct"
/* Prefixes of field names. If a Ruby lacks the pointer in a prefix, all fields with that prefix count as absent. */
#define RACTOR THREAD ".ractor->"
#define SHAPE VM ".shape_list->"
#define VARIABLES "RClass.ptr->iv_tbl->"

/* The fields that tools/layout/probe.c measures. Each row lists the newest Ruby's path first. */
static const field FIELDS[] = {
    {ESSENTIAL(cfp_size, SIZE), .paths = {CFP}},
    {ESSENTIAL(cfp_pc, BYTES), .paths = {CFP ".pc"}},
    {ESSENTIAL(cfp_iseq, BYTES), .paths = {CFP "._iseq", CFP ".iseq"}},
    {ESSENTIAL(cfp_ep, BYTES), .paths = {CFP ".ep"}},
    {FIELD(cfp_jit_return, BYTES), .paths = {CFP ".jit_return"}},
    {FIELD(jit_frame_pc, BYTES), .only_with = CFP "._iseq", .paths = {"zjit_jit_frame.pc"}},
    {FIELD(jit_frame_iseq, BYTES), .only_with = CFP "._iseq", .paths = {"zjit_jit_frame.iseq"}},
    {ESSENTIAL(ec_stack, BYTES), .paths = {EC ".vm_stack"}},
    {ESSENTIAL(ec_stack_words, BYTES), .paths = {EC ".vm_stack_size"}},
    {ESSENTIAL(ec_cfp, BYTES), .paths = {EC ".cfp"}},
    {FIELD(ec_fiber, BYTES), .paths = {EC ".fiber_ptr"}},
    {FIELD(ec_interrupt_flag, BYTES), .paths = {EC ".interrupt_flag"}},
    {FIELD(ec_interrupt_mask, BYTES), .paths = {EC ".interrupt_mask"}},

    {ESSENTIAL(th_node, BYTES), .paths = {THREAD ".lt_node", THREAD ".vmlt_node"}},
    {FIELD(th_self, BYTES), .paths = {THREAD ".self"}},
    {ESSENTIAL(th_ec, BYTES), .paths = {THREAD ".ec"}},
    {FIELD(th_vm, BYTES), .paths = {THREAD ".vm"}},
    {FIELD(th_ractor, BYTES), .paths = {THREAD ".ractor"}},
    {FIELD(th_name, BYTES), .paths = {THREAD ".name"}},
    {FIELD(th_root_fiber, BYTES), .paths = {THREAD ".root_fiber"}},
    {ESSENTIAL(th_status_bit, BITS), .paths = {THREAD ".status"}},
    {FIELD(th_blocking_region, BYTES), .paths = {THREAD ".blocking_region_buffer"}},
    {FIELD(th_wait_node, BYTES), .paths = {THREAD ".sched.node.readyq", THREAD ".native_thread_data.node"}},
    {FIELD(th_native, BYTES), .paths = {THREAD ".nt"}},
    {FIELD(native_pthread, BYTES), .paths = {THREAD ".nt->thread_id", THREAD ".thread_id"}},
    {FIELD(native_tid, BYTES), .paths = {THREAD ".nt->tid", THREAD ".tid"}},

    {ESSENTIAL(ractor_threads, BYTES), .paths = {RACTOR "threads.set", VM ".living_threads"}},
    {FIELD(ractor_holder, BYTES),
     .paths = {RACTOR "threads.sched.running", RACTOR "threads.gvl.owner", VM ".gvl.owner", VM ".running_thread"}},
    {FIELD(ractor_lock, BYTES), .paths = {RACTOR "threads.gvl.lock", VM ".gvl.lock"}},
    {FIELD(ractor_waiters, BYTES),
     .paths = {RACTOR "threads.sched.readyq", RACTOR "threads.gvl.waitq", VM ".gvl.waitq"}},
    {FIELD(ractor_node, BYTES), .paths = {RACTOR "vmlr_node"}},
    {FIELD(ractor_id, BYTES), .paths = {RACTOR "pub.id"}},
    {FIELD(ractor_held, BYTES), .paths = {VM ".gvl.acquired"}},
    {FIELD(ractor_objspace, BYTES), .paths = {RACTOR "objspace"}},
    {FIELD(vm_barriers, BYTES), .only_with = RACTOR "objspace", .paths = {VM ".ractor.sched.barrier_serial"}},
    {FIELD(gc_global_bit, BITS), .paths = {OBJSPACE ".flags.during_global_gc"}},

    {FIELD(vm_ractors, BYTES), .paths = {VM ".ractor.set"}},
    {FIELD(vm_lock_owner, BYTES), .paths = {VM ".ractor.sync.lock_owner"}},
    {FIELD(vm_main_thread, BYTES), .paths = {VM ".ractor.main_thread", VM ".main_thread"}},
    {FIELD(vm_objspace, BYTES), .paths = {VM ".gc.objspace", VM ".objspace"}},
    {FIELD(vm_workqueue, BYTES), .paths = {VM ".workqueue"}},
    {FIELD(vm_workqueue_lock, BYTES), .paths = {VM ".workqueue_lock"}},
    {FIELD(vm_shapes, BYTES), .paths = {VM ".shape_list"}},

    {ESSENTIAL(gc_mode_bit, BITS), .paths = {OBJSPACE ".flags.mode"}},
    {FIELD(gc_during_bit, BITS), .paths = {OBJSPACE ".flags.during_gc"}},
    {FIELD(gc_compacting_bit, BITS), .paths = {OBJSPACE ".flags.during_compacting"}},
    {FIELD(gc_minor_bit, BITS), .paths = {OBJSPACE ".flags.during_minor_gc"}},
    {FIELD(gc_count, BYTES), .paths = {OBJSPACE ".profile.count"}},
    {FIELD(gc_minor_count, BYTES), .paths = {OBJSPACE ".profile.minor_gc_count"}},
    {FIELD(gc_major_count, BYTES), .paths = {OBJSPACE ".profile.major_gc_count"}},

    {ESSENTIAL(iseq_body, BYTES), .paths = {"rb_iseq_struct.body"}},
    {FIELD(body_type, BYTES), .paths = {BODY ".type"}},
    {FIELD(body_words, BYTES), .paths = {BODY ".iseq_size"}},
    {FIELD(body_code, BYTES), .paths = {BODY ".iseq_encoded"}},
    {FIELD(body_path, BYTES), .paths = {BODY ".location.pathobj"}},
    {FIELD(body_label, BYTES), .paths = {BODY ".location.label"}},
    {FIELD(body_first_line, BYTES), .paths = {BODY ".location.first_lineno"}},
    {FIELD(first_line_is_fixnum, IS_WORD), .paths = {BODY ".location.first_lineno"}},
    {FIELD(body_parent, BYTES), .paths = {BODY ".parent_iseq"}},
    {FIELD(body_lines, BYTES), .paths = {BODY ".insns_info.body", BODY ".insns_info"}},
    {FIELD(body_line_count, BYTES), .paths = {BODY ".insns_info.size", BODY ".insns_info_size"}},
    {FIELD(body_line_index, BYTES),
     .paths = {BODY ".insns_info.positions_or_succ_index_table", BODY ".insns_info.succ_index_table"}},
    {FIELD(line_size, SIZE), .paths = {"iseq_insn_info_entry"}},
    {FIELD(line_number, BYTES), .paths = {"iseq_insn_info_entry.line_no"}},
    {FIELD(line_position, BYTES), .paths = {"iseq_insn_info_entry.position"}},
    {FIELD(method_definition, BYTES), .paths = {METHOD ".def"}},
    {FIELD(method_owner, BYTES), .paths = {METHOD ".owner"}},
    {FIELD(definition_id, BYTES), .paths = {METHOD ".def->original_id"}},

    {IN_CLASS(class_path, BYTES, CLASSEXT ".permanent_classpath"), .paths = {CLASSEXT ".classpath"}},
    {IN_CLASS(class_permanent_bit, BITS, NULL), .paths = {CLASSEXT ".permanent_classpath"}},
    {IN_CLASS(class_attached, BYTES, NULL), .paths = {CLASSEXT ".as.singleton_class.attached_object"}},
    {IN_CLASS(class_values, BYTES, VM ".shape_list"), .paths = {CLASSEXT ".iv_ptr"}},
    {FIELD(shape_size, SIZE), .paths = {SHAPE}},
    {FIELD(shape_name, BYTES), .paths = {SHAPE "edge_name"}},
    {FIELD(shape_next_index, BYTES), .paths = {SHAPE "next_iv_index"}},
    {FIELD(shape_parent, BYTES), .paths = {SHAPE "parent_id"}},
    {FIELD(class_ext, BYTES), .paths = {"RClass.ptr"}},
    {FIELD(ext_variables, BYTES), .paths = {"RClass.ptr->iv_tbl"}},
    {FIELD(table_start, BYTES), .paths = {VARIABLES "entries_start"}},
    {FIELD(table_bound, BYTES), .paths = {VARIABLES "entries_bound"}},
    {FIELD(table_entries, BYTES), .paths = {VARIABLES "entries"}},

    {FIELD(string_embedded_len, BYTES), .paths = {"RString.len", "RString.as.embed.len"}},
    {FIELD(string_embedded_bytes, BYTES), .paths = {"RString.as.embed.ary", "RString.as.ary"}},
    {FIELD(singleton_flag, ENUMERATOR), .paths = {"RUBY_FL_SINGLETON"}},
    {FIELD(old_flags, ENUMERATOR), .paths = {"RUBY_FL_PROMOTED"}},
    {FIELD(array_len_mask, ENUMERATOR), .paths = {"RARRAY_EMBED_LEN_MASK"}},
    {FIELD(last_operator_id, ENUMERATOR), .paths = {"tLAST_OP_ID"}},
};

_Static_assert((RBL_COUNT(FIELDS) - 1) * sizeof(int32_t) ==
                   offsetof(rbl_layout, last_operator_id) - offsetof(rbl_layout, cfp_size),
               "each field of rbl_layout needs a row");

static rbl_dwarf_answer locate(rbl_dwarf_types *types, const field *row, rbl_dwarf_place *place) {
    rbl_dwarf_answer answer = row->only_with ? rbl_dwarf_find(types, row->only_with, place) : RBL_DWARF_FOUND;
    if (answer != RBL_DWARF_FOUND) return answer;
    answer = RBL_DWARF_LACKING;
    for (size_t i = 0; i < MAX_PATHS && row->paths[i] && answer == RBL_DWARF_LACKING; i++) {
        answer = rbl_dwarf_find(types, row->paths[i], place);
    }
    if (answer != RBL_DWARF_FOUND || !row->after_class) return answer;
    rbl_dwarf_place class;
    answer = rbl_dwarf_find(types, "RClass", &class);
    place->bit += class.size * 8;
    return answer;
}

/* Leaves `value` alone when the DWARF does not describe the type. */
static rbl_dwarf_answer measure(rbl_dwarf_types *types, const field *row, int32_t *value) {
    if (row->unit == ENUMERATOR) {
        return rbl_dwarf_enumerator(types, row->paths[0], value) ? RBL_DWARF_FOUND : RBL_DWARF_UNDESCRIBED;
    }
    rbl_dwarf_place place;
    rbl_dwarf_answer answer = locate(types, row, &place);
    if (answer == RBL_DWARF_LACKING) *value = -1;
    if (answer != RBL_DWARF_FOUND) return answer;
    switch (row->unit) {
    case SIZE: *value = (int32_t)place.size; return place.size > 0 ? answer : RBL_DWARF_CORRUPT;
    case IS_WORD: *value = place.size == RBL_WORD; return answer;
    case BITS: *value = (int32_t)place.bit; return answer;
    default: *value = (int32_t)(place.bit / 8); return answer;
    }
}

typedef struct {
    const rbl_libdw *lib;
    const char *path;
    rbl_layout *layout;
    rbl_status status;
    rbl_error *error;
} dwarf_reader;

static rbl_status read_fields(const dwarf_reader *reader, rbl_dwarf_types *types) {
    rbl_layout layout = *reader->layout;
    for (const field *row = FIELDS; row < FIELDS + RBL_COUNT(FIELDS); row++) {
        rbl_dwarf_answer answer = measure(types, row, (int32_t *)((char *)&layout + row->offset));
        if (answer == RBL_DWARF_CORRUPT) {
            return rbl_fail(reader->error, RBL_BAD_INPUT,
                            "the DWARF of %s is corrupt at %s. Install this Ruby's debug symbols again.", reader->path,
                            row->paths[0]);
        }
        if (answer == RBL_DWARF_LACKING && row->essential) {
            return rbl_fail(reader->error, RBL_UNSUPPORTED,
                            "the DWARF of %s has no %s, which rblens needs (%s). Upgrade rblens.", reader->path,
                            row->paths[0], row->name);
        }
    }
    *reader->layout = layout;
    return RBL_OK;
}

/* A build without -g may still have DWARF: that of the C runtime's objects. */
static bool describes_ruby(rbl_dwarf_types *types) {
    rbl_dwarf_place place;
    return rbl_dwarf_find(types, VM, &place) != RBL_DWARF_UNDESCRIBED &&
           rbl_dwarf_find(types, THREAD, &place) != RBL_DWARF_UNDESCRIBED;
}

static void read_file(dwarf_reader *reader, Dwarf *dwarf, Dwarf *shared) {
    rbl_dwarf_types *types = rbl_dwarf_types_new(reader->lib, dwarf, shared);
    if (!types) {
        reader->status = rbl_fail_memory(reader->error);
    } else if (describes_ruby(types)) {
        reader->status = read_fields(reader, types);
    }
    rbl_dwarf_types_free(types);
}

rbl_status rbl_layout_from_dwarf(int fd, const char *path, const char *root, rbl_layout *layout, rbl_error *error) {
    rbl_libdw lib;
    rbl_status status = rbl_libdw_load(&lib, error);
    if (status != RBL_OK) return status;

    dwarf_reader reader = {.lib = &lib, .path = path, .layout = layout, .error = error};
    reader.status =
        rbl_fail(error, RBL_UNSUPPORTED,
                 "%s has no DWARF for Ruby's own types, and no debug file with them was found. Install this "
                 "Ruby's debug symbols (a -dbgsym or -debuginfo package), or build it with -g.",
                 path);
    Elf *elf = rbl_elf_begin(&lib, fd);
    if (!elf) {
        return rbl_fail(error, RBL_BAD_INPUT, "%s is not a 64-bit little-endian ELF file. Check that it is a Ruby's.",
                        path);
    }
    for (rbl_debug_part part = RBL_DEBUG_OWN; part <= RBL_DEBUG_SEPARATE && reader.status != RBL_OK; part++) {
        rbl_debug debug;
        if (!rbl_debug_open(&lib, elf, path, root, part, &debug)) continue;
        if (debug.dwarf) read_file(&reader, debug.dwarf, debug.shared);
        rbl_debug_close(&lib, &debug);
    }
    lib.elf_end(elf);
    return reader.status;
}

#else

rbl_status rbl_layout_from_dwarf(int fd, const char *path, const char *root, rbl_layout *layout, rbl_error *error) {
    (void)fd, (void)path, (void)root, (void)layout;
    return rbl_libdw_load(&(rbl_libdw){0}, error);
}

#endif
