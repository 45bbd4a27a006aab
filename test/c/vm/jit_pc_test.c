/* Machine code of the kind that YJIT emits, assembled here, and what it says of a frame's line. */
#include "support/check.h"
#include "vm/frame_names.h"
#include "vm/jit_pc.h"
#include "vm/x86_decoder.h"

/* The iseq has one instruction of one word on each of the lines 1 to LINES. */
enum { BASE = 1 << 20, ISEQ = BASE, BODY = BASE + 64, TABLE = BASE + 512, CODE = BASE + 768, CFP = BASE + 1024 };
enum { JIT = BASE + 2048, EXITS = JIT + 1024, END = BASE + 4096, C_CODE = 1 << 24, LINES = 9 };

#define PUT(bytes) put_bytes((bytes), sizeof(bytes) - 1)

static uint8_t image[END - BASE];
static rbl_addr at, next_exit;
static rbl_vm vm;

static bool read_image(void *context, rbl_addr address, void *out, size_t len) {
    (void)context;
    if (address < BASE || address > END || len > END - address) return false;
    memcpy(out, image + (address - BASE), len);
    return true;
}

static void set(rbl_addr address, int32_t offset, uint64_t value, size_t len) {
    memcpy(image + (address - BASE) + offset, &value, len);
}

static rbl_addr put_bytes(const char *bytes, size_t len) {
    memcpy(image + (at - BASE), bytes, len);
    return (at += len) - len;
}

static void put_number(uint64_t value, size_t len) {
    set(at, 0, value, len);
    at += len;
}

static void put_target(rbl_addr target) {
    put_number(target - (at + 4), 4);
}

static rbl_addr start_of(int line) {
    return CODE + (rbl_addr)(line - 1) * RBL_WORD;
}

static void put_pc(rbl_addr pc) {
    PUT("\x48\xB8"); /* mov rax, pc */
    put_number(pc, 8);
    PUT("\x49\x89\x45\x00"); /* mov [r13], rax */
}

static rbl_addr put_guard(int line) {
    PUT("\x0F\x80"); /* jo */
    put_target(next_exit);
    rbl_addr after = at;
    at = next_exit;
    put_pc(start_of(line));
    PUT("\x5B\x41\x5C\x41\x5D\xB8\x24\x00\x00\x00\xC3"); /* pop, pop, pop, return Qundef */
    next_exit = at;
    return at = after;
}

static rbl_addr put_work(void) {
    return PUT("\x48\x8B\x73\xA8"); /* mov rsi, [rbx - 0x58] */
}

static rbl_addr put_call(void) {
    PUT("\xE8");
    put_target(C_CODE);
    return at;
}

static void begin(void) {
    memset(image, 0x1E, sizeof image);
    memset(image, 0, JIT - BASE);
    vm = (rbl_vm){.read = read_image, .jit_start = JIT, .jit_end = END};
    static rbl_layout layout;
    layout = *rbl_layout_for("2.5.0", RBL_OWN_LIBC, 0); /* its line table needs no index */
    layout.cfp_jit_return = 48;
    vm.layout = &layout;
    set(ISEQ, 0, RBL_TYPE_IMEMO | RBL_IMEMO_ISEQ << RBL_IMEMO_SHIFT, RBL_WORD);
    set(ISEQ, layout.iseq_body, BODY, RBL_WORD);
    set(BODY, layout.body_code, CODE, RBL_WORD);
    set(BODY, layout.body_words, LINES, 4);
    set(BODY, layout.body_lines, TABLE, RBL_WORD);
    set(BODY, layout.body_line_count, LINES, 4);
    for (int32_t i = 0; i < LINES; i++) {
        set(TABLE, i * layout.line_size + layout.line_position, (uint64_t)i, 4);
        set(TABLE, i * layout.line_size + layout.line_number, (uint64_t)i + 1, 4);
    }
    set(CFP, layout.cfp_iseq, ISEQ, RBL_WORD);
    set(CFP, layout.cfp_jit_return, JIT, RBL_WORD);
    set(CFP, layout.cfp_pc, start_of(LINES) + RBL_WORD, RBL_WORD);
    at = JIT;
    next_exit = EXITS;
}

static int32_t line_of(rbl_vm_cpu cpu) {
    return rbl_vm_line(&vm, &(rbl_vm_frame){.iseq = ISEQ, .pc = rbl_vm_jit_pc(&vm, CFP, &cpu)});
}

static int32_t line_at(rbl_addr ip) {
    return line_of((rbl_vm_cpu){.ip = ip});
}

static int32_t line_under(rbl_addr returns_to, rbl_addr r13) {
    return line_of((rbl_vm_cpu){.ip = C_CODE, .r13 = r13, .words = RBL_JIT_STACK_WORDS, .stack = {7, returns_to}});
}

static void instructions_have_their_lengths(void) {
    static const char *const CASES[] = {"\x41\x55",
                                        "\x49\x8B\x5D\x08",
                                        "\x41\x8B\x44\x24\x20",
                                        "\x48\x8D\x83\xB0\x01\x01\x01",
                                        "\x49\xBB\x01\x02\x03\x04\x05\x06\x07\x08",
                                        "\x48\xF7\xC6\xFB\xFF\xFF\xFF",
                                        "\x66\xF7\x01\x01\x20",
                                        "\x40\xF6\xC6\x01",
                                        "\x48\xF7\xD8",
                                        "\x48\x0F\x4D\xC1",
                                        "\x0F\x1F\x44\x01\x01",
                                        "\x48\x8B\x05\x01\x01\x01\x01",
                                        "\x41\xFF\x65\xF8"};
    for (size_t i = 0; i < RBL_COUNT(CASES); i++) {
        uint8_t code[RBL_X86_MAX_LEN] = {0};
        memcpy(code, CASES[i], strlen(CASES[i]));
        CHECK_INT(rbl_x86_decode(code).len, strlen(CASES[i]));
    }
}

static void code_belongs_to_the_next_guard_and_a_call_to_the_last(void) {
    begin();
    rbl_addr first = put_work();
    put_guard(1);
    rbl_addr second = put_work();
    put_guard(2);
    rbl_addr argument = put_work();
    rbl_addr returned = put_call();
    put_work();
    put_guard(3);
    CHECK_INT(line_at(first), 1);
    CHECK_INT(line_at(second), 2);
    CHECK_INT(line_at(argument), 2);
    CHECK_INT(line_at(returned), 2);
    CHECK_INT(line_under(returned, CFP), 2);
    /* The interpreter has other registers, so this word was left by an earlier call. */
    CHECK_INT(line_under(returned, 0), LINES);
    CHECK_INT(line_under(0, CFP), LINES);
    CHECK_INT(line_of((rbl_vm_cpu){.ip = C_CODE}), 0);
}

/* Two frames of one compiled method: the top one is inlined, so its slot is the second. */
static void a_jit_frame_that_is_saved_before_a_call_gives_the_calls_line(void) {
    enum { SLOT = CFP + 256, JIT_FRAME = CFP + 512 };
    static const uint64_t ZJIT_ON = 1;
    begin();
    rbl_layout layout = *vm.layout;
    layout.jit_frame_pc = 0;
    layout.jit_frame_iseq = RBL_WORD;
    vm.layout = &layout;
    vm.zjit_entry = &ZJIT_ON;
    set(CFP, layout.cfp_iseq, 0, RBL_WORD);
    set(CFP, layout.cfp_jit_return, SLOT + RBL_WORD, RBL_WORD);
    set(CFP + (rbl_addr)layout.cfp_size, layout.cfp_jit_return, SLOT + 2 * RBL_WORD, RBL_WORD);
    set(SLOT, 0, JIT_FRAME, RBL_WORD);
    set(JIT_FRAME, layout.jit_frame_pc, start_of(3) + RBL_WORD, RBL_WORD);
    set(JIT_FRAME, layout.jit_frame_iseq, ISEQ, RBL_WORD);

    rbl_addr first = put_work();
    put_guard(1);
    PUT("\x48\xC7\x45\xF0"); /* mov [rbp - 16], JIT_FRAME */
    put_number(JIT_FRAME, 4);
    rbl_addr returned = put_call();
    CHECK_INT(line_at(first), 1);
    CHECK_INT(line_at(returned), 3);
    CHECK_INT(line_under(returned, CFP), 3);
}

static void a_branch_to_two_lines_after_a_jump_has_none(void) {
    for (int other = 4; other <= 5; other++) {
        begin();
        put_guard(1);
        PUT("\xEB\x00"); /* jmp +0 */
        rbl_addr condition = put_work();
        PUT("\x74\x06"); /* je past the next guard */
        put_guard(4);
        put_guard(other);
        CHECK_INT(line_at(condition), other == 4 ? 4 : 0);
    }
}

static void another_methods_code_or_an_unknown_range_gives_none(void) {
    begin();
    rbl_addr foreign = put_work();
    put_guard(LINES + 3);
    rbl_addr own = put_work();
    put_guard(2);
    CHECK_INT(line_at(foreign), 0);
    CHECK_INT(line_at(own), 2);
    vm.jit_start = own;
    CHECK_INT(line_at(own), 0);
}

static void corrupt_code_gives_no_pc_outside_the_frames(void) {
    uint64_t seed = 1;
    size_t found = 0;
    for (int round = 0; round < 60; round++) {
        begin();
        for (int line = 1; line <= 30; line++) (void)(put_work(), put_guard(line % LINES + 1), put_call());
        for (int i = 0; i < round; i++)
            image[JIT - BASE + check_below(&seed, END - JIT)] = (uint8_t)check_random(&seed);
        for (rbl_addr ip = JIT; ip < END; ip += 1 + check_below(&seed, 9)) {
            rbl_addr pc = rbl_vm_jit_pc(&vm, CFP, &(rbl_vm_cpu){.ip = ip});
            CHECK(!pc || (pc >= CODE && pc <= CODE + LINES * RBL_WORD));
            found += pc != 0;
        }
    }
    CHECK(found > 0);
}

int main(void) {
    RUN(instructions_have_their_lengths);
    RUN(code_belongs_to_the_next_guard_and_a_call_to_the_last);
    RUN(a_jit_frame_that_is_saved_before_a_call_gives_the_calls_line);
    RUN(a_branch_to_two_lines_after_a_jump_has_none);
    RUN(another_methods_code_or_an_unknown_range_gives_none);
    RUN(corrupt_code_gives_no_pc_outside_the_frames);
    return check_summary();
}
