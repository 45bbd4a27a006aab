/* A torn read must not pass for a known stack because of where Ruby happened to put its objects. */
#include "inproc/known_stacks.c" // NOLINT(bugprone-suspicious-include): it is built only into the extension
#include "support/check.h"

enum { METHODS = 64, SLOT_WORDS = 5, OBJECT_WORDS = 64 };

static uint64_t slots[2 * METHODS][SLOT_WORDS];
static uint64_t definition[OBJECT_WORDS];
static uint64_t body[OBJECT_WORDS];
static rbl_vm vm;

static rbl_addr address_of(const void *object) {
    return (rbl_addr)(uintptr_t)object;
}

static void set(uint64_t *object, int32_t offset, uint64_t value) {
    object[offset / RBL_WORD] = value;
}

static uint64_t digest_of(const uint64_t *iseq, const uint64_t *method) {
    rbl_vm_frame frame = {.iseq = address_of(iseq), .method = address_of(method)};
    return rbl_stack_digest(&vm, &(rbl_vm_walk){.frames = &frame, .depth = 1});
}

static void neighbours_in_the_heap_differ(void) {
    for (int i = 0; i < METHODS * METHODS; i++) {
        uint64_t digest = digest_of(slots[i / METHODS], slots[METHODS + i % METHODS]);
        CHECK(!rbl_known_stacks_have(digest));
        rbl_known_stacks_add(digest);
        CHECK(rbl_known_stacks_have(digest));
    }
}

static void another_method_at_the_same_addresses_differs(void) {
    set(slots[1], vm.layout->method_definition, address_of(definition));
    uint64_t first = digest_of(slots[0], slots[1]);
    set(definition, vm.layout->definition_id, 4321);
    uint64_t renamed = digest_of(slots[0], slots[1]);
    set(slots[1], vm.layout->method_owner, address_of(slots[2]));
    CHECK(renamed != first && digest_of(slots[0], slots[1]) != renamed);
}

static void so_does_other_code_without_a_method(void) {
    set(slots[0], vm.layout->iseq_body, address_of(body));
    uint64_t first = digest_of(slots[0], NULL);
    set(body, vm.layout->body_label, address_of(slots[3]));
    CHECK(digest_of(slots[0], NULL) != first);
}

int main(void) {
    vm.layout = rbl_layout_for("3.4.8", RBL_OWN_LIBC, 0);
    RUN(neighbours_in_the_heap_differ);
    RUN(another_method_at_the_same_addresses_differs);
    RUN(so_does_other_code_without_a_method);
    return check_summary();
}
