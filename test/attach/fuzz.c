/* Reads a real Ruby through randomly corrupted reads: fuzz PID RUNS. Each run is one corrupt image, made from its seed
 * and the addresses alone. The process itself is only read. */
#include "remote/layout_detect.h"
#include "remote/process_open.h"
#include "remote/stack_reader.h"
#include "support/check.h"

#include <stdio.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 20, MAX_SEEN = 1 << 12, RUNS_PER_FIT = 16 };

static struct {
    uint64_t seed, rarity; /* one word in `rarity` is wrong; 0 for none */
    uint64_t seen[MAX_SEEN];
    size_t seen_count;
} damage;

/* Pointers to real things of the wrong kind get much further than noise, and those to themselves make loops. */
static uint64_t corrupt(rbl_addr address, uint64_t word) {
    uint64_t state = rbl_mix(address) ^ rbl_mix(damage.seed);
    if (!damage.rarity && word > UINT32_MAX && damage.seen_count < MAX_SEEN) damage.seen[damage.seen_count++] = word;
    if (!damage.rarity || check_random(&state) % damage.rarity) return word;
    switch (check_below(&state, 8)) {
    case 0: return 0;
    case 1: return check_random(&state);
    case 2: return word ^ UINT64_C(1) << check_below(&state, 64);
    case 3: return address - (uint64_t)check_below(&state, 8) * RBL_WORD;
    case 4: return word + (uint64_t)check_below(&state, 32) * RBL_WORD - 128;
    case 5: return UINT64_MAX >> check_below(&state, 64);
    default: return damage.seen[check_below(&state, damage.seen_count)];
    }
}

static bool read_corrupt(void *memory, rbl_addr address, void *out, size_t len) {
    if (!rbl_memory_read(memory, address, out, len)) return false;
    for (size_t at = 0; at < len; at += RBL_WORD) {
        uint64_t word = 0;
        size_t part = len - at < RBL_WORD ? len - at : RBL_WORD;
        memcpy(&word, (char *)out + at, part);
        word = corrupt(address + at, word);
        memcpy((char *)out + at, &word, part);
    }
    return true;
}

/* Returns how many stacks were read whole. */
static size_t read_all_stacks(rbl_target *target) {
    rbl_tables tables = {0};
    rbl_thread_table table = {0};
    rbl_stack_reader *reader = rbl_stack_reader_new(target, &tables, RBL_NATIVE_NONE);
    size_t whole = 0;
    rbl_thread_table_count(&table, target, &tables);
    rbl_thread_table_prune(&table);
    rbl_thread_table_read_states(&table, target);
    for (size_t i = 0; reader && i < table.threads.len; i++) {
        rbl_stack_read_unpaused(reader, &table.threads.items[i]);
        whole += !table.threads.items[i].sample.loss;
    }
    rbl_stack_reader_free(reader);
    rbl_thread_table_free(&table);
    rbl_tables_free(&tables);
    return whole;
}

static bool fits(const rbl_target *target, const rbl_loaded_files *loaded) {
    static rbl_target copy;
    copy = *target;
    copy.interpreter = NULL;
    copy.vm.layout = &copy.layout;
    copy.vm.context = &copy.memory;
    bool fitted = rbl_layout_detect(&copy, loaded, "/nonexistent", true, NULL) == RBL_OBSTACLE_NONE;
    if (fitted) read_all_stacks(&copy);
    free(copy.interpreter);
    return fitted;
}

int main(int argc, char **argv) {
    static const uint64_t RARITIES[] = {4, 30, 100, 300, 1000};
    rbl_error error = {"usage: fuzz PID RUNS"};
    rbl_target *target = NULL;
    rbl_loaded_files loaded = {0};
    if (argc != 3 || rbl_target_open((pid_t)strtol(argv[1], NULL, 10), false, &target, &error)) {
        return puts(error.message), 1;
    }
    (void)rbl_proc_loaded(target->directory, &loaded);
    target->vm.read = read_corrupt;
    size_t threads = read_all_stacks(target);
    size_t runs = strtoul(argv[2], NULL, 10);
    size_t whole = 0;
    size_t fitted = 0;
    for (damage.seed = 1; damage.seed <= runs; damage.seed++) {
        alarm(TIMEOUT_SECONDS);
        damage.rarity = RARITIES[damage.seed % RBL_COUNT(RARITIES)];
        whole += read_all_stacks(target);
        if (damage.seed % RUNS_PER_FIT == 0) fitted += fits(target, &loaded);
    }
    printf("%zu %zu %zu %zu\n", whole, threads * runs, fitted, runs / RUNS_PER_FIT);
    rbl_loaded_files_free(&loaded);
    rbl_target_free(target);
    return 0;
}
