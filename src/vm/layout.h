/* Where one version of CRuby keeps what we read. The tables in layouts/ are made by tools/layout/generate.rb. */
#ifndef RBL_VM_LAYOUT_H
#define RBL_VM_LAYOUT_H

#include "base/common.h"

/* A set of C libraries. Their pthread types differ in size, and Ruby's structs hold some. */
typedef enum { RBL_GLIBC = 1, RBL_MUSL = 2, RBL_LIBSYSTEM = 4 } rbl_libcs;

/* musl has no macro of its own. */
#if defined(__APPLE__)
#define RBL_OWN_LIBC RBL_LIBSYSTEM
#elif defined(__GLIBC__)
#define RBL_OWN_LIBC RBL_GLIBC
#else
#define RBL_OWN_LIBC RBL_MUSL
#endif

/* Offsets in bytes, or in bits for names that end in _bit. -1 where a version has no such field. Before 3.0 the ractor_
 * fields are within the VM itself, which then has the only GVL. */
typedef struct {
    const char *since; /* the first release with this layout */
    rbl_libcs libcs;

    int32_t cfp_size, cfp_pc, cfp_iseq, cfp_ep, cfp_jit_return;
    int32_t jit_frame_pc, jit_frame_iseq; /* within ZJIT's JITFrame: see stack_walker.h */
    int32_t ec_stack, ec_stack_words, ec_cfp, ec_fiber, ec_interrupt_flag, ec_interrupt_mask;

    int32_t th_node, th_self, th_ec, th_vm, th_ractor, th_name, th_root_fiber, th_status_bit, th_blocking_region;
    int32_t th_wait_node, th_native;
    int32_t native_pthread, native_tid; /* within th_native's struct, or without one within the thread */
    int32_t ractor_threads, ractor_holder, ractor_lock, ractor_waiters, ractor_node, ractor_id;
    int32_t ractor_held; /* where there is such a word, the holder counts only while it is set */
    int32_t ractor_objspace, vm_barriers, gc_global_bit; /* where each Ractor has a GC of its own: see ruby_threads.h */
    int32_t vm_ractors, vm_lock_owner, vm_main_thread, vm_objspace, vm_workqueue, vm_workqueue_lock, vm_shapes;
    int32_t gc_mode_bit, gc_during_bit, gc_compacting_bit, gc_minor_bit;
    int32_t gc_count, gc_minor_count, gc_major_count; /* words; like the bits, within the objspace */

    int32_t iseq_body, body_type, body_words, body_code, body_path, body_label, body_first_line, body_parent;
    int32_t body_lines, body_line_count, body_line_index, line_size;
    int32_t line_number, line_position; /* within an entry; it has a position where there is no index */
    int32_t first_line_is_fixnum;
    int32_t method_definition, method_owner, definition_id;

    /* A class's name is a field (3.3 on), a variable found through its shape (3.2), or one in a hash table. */
    int32_t class_path, class_permanent_bit, class_attached;
    int32_t class_values, shape_size, shape_name, shape_next_index, shape_parent;
    int32_t class_ext, ext_variables, table_start, table_bound, table_entries;

    int32_t string_embedded_len, string_embedded_bytes; /* without string_embedded_len, the flags have it */
    int32_t singleton_flag, old_flags, array_len_mask, last_operator_id;
} rbl_layout;

/* Compares Ruby versions such as "3.3" and "3.4.1". An empty `version` is before none. */
bool rbl_version_is_before(const char *version, const char *other);

/* The tables that might fit `version` ("3.4.8") on this CPU and one of `libcs`: those of its minor version, the
 * likeliest first. Returns the one at `rank`, or NULL past the last. A table must be checked against the live VM before
 * it is trusted. */
const rbl_layout *rbl_layout_for(const char *version, rbl_libcs libcs, size_t rank);

#endif
