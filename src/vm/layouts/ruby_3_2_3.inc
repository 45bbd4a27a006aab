/* Made by tools/layout/generate.rb. */
#define SHARED .since = "3.2.3", \
 .cfp_size=64, .cfp_pc=0, .cfp_iseq=16, .cfp_ep=32, .cfp_jit_return=56, .jit_frame_pc=-1, .jit_frame_iseq=-1, \
 .ec_stack=0, .ec_stack_words=8, .ec_cfp=16, .ec_fiber=40, .ec_interrupt_flag=32, .ec_interrupt_mask=36, .th_node=0, \
 .th_self=16, .th_ec=48, .th_vm=32, .th_ractor=24, .th_status_bit=896, .th_blocking_region=120, .th_wait_node=56, \
 .th_native=40, .native_pthread=8, .ractor_lock=-1, .ractor_id=8, .ractor_held=-1, .ractor_objspace=-1, \
 .vm_barriers=-1, .gc_global_bit=-1, .vm_ractors=8, .vm_main_thread=40, .gc_mode_bit=128, .gc_during_bit=133, \
 .gc_compacting_bit=134, .gc_minor_bit=137, .gc_count=1280, .gc_minor_count=1224, .gc_major_count=1232, .iseq_body=16, \
 .body_type=0, .body_words=4, .body_code=8, .body_path=64, .body_label=80, .body_first_line=88, .body_parent=160, \
 .body_lines=112, .body_line_count=128, .body_line_index=136, .line_size=12, .line_number=0, .line_position=-1, \
 .first_line_is_fixnum=0, .method_definition=16, .method_owner=32, .definition_id=32, .class_path=-1, \
 .class_permanent_bit=-1, .class_attached=-1, .class_values=32, .shape_size=32, .shape_name=8, .shape_next_index=16, \
 .shape_parent=28, .class_ext=-1, .ext_variables=-1, .table_start=-1, .table_bound=-1, .table_entries=-1, \
 .string_embedded_len=16, .string_embedded_bytes=24, .singleton_flag=4096, .old_flags=96, .array_len_mask=4161536, \
 .last_operator_id=169
#ifdef X86_64_LINUX
 {SHARED, .libcs=RBL_GLIBC|RBL_MUSL, .th_name=304, .th_root_fiber=280, .native_tid=16, .ractor_threads=304,
 .ractor_holder=336, .ractor_waiters=384, .ractor_node=568, .vm_lock_owner=88, .vm_objspace=1136, .vm_workqueue=1032,
 .vm_workqueue_lock=1048, .vm_shapes=376},
#endif
#ifdef ARM64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=312, .th_root_fiber=288, .native_tid=16, .ractor_threads=312, .ractor_holder=344,
 .ractor_waiters=400, .ractor_node=584, .vm_lock_owner=96, .vm_objspace=1160, .vm_workqueue=1048,
 .vm_workqueue_lock=1064, .vm_shapes=392},
 {SHARED, .libcs=RBL_MUSL, .th_name=304, .th_root_fiber=280, .native_tid=16, .ractor_threads=304, .ractor_holder=336,
 .ractor_waiters=384, .ractor_node=568, .vm_lock_owner=88, .vm_objspace=1136, .vm_workqueue=1032,
 .vm_workqueue_lock=1048, .vm_shapes=376},
#endif
#ifdef X86_64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=328, .th_root_fiber=304, .native_tid=-1, .ractor_threads=328,
 .ractor_holder=360, .ractor_waiters=432, .ractor_node=616, .vm_lock_owner=112, .vm_objspace=944, .vm_workqueue=816,
 .vm_workqueue_lock=832, .vm_shapes=424},
#endif
#ifdef ARM64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=328, .th_root_fiber=304, .native_tid=-1, .ractor_threads=328,
 .ractor_holder=360, .ractor_waiters=432, .ractor_node=616, .vm_lock_owner=112, .vm_objspace=944, .vm_workqueue=816,
 .vm_workqueue_lock=832, .vm_shapes=424},
#endif
#undef SHARED
