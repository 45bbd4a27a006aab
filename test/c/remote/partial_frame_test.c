/* On arm64, the instructions ahead of a stopped thread show that it is still filling a C method's frame. */
#include "remote/ptrace/partial_frame.h"
#include "support/check.h"

static bool is_partial(uint32_t first, uint32_t second) {
    static const rbl_layout LAYOUT = {.cfp_size = 56, .cfp_iseq = 16, .cfp_ep = 32, .cfp_jit_return = 48};
    uint64_t frames[14] = {0};
    uint64_t values[8] = {0};
    uint32_t code[64] = {first, second};
    frames[4] = (uintptr_t)&values[4];
    rbl_vm vm = {.layout = &LAYOUT};
    rbl_vm_stack stack = {.top = (uintptr_t)frames, .root = (uintptr_t)&frames[7]};
    rbl_stop stop = {.has_registers = true, .ip = (uintptr_t)code, .native_stack.arch = RBL_ARM64};
    stop.native_stack.values[0] = stack.top;
    stop.native_stack.values[2] = (uintptr_t)values;
    stop.native_stack.values[7] = stack.root;
    return rbl_top_frame_may_be_partial(&vm, &stack, &stop);
}

static void a_store_to_its_iseq_or_environment_is_found(void) {
    CHECK(is_partial(0xA9018419, 0));          /* stp x25, x1, [x0, #24] */
    CHECK(is_partial(0xF9001001, 0));          /* str x1, [x0, #32] */
    CHECK(is_partial(0xF81E80E1, 0));          /* stur x1, [x7, #-24] */
    CHECK(is_partial(0xAD000400, 0));          /* stp q0, q1, [x0] */
    CHECK(is_partial(0x3D800400, 0));          /* str q0, [x0, #16] */
    CHECK(is_partial(0x3C9D00E0, 0));          /* stur q0, [x7, #-48] */
    CHECK(is_partial(0xF8010C41, 0));          /* str x1, [x2, #16]! */
    CHECK(is_partial(0xF8010441, 0xF9000041)); /* str x1, [x2], #16; str x1, [x2] */
}

static void loads_and_other_stores_are_not(void) {
    CHECK(!is_partial(0xA9418419, 0xF9401001)); /* ldp x25, x1, [x0, #24]; ldr x1, [x0, #32] */
    CHECK(!is_partial(0xB9802001, 0x3DC00400)); /* ldrsw x1, [x0, #32]; ldr q0, [x0, #16] */
    CHECK(!is_partial(0xA9000801, 0xF8236801)); /* stp x1, x2, [x0]; str x1, [x0, x3] */
    CHECK(!is_partial(0xF9000041, 0xF8010441)); /* str x1, [x2]; str x1, [x2], #16 */
}

int main(void) {
    RUN(a_store_to_its_iseq_or_environment_is_found);
    RUN(loads_and_other_stores_are_not);
    return check_summary();
}
