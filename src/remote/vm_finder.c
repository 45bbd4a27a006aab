#include "remote/vm_finder.h"

#include "base/binary_search.h"
#include "base/text.h"
#include "remote/gc_epoch.h"
#include "vm/frame_names.h"
#include "vm/ruby_objects.h"
#include "vm/ruby_threads.h"

#include <stdio.h>

#define HIGHEST_ADDRESS (UINT64_C(1) << 56)

enum { LOWEST_POINTER = 1 << 16, FEWEST_SYMBOLS = 300, MOST_SYMBOLS = 1 << 28, MAX_CANDIDATES = 1 << 18 };
enum { CHECKED_FRAMES = 32, CHECKED_THREADS = 16, LAST_SPECIAL = 0x34, OBJECT_CLASS = RBL_WORD, MOST_LINES = 1 << 24 };

static bool is_pointer(uint64_t word) {
    return word >= LOWEST_POINTER && word < HIGHEST_ADDRESS && word % RBL_WORD == 0;
}

static int by_address(const void *a, const void *b) {
    return rbl_compare(*(const rbl_addr *)a, *(const rbl_addr *)b);
}

static bool is_constant(const rbl_image *image, rbl_addr address) {
    for (const rbl_load_segment *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        if (address >= segment->start && address < segment->end) return !segment->writable;
    }
    return false;
}

/* Ruby's symbol table begins with a count and two pointers. The candidates are sorted so that each page is read
 * once. */
void rbl_vm_candidates_gather(const rbl_vm *vm, const rbl_image *image, rbl_vm_candidates *out) {
    for (const rbl_load_segment *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        rbl_addr at = (segment->start + RBL_WORD - 1) & ~(rbl_addr)(RBL_WORD - 1);
        for (uint64_t word = 0; segment->writable && at < segment->end && out->pointers.len < MAX_CANDIDATES;
             at += RBL_WORD) {
            if (!rbl_vm_read(vm, at, &word, sizeof word)) break;
            if (!is_pointer(word) || is_constant(image, word) || !RBL_VEC_PUSH(&out->pointers, word)) continue;
            uint64_t count = rbl_vm_word(vm, at, -RBL_SYMBOLS_IDS);
            if (count >= FEWEST_SYMBOLS && count <= MOST_SYMBOLS)
                (void)RBL_VEC_PUSH(&out->tables, at - RBL_SYMBOLS_IDS);
        }
    }
    if (out->pointers.len) qsort(out->pointers.items, out->pointers.len, sizeof(rbl_addr), by_address);
}

void rbl_vm_candidates_free(rbl_vm_candidates *candidates) {
    RBL_VEC_FREE(&candidates->pointers);
    RBL_VEC_FREE(&candidates->tables);
}

static rbl_addr main_thread(const rbl_vm *vm) {
    rbl_addr thread = rbl_vm_word(vm, vm->address, vm->layout->vm_main_thread);
    return is_pointer(thread) && rbl_vm_word(vm, thread, vm->layout->th_vm) == vm->address ? thread : 0;
}

static bool is_thread_of(const rbl_vm *vm, rbl_addr thread, rbl_addr ractor_addr) {
    rbl_addr name = rbl_vm_word(vm, thread, vm->layout->th_name);
    return rbl_vm_word(vm, thread, vm->layout->th_vm) == vm->address &&
           rbl_vm_thread_at(vm, thread).ractor_addr == ractor_addr &&
           ((name && name <= LAST_SPECIAL) || rbl_vm_is(vm, name, RBL_TYPE_STRING));
}

static bool begins_with_threads(const rbl_vm *vm, rbl_vm_list list, rbl_addr ractor_addr) {
    rbl_addr thread = 0;
    while (list.steps < CHECKED_THREADS && (thread = rbl_vm_list_next(vm, &list))) {
        if (!is_thread_of(vm, thread, ractor_addr)) return false;
    }
    return !list.torn;
}

static bool threads_fit(const rbl_vm *vm) {
    rbl_addr main = main_thread(vm);
    rbl_vm_thread thread = rbl_vm_thread_at(vm, main);
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    rbl_vm_list threads = rbl_vm_ractor_threads(vm, thread.ractor_addr);
    rbl_addr holder = rbl_vm_ractor_holder(vm, thread.ractor_addr);
    return thread.pthread && thread.ractor > 0 && rbl_vm_list_next(vm, &ractors) == thread.ractor_addr &&
           is_thread_of(vm, main, thread.ractor_addr) && (!holder || is_thread_of(vm, holder, thread.ractor_addr)) &&
           begins_with_threads(vm, threads, thread.ractor_addr) && rbl_vm_list_next(vm, &threads) &&
           begins_with_threads(vm, rbl_vm_ractor_waiters(vm, thread.ractor_addr), thread.ractor_addr);
}

static bool find_symbols(rbl_vm *vm, const rbl_vm_candidates *candidates) {
    for (size_t i = 0; i < candidates->tables.len; i++) {
        vm->symbols = candidates->tables.items[i];
        if (rbl_vm_is_symbol_table(vm, vm->symbols)) return true;
    }
    return false;
}

/* Checks that the main thread's class is named Thread, unless the program has given the thread a singleton class. */
static bool classes_fit(const rbl_vm *vm, rbl_buf *scratch) {
    rbl_addr class = rbl_vm_word(vm, rbl_vm_thread_at(vm, main_thread(vm)).object, OBJECT_CLASS);
    if (!rbl_vm_is(vm, class, RBL_TYPE_CLASS)) return false;
    scratch->len = 0;
    rbl_vm_owner_prefix(vm, class, scratch);
    return rbl_text_is(rbl_buf_text(scratch), "Thread#") ||
           rbl_vm_flags(vm, class) & (uint64_t)vm->layout->singleton_flag;
}

/* Checks that a frame can be named, and that a method's iseq label matches the name in its definition. */
static bool frame_fits(const rbl_vm *vm, const rbl_vm_frame *frame, rbl_vm_function *function) {
    const rbl_layout *layout = vm->layout;
    if (!frame->iseq && !frame->method) return true;
    if (!rbl_vm_describe(vm, frame, function)) return false;
    if (!frame->iseq) return true;
    int32_t line = rbl_vm_line(vm, frame);
    rbl_addr body = rbl_vm_word(vm, frame->iseq, layout->iseq_body);
    if (frame->pc && (line < function->first_line || (int64_t)line - function->first_line > MOST_LINES)) return false;
    if (rbl_vm_u32(vm, body, layout->body_type) != RBL_ISEQ_METHOD) return true;
    rbl_addr definition = rbl_vm_word(vm, frame->method, layout->method_definition);
    rbl_buf *name = &function->path;
    name->len = 0;
    return rbl_vm_string(vm, rbl_vm_id_name(vm, rbl_vm_word(vm, definition, layout->definition_id)), name) &&
           name->len <= function->name.len &&
           memcmp(function->name.items + function->name.len - name->len, name->items, name->len) == 0;
}

/* Checks the oldest frames, which change least. The root frame has an iseq only in the main fiber, after boot. */
static bool frames_fit(const rbl_vm *vm, bool strict, rbl_vm_function *function) {
    rbl_vm_raw_frame raw[CHECKED_FRAMES];
    rbl_vm_frame frames[CHECKED_FRAMES];
    rbl_vm_walk walk = {raw, frames, 0, 0};
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, main_thread(vm), &stack)) return false;
    if (stack.top == stack.root) {
        rbl_vm_frame root = {.iseq = rbl_vm_raw_frame_at(vm, stack.root).iseq};
        return root.iseq && frame_fits(vm, &root, function);
    }
    uint64_t size = (uint64_t)vm->layout->cfp_size;
    int64_t depth = (int64_t)((stack.root - stack.top) / size);
    stack.top = stack.root - (uint64_t)rbl_clamp(depth - 1, 1, strict ? CHECKED_FRAMES : 1) * size;
    if (!rbl_vm_walk_stack(vm, &stack, 0, &walk)) return false;
    for (uint32_t i = 0; i < walk.depth; i++) {
        if (!strict || depth == 1) frames[i].pc = 0;
        if (!frame_fits(vm, &frames[i], function)) return false;
    }
    return true;
}

static const char *check(rbl_vm *vm, const rbl_vm_candidates *candidates, bool strict) {
    if (!threads_fit(vm)) return "its threads";
    vm->main_ractor = rbl_vm_thread_at(vm, main_thread(vm)).ractor_addr;
    if (!rbl_vm_epoch_is_sound(vm)) return "its garbage collector";
    if (!find_symbols(vm, candidates)) return "its symbols";
    rbl_vm_function function = {0};
    const char *mismatch = NULL;
    if (!classes_fit(vm, &function.name)) mismatch = "its classes";
    if (!mismatch && !frames_fit(vm, strict, &function)) mismatch = "its stack frames";
    rbl_buf_free(&function.name);
    rbl_buf_free(&function.path);
    return mismatch;
}

const char *rbl_vm_find(rbl_vm *vm, const rbl_vm_candidates *candidates, bool strict) {
    const char *mismatch = "its VM";
    vm->address = 0;
    for (size_t i = 0; mismatch && i < candidates->pointers.len; i++) {
        if (candidates->pointers.items[i] == vm->address) continue;
        vm->address = candidates->pointers.items[i];
        if (main_thread(vm)) mismatch = check(vm, candidates, strict);
    }
    return mismatch;
}

rbl_addr rbl_vm_find_pointer(const rbl_vm *vm, const rbl_image *image) {
    rbl_addr found = 0;
    for (const rbl_load_segment *segment = image->segments; segment < image->segments + image->segment_count;
         segment++) {
        rbl_addr at = (segment->start + RBL_WORD - 1) & ~(rbl_addr)(RBL_WORD - 1);
        for (uint64_t word = 0; segment->writable && at < segment->end && rbl_vm_read(vm, at, &word, sizeof word);
             at += RBL_WORD) {
            if (word == vm->address && found) return 0;
            if (word == vm->address) found = at;
        }
    }
    return found;
}

/* Minor versions are numbered in tens here: 2.7 is 27. */
const rbl_layout *rbl_layout_near(const char *version, rbl_libcs libcs, size_t rank) {
    enum { LAST = 99 };
    char *rest = NULL;
    long own = rbl_clamp(strtol(version, &rest, 10), 0, 9) * 10;
    own = *rest == '.' ? own + rbl_clamp(strtol(rest + 1, NULL, 10), 0, 9) : LAST;
    for (long step = 2; step <= 2L * LAST + 1; step++) {
        long other = step % 2 ? own + step / 2 : own - step / 2;
        char name[RBL_VERSION_SIZE];
        if (other < 0 || snprintf(name, sizeof name, "%ld.%ld.%d", other / 10, other % 10, other < own ? 999 : 0) < 0) {
            continue;
        }
        const rbl_layout *layout = NULL;
        for (size_t i = 0; (layout = rbl_layout_for(name, libcs, i)); i++) {
            if (rank-- == 0) return layout;
        }
    }
    return NULL;
}
