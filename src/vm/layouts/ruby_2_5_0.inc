/* Made by tools/layout/generate.rb. */
#define SHARED .since = "2.5.0", \
 .cfp_size=48, .cfp_pc=0, .cfp_iseq=16, .cfp_ep=32, .cfp_jit_return=-1, .jit_frame_pc=-1, .jit_frame_iseq=-1, \
 .ec_stack=0, .ec_stack_words=8, .ec_cfp=16, .ec_fiber=64, .ec_interrupt_flag=48, .ec_interrupt_mask=56, .th_node=0, \
 .th_self=16, .th_ec=32, .th_vm=24, .th_ractor=-1, .th_status_bit=640, .th_blocking_region=168, .th_wait_node=-1, \
 .th_native=-1, .native_pthread=72, .native_tid=-1, .ractor_lock=16, .ractor_waiters=-1, .ractor_node=-1, \
 .ractor_id=-1, .ractor_held=8, .ractor_objspace=-1, .vm_barriers=-1, .gc_global_bit=-1, .vm_ractors=-1, \
 .vm_lock_owner=-1, .vm_workqueue=-1, .vm_workqueue_lock=-1, .vm_shapes=-1, .gc_mode_bit=128, .gc_during_bit=133, \
 .gc_compacting_bit=-1, .gc_minor_bit=136, .gc_count=392, .gc_minor_count=352, .gc_major_count=360, .iseq_body=16, \
 .body_type=0, .body_words=4, .body_code=8, .body_path=64, .body_label=80, .body_first_line=88, .body_parent=136, \
 .body_lines=112, .body_line_count=200, .body_line_index=-1, .line_size=12, .line_number=4, .line_position=0, \
 .first_line_is_fixnum=1, .method_definition=16, .method_owner=32, .definition_id=32, .class_path=-1, \
 .class_permanent_bit=-1, .class_attached=-1, .class_values=-1, .shape_size=-1, .shape_name=-1, .shape_next_index=-1, \
 .shape_parent=-1, .class_ext=24, .ext_variables=8, .table_start=32, .table_bound=40, .table_entries=48, \
 .string_embedded_len=-1, .string_embedded_bytes=16, .singleton_flag=4096, .old_flags=96, .array_len_mask=98304, \
 .last_operator_id=166
#ifdef X86_64_LINUX
 {SHARED, .libcs=RBL_GLIBC|RBL_MUSL, .th_name=560, .th_root_fiber=328, .ractor_threads=312, .ractor_holder=288,
 .vm_main_thread=280, .vm_objspace=1168},
#endif
#ifdef ARM64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=680, .th_root_fiber=336, .ractor_threads=328, .ractor_holder=304,
 .vm_main_thread=296, .vm_objspace=1184},
 {SHARED, .libcs=RBL_MUSL, .th_name=672, .th_root_fiber=328, .ractor_threads=312, .ractor_holder=288,
 .vm_main_thread=280, .vm_objspace=1168},
#endif
#ifdef X86_64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=536, .th_root_fiber=352, .ractor_threads=360, .ractor_holder=336,
 .vm_main_thread=328, .vm_objspace=912},
#endif
#ifdef ARM64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=576, .th_root_fiber=352, .ractor_threads=360, .ractor_holder=336,
 .vm_main_thread=328, .vm_objspace=912},
#endif
#undef SHARED
