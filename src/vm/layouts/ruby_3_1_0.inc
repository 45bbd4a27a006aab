/* Made by tools/layout/generate.rb. */
#define SHARED .since = "3.1.0", \
 .cfp_size=64, .cfp_pc=0, .cfp_iseq=16, .cfp_ep=32, .cfp_jit_return=56, .jit_frame_pc=-1, .jit_frame_iseq=-1, \
 .ec_stack=0, .ec_stack_words=8, .ec_cfp=16, .ec_fiber=40, .ec_interrupt_flag=32, .ec_interrupt_mask=36, .th_node=0, \
 .th_self=16, .th_ec=40, .th_vm=32, .th_ractor=24, .th_native=-1, .native_pthread=80, .ractor_id=8, .ractor_held=-1, \
 .ractor_objspace=-1, .vm_barriers=-1, .gc_global_bit=-1, .vm_ractors=8, .vm_main_thread=40, .vm_shapes=-1, \
 .gc_mode_bit=128, .gc_during_bit=133, .gc_compacting_bit=134, .gc_minor_bit=137, .gc_count=440, .gc_minor_count=384, \
 .gc_major_count=392, .iseq_body=16, .body_type=0, .body_words=4, .body_code=8, .body_path=64, .body_label=80, \
 .body_first_line=88, .body_parent=168, .body_lines=120, .body_line_count=136, .body_line_index=144, .line_size=12, \
 .line_number=0, .line_position=-1, .first_line_is_fixnum=1, .method_definition=16, .method_owner=32, \
 .definition_id=32, .class_path=-1, .class_permanent_bit=-1, .class_attached=-1, .class_values=-1, .shape_size=-1, \
 .shape_name=-1, .shape_next_index=-1, .shape_parent=-1, .class_ext=24, .ext_variables=8, .table_start=32, \
 .table_bound=40, .table_entries=48, .string_embedded_len=-1, .string_embedded_bytes=16, .singleton_flag=4096, \
 .old_flags=96, .array_len_mask=98304, .last_operator_id=169
#ifdef X86_64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=352, .th_root_fiber=328, .th_status_bit=736, .th_blocking_region=168,
 .th_wait_node=104, .native_tid=88, .ractor_threads=304, .ractor_holder=336, .ractor_lock=344, .ractor_waiters=384,
 .ractor_node=568, .vm_lock_owner=88, .vm_objspace=1104, .vm_workqueue=1000, .vm_workqueue_lock=1016},
 {SHARED, .libcs=RBL_MUSL, .th_name=400, .th_root_fiber=376, .th_status_bit=736, .th_blocking_region=216,
 .th_wait_node=104, .native_tid=88, .ractor_threads=304, .ractor_holder=336, .ractor_lock=344, .ractor_waiters=384,
 .ractor_node=568, .vm_lock_owner=88, .vm_objspace=1104, .vm_workqueue=1000, .vm_workqueue_lock=1016},
#endif
#ifdef ARM64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=360, .th_root_fiber=336, .th_status_bit=736, .th_blocking_region=168,
 .th_wait_node=104, .native_tid=88, .ractor_threads=312, .ractor_holder=344, .ractor_lock=352, .ractor_waiters=400,
 .ractor_node=584, .vm_lock_owner=96, .vm_objspace=1128, .vm_workqueue=1016, .vm_workqueue_lock=1032},
 {SHARED, .libcs=RBL_MUSL, .th_name=400, .th_root_fiber=376, .th_status_bit=736, .th_blocking_region=216,
 .th_wait_node=104, .native_tid=88, .ractor_threads=304, .ractor_holder=336, .ractor_lock=344, .ractor_waiters=384,
 .ractor_node=568, .vm_lock_owner=88, .vm_objspace=1104, .vm_workqueue=1000, .vm_workqueue_lock=1016},
#endif
#ifdef X86_64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=416, .th_root_fiber=392, .th_status_bit=704, .th_blocking_region=208,
 .th_wait_node=96, .native_tid=-1, .ractor_threads=328, .ractor_holder=360, .ractor_lock=368, .ractor_waiters=432,
 .ractor_node=616, .vm_lock_owner=112, .vm_objspace=912, .vm_workqueue=784, .vm_workqueue_lock=800},
#endif
#ifdef ARM64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=416, .th_root_fiber=392, .th_status_bit=704, .th_blocking_region=208,
 .th_wait_node=96, .native_tid=-1, .ractor_threads=328, .ractor_holder=360, .ractor_lock=368, .ractor_waiters=432,
 .ractor_node=616, .vm_lock_owner=112, .vm_objspace=912, .vm_workqueue=784, .vm_workqueue_lock=800},
#endif
#undef SHARED
