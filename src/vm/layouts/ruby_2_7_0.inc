/* Made by tools/layout/generate.rb. */
#define SHARED .since = "2.7.0", \
 .cfp_size=56, .cfp_pc=0, .cfp_iseq=16, .cfp_ep=32, .cfp_jit_return=-1, .jit_frame_pc=-1, .jit_frame_iseq=-1, \
 .ec_stack=0, .ec_stack_words=8, .ec_cfp=16, .ec_fiber=48, .ec_interrupt_flag=40, .ec_interrupt_mask=44, .th_node=0, \
 .th_self=16, .th_ec=32, .th_vm=24, .th_ractor=-1, .th_status_bit=640, .th_wait_node=88, .th_native=-1, \
 .native_pthread=72, .native_tid=-1, .ractor_holder=8, .ractor_lock=16, .ractor_node=-1, .ractor_id=-1, \
 .ractor_held=-1, .ractor_objspace=-1, .vm_barriers=-1, .gc_global_bit=-1, .vm_ractors=-1, .vm_lock_owner=-1, \
 .vm_shapes=-1, .gc_mode_bit=128, .gc_during_bit=133, .gc_compacting_bit=134, .gc_minor_bit=137, .gc_count=424, \
 .gc_minor_count=376, .gc_major_count=384, .iseq_body=16, .body_type=0, .body_words=4, .body_code=8, .body_path=64, \
 .body_label=80, .body_first_line=88, .body_parent=168, .body_lines=120, .body_line_count=136, .body_line_index=144, \
 .line_size=8, .line_number=0, .line_position=-1, .first_line_is_fixnum=1, .method_definition=16, .method_owner=32, \
 .definition_id=32, .class_path=-1, .class_permanent_bit=-1, .class_attached=-1, .class_values=-1, .shape_size=-1, \
 .shape_name=-1, .shape_next_index=-1, .shape_parent=-1, .class_ext=24, .ext_variables=8, .table_start=32, \
 .table_bound=40, .table_entries=48, .string_embedded_len=-1, .string_embedded_bytes=16, .singleton_flag=4096, \
 .old_flags=96, .array_len_mask=98304, .last_operator_id=168
#ifdef X86_64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=360, .th_root_fiber=312, .th_blocking_region=152, .ractor_threads=312,
 .ractor_waiters=56, .vm_main_thread=192, .vm_objspace=1152, .vm_workqueue=1040, .vm_workqueue_lock=1056},
 {SHARED, .libcs=RBL_MUSL, .th_name=408, .th_root_fiber=360, .th_blocking_region=200, .ractor_threads=312,
 .ractor_waiters=56, .vm_main_thread=192, .vm_objspace=1152, .vm_workqueue=1040, .vm_workqueue_lock=1056},
#endif
#ifdef ARM64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=368, .th_root_fiber=320, .th_blocking_region=152, .ractor_threads=328,
 .ractor_waiters=64, .vm_main_thread=200, .vm_objspace=1176, .vm_workqueue=1056, .vm_workqueue_lock=1072},
 {SHARED, .libcs=RBL_MUSL, .th_name=408, .th_root_fiber=360, .th_blocking_region=200, .ractor_threads=312,
 .ractor_waiters=56, .vm_main_thread=192, .vm_objspace=1152, .vm_workqueue=1040, .vm_workqueue_lock=1056},
#endif
#ifdef X86_64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=544, .th_root_fiber=384, .th_blocking_region=200, .ractor_threads=360,
 .ractor_waiters=80, .vm_main_thread=216, .vm_objspace=960, .vm_workqueue=824, .vm_workqueue_lock=840},
#endif
#ifdef ARM64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=592, .th_root_fiber=384, .th_blocking_region=200, .ractor_threads=360,
 .ractor_waiters=80, .vm_main_thread=216, .vm_objspace=960, .vm_workqueue=824, .vm_workqueue_lock=840},
#endif
#undef SHARED
