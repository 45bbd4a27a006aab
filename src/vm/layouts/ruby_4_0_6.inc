/* Made by tools/layout/generate.rb. */
#define SHARED .since = "4.0.6", \
 .cfp_size=56, .cfp_pc=0, .cfp_iseq=16, .cfp_ep=32, .cfp_jit_return=48, .jit_frame_pc=-1, .jit_frame_iseq=-1, \
 .ec_stack=0, .ec_stack_words=8, .ec_cfp=16, .ec_fiber=40, .ec_interrupt_flag=32, .ec_interrupt_mask=36, .th_node=0, \
 .th_self=16, .th_ec=48, .th_vm=32, .th_ractor=24, .th_status_bit=2048, .th_blocking_region=264, .th_wait_node=72, \
 .th_native=40, .native_pthread=16, .ractor_lock=-1, .ractor_id=8, .ractor_held=-1, .ractor_objspace=-1, \
 .vm_barriers=-1, .gc_global_bit=-1, .vm_ractors=8, .vm_main_thread=40, .vm_shapes=-1, .gc_mode_bit=224, \
 .gc_during_bit=229, .gc_compacting_bit=230, .gc_minor_bit=234, .gc_count=1048, .gc_minor_count=992, \
 .gc_major_count=1000, .iseq_body=16, .body_type=0, .body_words=4, .body_code=8, .body_path=64, .body_label=80, \
 .body_first_line=88, .body_parent=168, .body_lines=112, .body_line_count=128, .body_line_index=136, .line_size=12, \
 .line_number=0, .line_position=-1, .first_line_is_fixnum=0, .method_definition=16, .method_owner=32, \
 .definition_id=32, .class_path=152, .class_permanent_bit=1192, .class_attached=136, .class_values=-1, .shape_size=-1, \
 .shape_name=-1, .shape_next_index=-1, .shape_parent=-1, .class_ext=-1, .ext_variables=-1, .table_start=-1, \
 .table_bound=-1, .table_entries=-1, .string_embedded_len=16, .string_embedded_bytes=24, .singleton_flag=8192, \
 .old_flags=32, .array_len_mask=4161536, .last_operator_id=171
#ifdef X86_64_LINUX
 {SHARED, .libcs=RBL_GLIBC|RBL_MUSL, .th_name=456, .th_root_fiber=432, .native_tid=24, .ractor_threads=184,
 .ractor_holder=256, .ractor_waiters=280, .ractor_node=368, .vm_lock_owner=88, .vm_objspace=1256, .vm_workqueue=1160,
 .vm_workqueue_lock=1176},
#endif
#ifdef ARM64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=464, .th_root_fiber=440, .native_tid=24, .ractor_threads=192, .ractor_holder=272,
 .ractor_waiters=296, .ractor_node=384, .vm_lock_owner=96, .vm_objspace=1280, .vm_workqueue=1176,
 .vm_workqueue_lock=1192},
 {SHARED, .libcs=RBL_MUSL, .th_name=456, .th_root_fiber=432, .native_tid=24, .ractor_threads=184, .ractor_holder=256,
 .ractor_waiters=280, .ractor_node=368, .vm_lock_owner=88, .vm_objspace=1256, .vm_workqueue=1160,
 .vm_workqueue_lock=1176},
#endif
#ifdef X86_64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=480, .th_root_fiber=456, .native_tid=-1, .ractor_threads=208,
 .ractor_holder=304, .ractor_waiters=328, .ractor_node=416, .vm_lock_owner=112, .vm_objspace=1064, .vm_workqueue=944,
 .vm_workqueue_lock=960},
#endif
#ifdef ARM64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=480, .th_root_fiber=456, .native_tid=-1, .ractor_threads=208,
 .ractor_holder=304, .ractor_waiters=328, .ractor_node=416, .vm_lock_owner=112, .vm_objspace=1064, .vm_workqueue=944,
 .vm_workqueue_lock=960},
#endif
#undef SHARED
