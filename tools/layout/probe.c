/* One Ruby's layout table, as constants. It is compiled for each platform against that Ruby's private headers, and
 * never run: ruby_source.rb finds the constants in the object file by their tags. */
#include "ruby/version.h"

#define RELEASE (RUBY_API_VERSION_MAJOR * 10 + RUBY_API_VERSION_MINOR)

#include "borrowed_config.h"

/* The start of the collector's source. Before 3.4 it includes the VM's headers itself, in the one order that works. */
#if RELEASE >= 34
#include "internal.h"
#include "internal/class.h"
#include "internal/imemo.h"
#include "vm_core.h"

#include "ractor_core.h"
#endif
#include "objspace.h"

#include "iseq.h"
#include "symbol.h"
#if RELEASE >= 41
#include "zjit.h"
#endif

#include "vm/vm_flags.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " has changed")

SAME(RBL_WORD, sizeof(VALUE));
SAME(RBL_TYPE_MASK, RUBY_T_MASK);
SAME(RBL_TYPE_CLASS, RUBY_T_CLASS);
SAME(RBL_TYPE_MODULE, RUBY_T_MODULE);
SAME(RBL_TYPE_STRING, RUBY_T_STRING);
SAME(RBL_TYPE_ARRAY, RUBY_T_ARRAY);
SAME(RBL_TYPE_IMEMO, RUBY_T_IMEMO);
SAME(RBL_IMEMO_SHIFT, RUBY_FL_USHIFT);
SAME(RBL_IMEMO_MASK, IMEMO_MASK);
SAME(RBL_IMEMO_SVAR, imemo_svar);
SAME(RBL_IMEMO_METHOD, imemo_ment);
SAME(RBL_IMEMO_ISEQ, imemo_iseq);
SAME(RBL_SVAR_METHOD, offsetof(struct vm_svar, cref_or_me));
SAME(RBL_STRING_ON_HEAP, RSTRING_NOEMBED);
SAME(RBL_STRING_BYTES, offsetof(struct RString, as.heap.ptr));
SAME(RBL_ARRAY_EMBEDDED, RARRAY_EMBED_FLAG);
SAME(RBL_ARRAY_LEN_SHIFT, RARRAY_EMBED_LEN_SHIFT);
SAME(RBL_ARRAY_EMBEDDED_ITEMS, offsetof(struct RArray, as.ary));
SAME(RBL_ARRAY_LEN, offsetof(struct RArray, as.heap.len));
SAME(RBL_ARRAY_ITEMS, offsetof(struct RArray, as.heap.ptr));
SAME(RBL_ENV_METHOD, VM_ENV_DATA_INDEX_ME_CREF *RBL_WORD);
SAME(RBL_ENV_PARENT, VM_ENV_DATA_INDEX_SPECVAL *RBL_WORD);
SAME(RBL_ENV_OBJECT, VM_ENV_DATA_INDEX_ENV *RBL_WORD);
SAME(RBL_ENV_LOCAL, VM_ENV_FLAG_LOCAL);
SAME(RBL_DEFINITION_FUNCTION, offsetof(rb_method_definition_t, body.cfunc.func));
SAME(RBL_IFUNC_FUNCTION, offsetof(struct vm_ifunc, func));
SAME(RBL_DEFINITION_BMETHOD, VM_METHOD_TYPE_BMETHOD);
SAME(RBL_DEFINITION_PROC, offsetof(rb_method_definition_t, body));
SAME(RBL_TYPE_DATA, RUBY_T_DATA);
SAME(RBL_DATA_POINTER, offsetof(struct RTypedData, data));
SAME(RBL_BLOCK_PROC, offsetof(rb_proc_t, block.as.proc));
SAME(RBL_BLOCK_CODE, offsetof(rb_proc_t, block.as.captured.code));
SAME(RBL_BLOCK_TYPE, offsetof(rb_proc_t, block.type));
SAME(RBL_BLOCK_TYPE_PROC, block_type_proc);
SAME(RBL_SELF_BEFORE_EP, offsetof(rb_control_frame_t, ep) - offsetof(rb_control_frame_t, self));
SAME(RBL_THREAD_AFTER_FIBER,
     offsetof(rb_execution_context_t, thread_ptr) - offsetof(rb_execution_context_t, fiber_ptr));
SAME(RBL_FRAME_FINISH, VM_FRAME_FLAG_FINISH);
SAME(RBL_FRAME_C, VM_FRAME_FLAG_CFRAME);
SAME(RBL_FRAME_METHOD, VM_FRAME_MAGIC_METHOD);
SAME(RBL_FRAME_BLOCK, VM_FRAME_MAGIC_BLOCK);
SAME(RBL_FRAME_CLASS, VM_FRAME_MAGIC_CLASS);
SAME(RBL_FRAME_TOP, VM_FRAME_MAGIC_TOP);
SAME(RBL_FRAME_CFUNC, VM_FRAME_MAGIC_CFUNC);
SAME(RBL_FRAME_IFUNC, VM_FRAME_MAGIC_IFUNC);
SAME(RBL_FRAME_EVAL, VM_FRAME_MAGIC_EVAL);
#if RELEASE >= 26
SAME(RBL_FRAME_MAGIC_MASK, VM_FRAME_MAGIC_MASK);
SAME(RBL_FRAME_RESCUE, VM_FRAME_MAGIC_RESCUE);
SAME(RBL_FRAME_DUMMY, VM_FRAME_MAGIC_DUMMY);
SAME(RBL_ISEQ_PLAIN, ISEQ_TYPE_PLAIN);
#else
SAME(RBL_FRAME_MAGIC_MASK, VM_FRAME_MAGIC_MASK &INT32_MAX);
SAME(RBL_FRAME_OLD_RESCUE, VM_FRAME_MAGIC_RESCUE &RBL_FRAME_MAGIC_MASK);
SAME(RBL_FRAME_OLD_DUMMY, VM_FRAME_MAGIC_DUMMY &RBL_FRAME_MAGIC_MASK);
SAME(RBL_ISEQ_PLAIN, ISEQ_TYPE_DEFINED_GUARD);
#endif
SAME(RBL_ISEQ_METHOD, ISEQ_TYPE_METHOD);
SAME(RBL_ISEQ_BLOCK, ISEQ_TYPE_BLOCK);
SAME(RBL_ISEQ_RESCUE, ISEQ_TYPE_RESCUE);
SAME(RBL_ISEQ_ENSURE, ISEQ_TYPE_ENSURE);
SAME(RBL_ISEQ_EVAL, ISEQ_TYPE_EVAL);
SAME(RBL_THREAD_RUNNABLE, THREAD_RUNNABLE);
SAME(RBL_INTERRUPT_PENDING, PENDING_INTERRUPT_MASK);
SAME(RBL_INTERRUPT_JOB, POSTPONED_JOB_INTERRUPT_MASK);
SAME(RBL_INTERRUPT_TRAP, TRAP_INTERRUPT_MASK);
SAME(RBL_ID_SHIFT, ID_SCOPE_SHIFT);

enum { TAG_SIZE = 64 };

#define NUMBER(name, number)                                                                                           \
    const struct {                                                                                                     \
        char tag[TAG_SIZE];                                                                                            \
        long value;                                                                                                    \
    } rbl_##name = {"@rblens number " #name, number}
#define AT(name, type, field) NUMBER(name, offsetof(type, field))
/* A bit field has no offsetof, so this is a struct in which only that field is set. */
#define BIT(name, type, field)                                                                                         \
    const struct {                                                                                                     \
        char tag[TAG_SIZE];                                                                                            \
        type value;                                                                                                    \
    } rbl_##name = {"@rblens bit " #name, {.field = 1}}

/* Frames */
NUMBER(cfp_size, sizeof(rb_control_frame_t));
AT(cfp_pc, rb_control_frame_t, pc);
#if RELEASE >= 41
AT(cfp_iseq, rb_control_frame_t, _iseq);
AT(jit_frame_pc, zjit_jit_frame_t, pc);
AT(jit_frame_iseq, zjit_jit_frame_t, iseq);
SAME(RBL_ZJIT_C_FRAME, ZJIT_JIT_RETURN_C_FRAME);
#else
AT(cfp_iseq, rb_control_frame_t, iseq);
#endif
AT(cfp_ep, rb_control_frame_t, ep);
#if RELEASE >= 31
AT(cfp_jit_return, rb_control_frame_t, jit_return);
#endif
AT(ec_stack, rb_execution_context_t, vm_stack);
AT(ec_stack_words, rb_execution_context_t, vm_stack_size);
AT(ec_cfp, rb_execution_context_t, cfp);
AT(ec_fiber, rb_execution_context_t, fiber_ptr);
AT(ec_interrupt_flag, rb_execution_context_t, interrupt_flag);
AT(ec_interrupt_mask, rb_execution_context_t, interrupt_mask);

/* Threads */
AT(th_self, rb_thread_t, self);
AT(th_ec, rb_thread_t, ec);
AT(th_vm, rb_thread_t, vm);
AT(th_name, rb_thread_t, name);
AT(th_root_fiber, rb_thread_t, root_fiber);
BIT(th_status_bit, rb_thread_t, status);
AT(th_blocking_region, rb_thread_t, blocking_region_buffer);
#if RELEASE >= 32
AT(th_wait_node, rb_thread_t, sched.node.readyq);
AT(th_native, rb_thread_t, nt);
AT(native_pthread, struct rb_native_thread, thread_id);
#else
AT(native_pthread, rb_thread_t, thread_id);
#endif
#if RELEASE >= 26 && RELEASE < 32
AT(th_wait_node, rb_thread_t, native_thread_data.node);
#endif
#if defined(RB_THREAD_T_HAS_NATIVE_ID) && RELEASE >= 32
AT(native_tid, struct rb_native_thread, tid);
#elif defined(RB_THREAD_T_HAS_NATIVE_ID)
AT(native_tid, rb_thread_t, tid);
#endif

/* Ractors and the VM */
#if RELEASE >= 30
AT(th_node, rb_thread_t, lt_node);
AT(th_ractor, rb_thread_t, ractor);
AT(ractor_threads, rb_ractor_t, threads.set);
AT(ractor_node, rb_ractor_t, vmlr_node);
AT(ractor_id, rb_ractor_t, pub.id);
AT(vm_ractors, rb_vm_t, ractor.set);
AT(vm_lock_owner, rb_vm_t, ractor.sync.lock_owner);
AT(vm_main_thread, rb_vm_t, ractor.main_thread);
#else
AT(th_node, rb_thread_t, vmlt_node);
AT(ractor_threads, rb_vm_t, living_threads);
AT(vm_main_thread, rb_vm_t, main_thread);
#endif
#if RELEASE >= 32
AT(ractor_holder, rb_ractor_t, threads.sched.running);
AT(ractor_waiters, rb_ractor_t, threads.sched.readyq);
#elif RELEASE >= 30
AT(ractor_holder, rb_ractor_t, threads.gvl.owner);
AT(ractor_lock, rb_ractor_t, threads.gvl.lock);
AT(ractor_waiters, rb_ractor_t, threads.gvl.waitq);
#elif RELEASE >= 26
AT(ractor_holder, rb_vm_t, gvl.owner);
AT(ractor_lock, rb_vm_t, gvl.lock);
AT(ractor_waiters, rb_vm_t, gvl.waitq);
#else
AT(ractor_holder, rb_vm_t, running_thread);
AT(ractor_held, rb_vm_t, gvl.acquired);
AT(ractor_lock, rb_vm_t, gvl.lock);
#endif
#if RELEASE >= 26
AT(vm_workqueue, rb_vm_t, workqueue);
AT(vm_workqueue_lock, rb_vm_t, workqueue_lock);
#endif

/* The collector */
#if RELEASE >= 41
AT(ractor_objspace, rb_ractor_t, objspace);
AT(vm_barriers, rb_vm_t, ractor.sched.barrier_serial);
BIT(gc_global_bit, rb_objspace_t, flags.during_global_gc);
#elif RELEASE >= 34
AT(vm_objspace, rb_vm_t, gc.objspace);
#else
AT(vm_objspace, rb_vm_t, objspace);
#endif
BIT(gc_mode_bit, rb_objspace_t, flags.mode);
BIT(gc_during_bit, rb_objspace_t, flags.during_gc);
#if RELEASE >= 27
BIT(gc_compacting_bit, rb_objspace_t, flags.during_compacting);
#endif
BIT(gc_minor_bit, rb_objspace_t, flags.during_minor_gc);
AT(gc_count, rb_objspace_t, profile.count);
AT(gc_minor_count, rb_objspace_t, profile.minor_gc_count);
AT(gc_major_count, rb_objspace_t, profile.major_gc_count);
NUMBER(old_flags, RUBY_FL_PROMOTED);

/* Code */
typedef struct rb_iseq_constant_body body;
AT(iseq_body, rb_iseq_t, body);
AT(body_type, body, type);
AT(body_words, body, iseq_size);
AT(body_code, body, iseq_encoded);
AT(body_path, body, location.pathobj);
AT(body_label, body, location.label);
AT(body_first_line, body, location.first_lineno);
NUMBER(first_line_is_fixnum, sizeof(((body *)0)->location.first_lineno) == sizeof(VALUE));
AT(body_parent, body, parent_iseq);
#if RELEASE >= 26
AT(body_lines, body, insns_info.body);
AT(body_line_count, body, insns_info.size);
AT(body_line_index, body, insns_info.succ_index_table);
#else
AT(body_lines, body, insns_info);
AT(body_line_count, body, insns_info_size);
AT(line_position, struct iseq_insn_info_entry, position);
#endif
AT(line_number, struct iseq_insn_info_entry, line_no);
NUMBER(line_size, sizeof(struct iseq_insn_info_entry));
AT(method_definition, rb_callable_method_entry_t, def);
AT(method_owner, rb_callable_method_entry_t, owner);
AT(definition_id, rb_method_definition_t, original_id);
NUMBER(last_operator_id, tLAST_OP_ID);

/* Classes */
NUMBER(singleton_flag, RUBY_FL_SINGLETON);
#if RELEASE >= 32
struct class {
    struct RClass start;
    rb_classext_t ext;
};
#endif
#if RELEASE >= 33
AT(class_path, struct class, ext.classpath);
BIT(class_permanent_bit, struct class, ext.permanent_classpath);
AT(class_attached, struct class, ext.as.singleton_class.attached_object);
#elif RELEASE == 32
SAME(RBL_SHAPE_ID_SHIFT, SHAPE_FLAG_SHIFT);
AT(class_values, struct class, ext.iv_ptr);
AT(vm_shapes, rb_vm_t, shape_list);
NUMBER(shape_size, sizeof(rb_shape_t));
AT(shape_name, rb_shape_t, edge_name);
AT(shape_next_index, rb_shape_t, next_iv_index);
AT(shape_parent, rb_shape_t, parent_id);
#else
AT(class_ext, struct RClass, ptr);
AT(ext_variables, rb_classext_t, iv_tbl);
AT(table_start, st_table, entries_start);
AT(table_bound, st_table, entries_bound);
AT(table_entries, st_table, entries);
#endif

/* Strings and arrays */
NUMBER(array_len_mask, RARRAY_EMBED_LEN_MASK);
#if RELEASE >= 33
SAME(RBL_STRING_LEN, offsetof(struct RString, len));
AT(string_embedded_len, struct RString, len);
#elif RELEASE == 32
AT(string_embedded_len, struct RString, as.embed.len);
#else
SAME(RBL_STRING_LEN_SHIFT, RSTRING_EMBED_LEN_SHIFT);
SAME(RBL_STRING_LEN_MASK, RSTRING_EMBED_LEN_MASK >> RSTRING_EMBED_LEN_SHIFT);
#endif
#if RELEASE >= 31
AT(string_embedded_bytes, struct RString, as.embed.ary);
#else
AT(string_embedded_bytes, struct RString, as.ary);
#endif
