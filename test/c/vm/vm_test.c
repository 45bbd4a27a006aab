/* Choosing a table, and reading memory that is no Ruby at all. */
#include "support/check.h"
#include "vm/frame_names.h"
#include "vm/ruby_objects.h"
#include "vm/ruby_threads.h"

enum { WORDS = 512, BASE = 1 << 20, ROUNDS = 1000 };

static void the_likeliest_table_is_the_newest_that_is_not_too_new(void) {
    CHECK_TEXT(rbl_text_of(rbl_layout_for("3.2.3", RBL_OWN_LIBC, 0)->since), "3.2.3");
    CHECK_TEXT(rbl_text_of(rbl_layout_for("3.2.3", RBL_OWN_LIBC, 1)->since), "3.2.0");
    CHECK_TEXT(rbl_text_of(rbl_layout_for("3.2.3", RBL_OWN_LIBC, 2)->since), "3.2.4");
    CHECK(rbl_layout_for("3.2.3", RBL_OWN_LIBC, 3) == NULL);
    CHECK_TEXT(rbl_text_of(rbl_layout_for("3.2.10", RBL_OWN_LIBC, 0)->since), "3.2.4");
    CHECK(rbl_layout_for("9.0.0", RBL_OWN_LIBC, 0) == NULL);
    CHECK(rbl_layout_for("", RBL_OWN_LIBC, 0) == NULL);
}

/* Before 3.2 a thread holds one condition variable under glibc, and two under musl. */
static void each_c_library_has_its_own_table(void) {
    const rbl_layout *glibc = rbl_layout_for("3.1.2", RBL_GLIBC, 0);
    const rbl_layout *musl = rbl_layout_for("3.1.2", RBL_MUSL, 0);
    if (RBL_OWN_LIBC == RBL_LIBSYSTEM) {
        CHECK(!glibc && !musl);
        return;
    }
    CHECK(glibc->th_name < musl->th_name);
    const rbl_layout *first = rbl_layout_for("3.1.2", RBL_GLIBC | RBL_MUSL, 0);
    const rbl_layout *second = rbl_layout_for("3.1.2", RBL_GLIBC | RBL_MUSL, 1);
    CHECK((first == glibc && second == musl) || (first == musl && second == glibc));
    CHECK(rbl_layout_for("3.1.2", RBL_LIBSYSTEM, 0) == NULL);
}

static const uint64_t ZJIT_ON = 1;
static uint64_t image[WORDS];

static bool read_image(void *context, rbl_addr address, void *out, size_t len) {
    (void)context;
    if (address < BASE || address - BASE > sizeof image || len > sizeof image - (address - BASE)) return false;
    memcpy(out, (char *)image + (address - BASE), len);
    return true;
}

static rbl_addr somewhere(uint64_t *seed) {
    return BASE + (rbl_addr)check_below(seed, WORDS) * RBL_WORD;
}

/* Mostly pointers into itself and plausible flags, so that the readers get far and meet cycles. */
static void scramble(uint64_t *seed) {
    static const uint64_t plausible[] = {0,
                                         1,
                                         RBL_ISEQ_BLOCK,
                                         RBL_TYPE_STRING,
                                         RBL_TYPE_STRING | 3 << RBL_STRING_LEN_SHIFT,
                                         RBL_TYPE_STRING | RBL_STRING_ON_HEAP,
                                         RBL_TYPE_ARRAY,
                                         RBL_TYPE_IMEMO | RBL_IMEMO_ISEQ << RBL_IMEMO_SHIFT,
                                         RBL_TYPE_IMEMO | RBL_IMEMO_METHOD << RBL_IMEMO_SHIFT,
                                         RBL_FRAME_BLOCK};
    for (size_t i = 0; i < WORDS; i++) {
        uint32_t kind = check_below(seed, 10);
        image[i] = kind < 5 ? somewhere(seed) : plausible[check_below(seed, RBL_COUNT(plausible))];
        if (kind == 9) image[i] = check_random(seed);
    }
}

static void corrupt_memory_neither_crashes_nor_loops(void) {
    static const char *const versions[] = {"2.5.0", "2.7.0", "3.2.0", "4.0.0", "4.1.0"};
    static rbl_vm_raw_frame raw[RBL_MAX_FRAMES];
    static rbl_vm_frame frames[RBL_MAX_FRAMES];
    rbl_vm_function function = {0};
    size_t described = 0;
    uint64_t seed = 1;
    for (size_t round = 0; round < ROUNDS; round++) {
        scramble(&seed);
        rbl_vm vm = {.read = read_image,
                     .layout = rbl_layout_for(versions[round % RBL_COUNT(versions)], RBL_OWN_LIBC, 0)};
        vm.zjit_entry = round % 2 ? &ZJIT_ON : NULL;
        vm.address = somewhere(&seed);
        vm.symbols = somewhere(&seed);
        for (rbl_addr at = BASE; at < BASE + sizeof image; at += RBL_WORD) {
            rbl_vm_frame frame = {.iseq = at, .pc = somewhere(&seed)};
            rbl_vm_stack stack = {.top = at, .root = at + 2 * (rbl_addr)vm.layout->cfp_size};
            rbl_vm_walk walk = {raw, frames, 0, 0};
            rbl_vm_list list = rbl_vm_ractor_threads(&vm, at);
            described += rbl_vm_describe(&vm, &frame, &function);
            rbl_vm_owner_prefix(&vm, at, &function.name);
            (void)rbl_vm_line(&vm, &frame);
            if (!rbl_vm_walk_stack(&vm, &stack, 0, &walk)) CHECK_INT(walk.depth, 0);
            while (rbl_vm_list_next(&vm, &list)) continue;
        }
    }
    CHECK(described > 0);
    rbl_buf_free(&function.name);
    rbl_buf_free(&function.path);
}

static void put(rbl_addr address, int32_t offset, uint64_t value, size_t len) {
    memcpy((char *)image + (address - BASE) + offset, &value, len);
}

static rbl_vm blank_vm(const char *version) {
    memset(image, 0, sizeof image);
    return (rbl_vm){.read = read_image, .layout = rbl_layout_for(version, RBL_OWN_LIBC, 0), .address = BASE};
}

static void ruby_2_5_has_a_holder_only_while_the_gvl_is_taken_and_no_queue(void) {
    rbl_vm vm = blank_vm("2.5.9");
    put(BASE, vm.layout->ractor_holder, BASE + 2048, RBL_WORD);
    CHECK(rbl_vm_ractor_holder(&vm, BASE) == 0);
    put(BASE, vm.layout->ractor_held, 1, RBL_WORD);
    CHECK(rbl_vm_ractor_holder(&vm, BASE) == BASE + 2048);

    rbl_vm_list waiters = rbl_vm_ractor_waiters(&vm, BASE);
    CHECK(rbl_vm_list_next(&vm, &waiters) == 0 && !waiters.torn);
}

static void a_ruby_without_compaction_never_compacts(void) {
    rbl_vm vm = blank_vm("2.6.10");
    put(BASE, vm.layout->vm_objspace, BASE + 2048, RBL_WORD);
    put(BASE + 2048, vm.layout->gc_mode_bit / 8, UINT32_MAX, 4);
    CHECK(rbl_vm_gc_state(&vm).running && !rbl_vm_gc_state(&vm).compacting);
}

static void lines_without_an_index_are_found_by_position(void) {
    enum { BODY = BASE + 64, LINES = BASE + 512, CODE = BASE + 1024, ENTRIES = 5, STEP = 3 };
    rbl_vm vm = blank_vm("2.5.0");
    const rbl_layout *layout = vm.layout;
    put(BASE, 0, RBL_TYPE_IMEMO | RBL_IMEMO_ISEQ << RBL_IMEMO_SHIFT, RBL_WORD);
    put(BASE, layout->iseq_body, BODY, RBL_WORD);
    put(BODY, layout->body_code, CODE, RBL_WORD);
    put(BODY, layout->body_words, ENTRIES * STEP, 4);
    put(BODY, layout->body_lines, LINES, RBL_WORD);
    put(BODY, layout->body_line_count, ENTRIES, 4);
    for (int32_t i = 0; i < ENTRIES; i++) {
        put(LINES, i * layout->line_size + layout->line_position, (uint64_t)i * STEP, 4);
        put(LINES, i * layout->line_size + layout->line_number, 10 + (uint64_t)i, 4);
    }
    for (int position = 0; position <= ENTRIES * STEP; position++) {
        rbl_vm_frame frame = {.iseq = BASE, .pc = CODE + (rbl_addr)(position + 1) * RBL_WORD};
        CHECK_INT(rbl_vm_line(&vm, &frame), position < ENTRIES * STEP ? 10 + position / STEP : 0);
    }
}

/* The control frames hold what earlier frames left in them. */
static void under_zjit_the_pc_and_iseq_are_those_of_the_jit_frame(void) {
    enum { SLOT = BASE + 1024, JIT_FRAME = BASE + 2048, STALE = 0x5000, PC = 0x6000, ISEQ = 0x7000 };
    rbl_vm vm = blank_vm("4.1.0");
    const rbl_layout *layout = vm.layout;
    const rbl_addr returns[] = {SLOT + RBL_WORD, RBL_ZJIT_C_FRAME, 0};
    const rbl_vm_raw_frame expected[] = {{.pc = PC, .iseq = ISEQ}, {0}, {.pc = STALE, .iseq = STALE}};
    put(SLOT, 0, JIT_FRAME, RBL_WORD);
    put(JIT_FRAME, layout->jit_frame_pc, PC, RBL_WORD);
    put(JIT_FRAME, layout->jit_frame_iseq, ISEQ, RBL_WORD);
    put(BASE, layout->cfp_pc, STALE, RBL_WORD);
    put(BASE, layout->cfp_iseq, STALE, RBL_WORD);
    for (size_t i = 0; i < RBL_COUNT(returns); i++) {
        put(BASE, layout->cfp_jit_return, returns[i], RBL_WORD);
        vm.zjit_entry = NULL; /* YJIT's jit_return is an address in its code */
        CHECK_INT(rbl_vm_raw_frame_at(&vm, BASE).iseq, STALE);
        vm.zjit_entry = &ZJIT_ON;
        CHECK_INT(rbl_vm_raw_frame_at(&vm, BASE).iseq, expected[i].iseq);
        CHECK_INT(rbl_vm_raw_frame_at(&vm, BASE).pc, expected[i].pc);
        CHECK_INT(rbl_vm_jit_frame_slot(&vm, BASE), i == 0 ? SLOT : 0);
    }
}

static void from_4_1_the_names_of_ids_are_in_c_arrays(void) {
    enum { PAGES = BASE + 64, PAGE = BASE + 128, DIRECTORY = BASE + 192, LIST = BASE + 256, ID = 3, NAME = 0x7000 };
    rbl_vm vm = blank_vm("4.1.0");
    vm.symbols = BASE;
    put(BASE, RBL_SYMBOLS_IDS, PAGES, RBL_WORD);
    put(PAGES, 0, RBL_TYPE_DATA, RBL_WORD);
    put(PAGES, RBL_DATA_POINTER, DIRECTORY, RBL_WORD);
    put(DIRECTORY, 0, 1, RBL_WORD);
    put(DIRECTORY, RBL_ID_DIRECTORY_PAGES, DIRECTORY + 16, RBL_WORD);
    put(DIRECTORY + 16, 0, PAGE, RBL_WORD);
    put(DIRECTORY + 24, 0, PAGE, RBL_WORD);
    put(PAGE, 0, RBL_TYPE_DATA, RBL_WORD);
    put(PAGE, RBL_DATA_POINTER, LIST, RBL_WORD);
    put(LIST, (2 + 2 * ID + 1) * RBL_WORD, NAME, RBL_WORD); /* a size and a capacity, then a Symbol and a name each */
    CHECK_INT(rbl_vm_id_name(&vm, ID), NAME);
    CHECK_INT(rbl_vm_id_name(&vm, (RBL_IDS_PER_ARRAY + ID) << RBL_ID_SHIFT), 0);
}

static void from_4_1_only_a_global_gc_can_be_another_ractors(void) {
    enum { MAIN = BASE + 1024, OBJSPACE = BASE + 3072, OTHER = 0x7000 };
    rbl_vm vm = blank_vm("4.1.0");
    const rbl_layout *layout = vm.layout;
    vm.main_ractor = MAIN;
    put(MAIN, layout->ractor_objspace, OBJSPACE, RBL_WORD);
    put(BASE, layout->vm_lock_owner, OTHER, RBL_WORD);
    CHECK(rbl_vm_ractor_collects(&vm, MAIN) && !rbl_vm_ractor_collects(&vm, OTHER));
    put(OBJSPACE, layout->gc_global_bit / 8, 1U << layout->gc_global_bit % 8, 1);
    CHECK(!rbl_vm_ractor_collects(&vm, MAIN) && rbl_vm_ractor_collects(&vm, OTHER));
}

int main(void) {
    RUN(the_likeliest_table_is_the_newest_that_is_not_too_new);
    RUN(each_c_library_has_its_own_table);
    RUN(corrupt_memory_neither_crashes_nor_loops);
    RUN(ruby_2_5_has_a_holder_only_while_the_gvl_is_taken_and_no_queue);
    RUN(a_ruby_without_compaction_never_compacts);
    RUN(lines_without_an_index_are_found_by_position);
    RUN(under_zjit_the_pc_and_iseq_are_those_of_the_jit_frame);
    RUN(from_4_1_the_names_of_ids_are_in_c_arrays);
    RUN(from_4_1_only_a_global_gc_can_be_another_ractors);
    return check_summary();
}
