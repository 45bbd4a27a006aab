#include "vm/frame_names.h"

#include "vm/ruby_objects.h"

#include <stdio.h>

enum { MAX_NESTING = 1 << 14, MAX_PROC_CHAIN = 16 };

/* The line table's index gives the rank of a position among those that begin an entry. The first 54 positions have
 * their ranks packed nine to a word; the rest are in blocks of 512 bits, each with a rank for every 64. */
enum { DIRECT_POSITIONS = 54, DIRECT_PER_WORD = 9, DIRECT_BITS = 7 };
enum { BLOCK_POSITIONS = 512, BLOCK_SIZE = 80, BLOCK_RANKS = 8, BLOCK_BITS = 16, RANK_BITS = 9 };

static rbl_addr body_of(const rbl_vm *vm, rbl_addr iseq) {
    return rbl_vm_is_imemo(vm, iseq, RBL_IMEMO_ISEQ) ? rbl_vm_word(vm, iseq, vm->layout->iseq_body) : 0;
}

static uint32_t type_of(const rbl_vm *vm, rbl_addr body) {
    return rbl_vm_u32(vm, body, vm->layout->body_type);
}

bool rbl_vm_is_clause(const rbl_vm *vm, rbl_addr iseq) {
    uint32_t type = type_of(vm, body_of(vm, iseq));
    return type == RBL_ISEQ_RESCUE || type == RBL_ISEQ_ENSURE;
}

static void put_block_prefix(rbl_buf *out, int levels) {
    char prefix[48] = "block in ";
    if (levels > 1) (void)snprintf(prefix, sizeof prefix, "block (%d levels) in ", levels);
    rbl_buf_puts(out, prefix);
}

/* The body of the block that define_method made into `method`; 0 for any other method. */
static rbl_addr bmethod_body(const rbl_vm *vm, rbl_addr method) {
    rbl_addr definition = rbl_vm_word(vm, method, vm->layout->method_definition);
    if ((rbl_vm_u32(vm, definition, 0) & RBL_DEFINITION_TYPE_MASK) != RBL_DEFINITION_BMETHOD) return 0;
    rbl_addr proc = rbl_vm_word(vm, definition, RBL_DEFINITION_PROC);
    for (int steps = 0; steps < MAX_PROC_CHAIN && rbl_vm_is(vm, proc, RBL_TYPE_DATA); steps++) {
        rbl_addr block = rbl_vm_word(vm, proc, RBL_DATA_POINTER);
        if (rbl_vm_u32(vm, block, RBL_BLOCK_TYPE) != RBL_BLOCK_TYPE_PROC)
            return body_of(vm, rbl_vm_word(vm, block, RBL_BLOCK_CODE));
        proc = rbl_vm_word(vm, block, RBL_BLOCK_PROC);
    }
    return 0;
}

static bool put_owner(const rbl_vm *vm, rbl_addr method, rbl_buf *out) {
    return rbl_vm_owner_prefix(vm, rbl_vm_word(vm, method, vm->layout->method_owner), out);
}

static bool put_method_name(const rbl_vm *vm, rbl_addr method, rbl_buf *out) {
    rbl_addr definition = rbl_vm_word(vm, method, vm->layout->method_definition);
    return put_owner(vm, method, out) &&
           rbl_vm_string(vm, rbl_vm_id_name(vm, rbl_vm_word(vm, definition, vm->layout->definition_id)), out);
}

/* Climbs from a block, clause or eval to the method, class body or file that holds it, counting the blocks. */
static bool put_label(const rbl_vm *vm, rbl_addr body, rbl_addr method, rbl_buf *out) {
    const rbl_layout *layout = vm->layout;
    rbl_addr bmethod = type_of(vm, body) == RBL_ISEQ_METHOD ? 0 : bmethod_body(vm, method);
    int levels = 0;
    for (int steps = 0; body && steps < MAX_NESTING; steps++) {
        uint32_t type = type_of(vm, body);
        bool block = type == RBL_ISEQ_BLOCK || type == RBL_ISEQ_PLAIN;
        bool nested = block || type == RBL_ISEQ_RESCUE || type == RBL_ISEQ_ENSURE || type == RBL_ISEQ_EVAL;
        rbl_addr parent = nested && body != bmethod ? rbl_vm_word(vm, body, layout->body_parent) : 0;
        if (!parent) {
            if (levels > 0) put_block_prefix(out, levels);
            if (body == bmethod) return put_method_name(vm, method, out);
            if (type == RBL_ISEQ_METHOD && !put_owner(vm, method, out)) return false;
            return rbl_vm_string(vm, rbl_vm_word(vm, body, layout->body_label), out);
        }
        if (type == RBL_ISEQ_BLOCK) levels++;
        body = body_of(vm, parent);
    }
    return false;
}

static bool describe_code(const rbl_vm *vm, rbl_addr body, rbl_addr method, rbl_vm_function *out) {
    const rbl_layout *layout = vm->layout;
    out->first_line = layout->first_line_is_fixnum ? (int32_t)(rbl_vm_word(vm, body, layout->body_first_line) >> 1)
                                                   : (int32_t)rbl_vm_u32(vm, body, layout->body_first_line);
    /* The path object is either the path, or an array of the path and the real path. */
    rbl_addr path = rbl_vm_word(vm, body, layout->body_path);
    if (rbl_vm_is(vm, path, RBL_TYPE_ARRAY)) path = rbl_vm_array_item(vm, path, 0);
    return rbl_vm_string(vm, path, &out->path) && put_label(vm, body, method, &out->name);
}

bool rbl_vm_describe(const rbl_vm *vm, const rbl_vm_frame *frame, rbl_vm_function *out) {
    out->name.len = out->path.len = 0;
    out->first_line = 0;
    if (frame->method && !rbl_vm_is_imemo(vm, frame->method, RBL_IMEMO_METHOD)) return false;
    out->handler = frame->iseq && rbl_vm_is_clause(vm, frame->iseq);
    bool described = frame->iseq ? describe_code(vm, body_of(vm, frame->iseq), frame->method, out)
                                 : put_method_name(vm, frame->method, &out->name);
    return described && !out->name.failed;
}

static uint64_t rank_of(const rbl_vm *vm, rbl_addr index, uint64_t position) {
    if (position < DIRECT_POSITIONS) {
        uint64_t ranks = rbl_vm_word(vm, index, (int64_t)(position / DIRECT_PER_WORD * RBL_WORD));
        return ranks >> (position % DIRECT_PER_WORD * DIRECT_BITS) & ((1U << DIRECT_BITS) - 1);
    }
    position -= DIRECT_POSITIONS;
    rbl_addr block = index + (uint64_t)DIRECT_POSITIONS / DIRECT_PER_WORD * RBL_WORD;
    block += position / BLOCK_POSITIONS * BLOCK_SIZE;
    uint64_t word = position % BLOCK_POSITIONS / 64;
    uint64_t rank = rbl_vm_u32(vm, block, 0);
    if (word > 0) rank += rbl_vm_word(vm, block, BLOCK_RANKS) >> ((word - 1) * RANK_BITS) & ((1U << RANK_BITS) - 1);
    uint64_t bits = rbl_vm_word(vm, block + word * RBL_WORD, BLOCK_BITS) << (63 - position % 64);
    return rank + (uint64_t)__builtin_popcountll(bits);
}

/* 2.5 has no index: its entries hold their positions, which rise. */
static uint64_t search_rank(const rbl_vm *vm, rbl_addr entries, uint64_t count, uint64_t position) {
    const rbl_layout *layout = vm->layout;
    uint64_t low = 1;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (rbl_vm_u32(vm, entries + middle * (uint64_t)layout->line_size, layout->line_position) <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static rbl_addr line_entry(const rbl_vm *vm, const rbl_vm_frame *frame) {
    const rbl_layout *layout = vm->layout;
    rbl_addr body = frame->pc ? body_of(vm, frame->iseq) : 0;
    uint64_t position = (frame->pc - rbl_vm_word(vm, body, layout->body_code)) / RBL_WORD;
    if (!body || position > rbl_vm_u32(vm, body, layout->body_words)) return 0;
    if (position > 0) position--; /* the pc is already past the instruction that runs */

    uint64_t count = rbl_vm_u32(vm, body, layout->body_line_count);
    rbl_addr entries = rbl_vm_word(vm, body, layout->body_lines);
    uint64_t rank = count;
    if (count > 1) {
        rank = layout->body_line_index < 0 ? search_rank(vm, entries, count, position)
                                           : rank_of(vm, rbl_vm_word(vm, body, layout->body_line_index), position);
    }
    if (rank == 0 || rank > count) return 0;
    return entries + (rank - 1) * (uint64_t)layout->line_size;
}

int32_t rbl_vm_line(const rbl_vm *vm, const rbl_vm_frame *frame) {
    return (int32_t)rbl_vm_u32(vm, line_entry(vm, frame), vm->layout->line_number);
}

/* A jump's last word is the distance from its end to its target. Another instruction's operand may equal that distance,
 * which only costs a line. Backward jumps lead into loops, and the line before a loop's body has run. */
static bool is_jump_target(const rbl_vm *vm, rbl_addr iseq, rbl_addr target, int32_t line) {
    enum { LONGEST_SEARCH = 1 << 16 };
    uint64_t position = (target - rbl_vm_word(vm, body_of(vm, iseq), vm->layout->body_code)) / RBL_WORD;
    for (uint64_t distance = 1; distance < position; distance++) {
        rbl_vm_frame source = {.iseq = iseq, .pc = target - distance * RBL_WORD};
        if (distance > LONGEST_SEARCH) return true;
        if (rbl_vm_word(vm, source.pc, -RBL_WORD) == distance && rbl_vm_line(vm, &source) != line) return true;
    }
    return false;
}

/* Whether an instruction that is not on `line` begins a line entry at `pc`. An entry ends with its event flags. */
static bool begins_other_line(const rbl_vm *vm, rbl_addr iseq, rbl_addr pc, int32_t line, uint32_t *events) {
    rbl_addr entry = line_entry(vm, &(rbl_vm_frame){.iseq = iseq, .pc = pc + RBL_WORD});
    *events = rbl_vm_u32(vm, entry, vm->layout->line_size - (int32_t)sizeof *events);
    return entry && entry != line_entry(vm, &(rbl_vm_frame){.iseq = iseq, .pc = pc}) &&
           (int32_t)rbl_vm_u32(vm, entry, vm->layout->line_number) != line;
}

/* A call jumps too, over the defaults of the optional arguments that it gives. Before 3.3 the instruction of a `case`
 * jumps first and adds its own size afterwards. Its targets begin no statement. */
bool rbl_vm_may_have_jumped(const rbl_vm *vm, const rbl_vm_frame *frame, int32_t line) {
    enum { LINE_EVENT = 0x1, CALL_EVENTS = 0x108, CASE_SIZE = 3 * RBL_WORD };
    rbl_addr iseq = frame->iseq;
    rbl_addr pc = frame->pc & ~(rbl_addr)RBL_PC_RUNNING;
    uint32_t events = 0;
    if (begins_other_line(vm, iseq, pc, line, &events) && (events & CALL_EVENTS || is_jump_target(vm, iseq, pc, line)))
        return true;
    return begins_other_line(vm, iseq, pc + CASE_SIZE, line, &events) && !(events & LINE_EVENT) &&
           rbl_version_is_before(vm->layout->since, "3.3") && is_jump_target(vm, iseq, pc + CASE_SIZE, line);
}

static void fetch(rbl_addr base, int64_t offset) {
    __builtin_prefetch(rbl_pointer(base + (uint64_t)offset));
}

static void fetch_through(const rbl_vm *vm, rbl_addr base, int64_t offset) {
    rbl_addr target = base >= RBL_LOWEST_ADDRESS ? rbl_vm_word(vm, base, offset) : 0;
    fetch(target, 0);
    fetch(target, 4 * (int64_t)RBL_WORD);
}

static void prefetch_name(const rbl_vm *vm, const rbl_vm_frame *frame, rbl_addr body, int step) {
    const rbl_layout *layout = vm->layout;
    rbl_addr owner = rbl_vm_word(vm, frame->method, layout->method_owner);
    if (step == 1) {
        fetch(owner, 0);
        fetch(owner, layout->class_path);
        if (!body) fetch_through(vm, frame->method, layout->method_definition);
    } else if (step == 2) {
        fetch_through(vm, body, layout->body_label);
        fetch_through(vm, body, layout->body_path);
        fetch_through(vm, body, layout->body_parent);
        if (layout->class_path >= 0) fetch_through(vm, owner, layout->class_path);
    } else if (body) {
        rbl_addr path = rbl_vm_word(vm, body, layout->body_path);
        rbl_addr parent = body_of(vm, rbl_vm_word(vm, body, layout->body_parent));
        fetch(rbl_vm_array_item(vm, path, 0), step == 3 ? 0 : 8 * (int64_t)RBL_WORD);
        fetch(parent, layout->body_label);
        fetch(parent, step == 3 ? layout->body_type : layout->body_parent);
    }
}

void rbl_vm_prefetch(const rbl_vm *vm, const rbl_vm_frame *frame, int step, bool name) {
    const rbl_layout *layout = vm->layout;
    if (step == 0) {
        fetch(frame->iseq, 0);
        fetch(frame->method, layout->method_owner);
        return;
    }
    rbl_addr body = body_of(vm, frame->iseq);
    if (name) prefetch_name(vm, frame, body, step);
    if (step == 1) {
        for (int64_t offset = 0; offset <= layout->body_parent + RBL_CACHE_LINE / 2; offset += RBL_CACHE_LINE)
            fetch(body, offset);
    } else if (step == 2) {
        fetch_through(vm, body, layout->body_line_index);
        fetch_through(vm, body, layout->body_lines);
    } else if (step == 3 && body) {
        fetch(line_entry(vm, frame), 0);
    }
}

static bool is_old(const rbl_vm *vm, rbl_addr object) {
    uint64_t old = (uint64_t)vm->layout->old_flags;
    return !object || (rbl_vm_flags(vm, object) & old) == old;
}

bool rbl_vm_frame_is_old(const rbl_vm *vm, const rbl_vm_frame *frame) {
    return is_old(vm, frame->iseq) && is_old(vm, frame->method);
}
