#include "import/pf2_stack.h"

rbl_pf2_stack rbl_pf2_push(rbl_builder *in, rbl_pf2_stack parent, rbl_frame_id frame) {
    const rbl_tables *tables = &in->profile->tables;
    if (!rbl_builder_require(in, frame != 0, "it refers to a frame that it does not have")) return parent;
    const rbl_function *function = rbl_function_at(tables, rbl_frame_at(tables, frame)->function);
    rbl_text name = rbl_string_at(tables, function->name);
    if (function->kind != RBL_KIND_NATIVE) {
        parent.stack = parent.ruby = rbl_builder_push(in, parent.ruby, frame);
    } else if (rbl_text_starts(name, "vm_exec_core") || rbl_text_is(name, "rb_vm_exec")) {
        parent = (rbl_pf2_stack){parent.ruby, parent.ruby, true};
    } else if (parent.in_vm && parent.ruby && name.len > 0 && !rbl_text_is(name, "<unknown>")) {
        parent.stack = rbl_builder_push(in, parent.stack, frame);
    }
    return parent;
}
