/* Made by tools/layout/generate.rb. */
#define SHARED .since = "3.3.0", \
 .cfp_size=56, .cfp_pc=0, .cfp_iseq=16, .cfp_ep=32, .cfp_jit_return=48, .jit_frame_pc=-1, .jit_frame_iseq=-1, \
 .ec_stack=0, .ec_stack_words=8, .ec_cfp=16, .ec_fiber=40, .ec_interrupt_flag=32, .ec_interrupt_mask=36, .th_node=0, \
 .th_self=16, .th_ec=48, .th_vm=32, .th_ractor=24, .th_status_bit=1920, .th_blocking_region=248, .th_wait_node=72, \
 .th_native=40, .native_pthread=16, .ractor_lock=-1, .ractor_id=8, .ractor_held=-1, .ractor_objspace=-1, \
 .vm_barriers=-1, .gc_global_bit=-1, .vm_ractors=8, .vm_main_thread=40, .vm_shapes=-1, .gc_mode_bit=128, \
 .gc_during_bit=133, .gc_compacting_bit=134, .gc_minor_bit=138, .gc_count=1392, .gc_minor_count=1336, \
 .gc_major_count=1344, .iseq_body=16, .body_type=0, .body_words=4, .body_code=8, .body_path=64, .body_label=80, \
 .body_first_line=88, .body_parent=160, .body_lines=112, .body_line_count=128, .body_line_index=136, .line_size=12, \
 .line_number=0, .line_position=-1, .first_line_is_fixnum=0, .method_definition=16, .method_owner=32, \
 .definition_id=32, .class_path=152, .class_permanent_bit=1192, .class_attached=128, .class_values=-1, .shape_size=-1, \
 .shape_name=-1, .shape_next_index=-1, .shape_parent=-1, .class_ext=-1, .ext_variables=-1, .table_start=-1, \
 .table_bound=-1, .table_entries=-1, .string_embedded_len=16, .string_embedded_bytes=24, .singleton_flag=4096, \
 .old_flags=32, .array_len_mask=4161536, .last_operator_id=169
#ifdef X86_64_LINUX
 {SHARED, .libcs=RBL_GLIBC|RBL_MUSL, .th_name=432, .th_root_fiber=408, .native_tid=24, .ractor_threads=256,
 .ractor_holder=328, .ractor_waiters=344, .ractor_node=432, .vm_lock_owner=88, .vm_objspace=1304, .vm_workqueue=1200,
 .vm_workqueue_lock=1216},
#endif
#ifdef ARM64_LINUX
 {SHARED, .libcs=RBL_GLIBC, .th_name=440, .th_root_fiber=416, .native_tid=24, .ractor_threads=264, .ractor_holder=344,
 .ractor_waiters=360, .ractor_node=448, .vm_lock_owner=96, .vm_objspace=1328, .vm_workqueue=1216,
 .vm_workqueue_lock=1232},
 {SHARED, .libcs=RBL_MUSL, .th_name=432, .th_root_fiber=408, .native_tid=24, .ractor_threads=256, .ractor_holder=328,
 .ractor_waiters=344, .ractor_node=432, .vm_lock_owner=88, .vm_objspace=1304, .vm_workqueue=1200,
 .vm_workqueue_lock=1216},
#endif
#ifdef X86_64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=456, .th_root_fiber=432, .native_tid=-1, .ractor_threads=280,
 .ractor_holder=376, .ractor_waiters=392, .ractor_node=480, .vm_lock_owner=112, .vm_objspace=1112, .vm_workqueue=984,
 .vm_workqueue_lock=1000},
#endif
#ifdef ARM64_MACOS
 {SHARED, .libcs=RBL_LIBSYSTEM, .th_name=456, .th_root_fiber=432, .native_tid=-1, .ractor_threads=280,
 .ractor_holder=376, .ractor_waiters=392, .ractor_node=480, .vm_lock_owner=112, .vm_objspace=1112, .vm_workqueue=984,
 .vm_workqueue_lock=1000},
#endif
#undef SHARED
