/* RbLens::Native::StackProfStacks: the stacks that StackProf's results are made from. Work that grows with their depth
 * is done here. A frame is the id that the results give its method, and a line. Other threads can run, and add stacks,
 * at each check for interrupts, so no pointer into a pool is kept across one. */
#include "ext_common.h"

#include "profile/tables.h"

#include <ruby/debug.h>

enum { MAX_BACKTRACE = 2048, INTERRUPT_CHECK_PERIOD = 4096 };

typedef struct {
    uint32_t method;
    int32_t line;
} method_line;

typedef struct {
    rbl_pool frames, stacks;
    VALUE methods; /* a hidden Hash from the VM's frames to ids; it keeps them from being freed or moved */
} stack_table;

static void mark_table(void *data) {
    rb_gc_mark(((stack_table *)data)->methods);
}

static void free_table(void *data) {
    stack_table *table = data;
    rbl_pool_free(&table->frames);
    rbl_pool_free(&table->stacks);
    xfree(table);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "rblens/stackprof_stacks",
                                    .function = {.dmark = mark_table, .dfree = free_table},
                                    .flags = RUBY_TYPED_FREE_IMMEDIATELY};

static VALUE allocate(VALUE class) {
    stack_table *table;
    VALUE self = TypedData_Make_Struct(class, stack_table, &TYPE, table);
    table->methods = rb_obj_hide(rb_funcall(rb_hash_new(), rb_intern("compare_by_identity"), 0));
    return self;
}

static uint32_t intern(rbl_pool *pool, const void *record, size_t size) {
    uint32_t id = rbl_pool_intern(pool, record, size);
    if (!id) rbl_raise_out_of_memory();
    return id;
}

static uint32_t add_frame(stack_table *table, VALUE method, int32_t line) {
    return intern(&table->frames, &(method_line){NUM2UINT(method), line}, sizeof(method_line));
}

static uint32_t add_stack(stack_table *table, uint32_t parent, uint32_t frame) {
    return intern(&table->stacks, &(rbl_stack){parent, frame}, sizeof(rbl_stack));
}

static rbl_stack stack_at(const stack_table *table, uint32_t id) {
    return *(const rbl_stack *)rbl_pool_get(&table->stacks, id, sizeof(rbl_stack));
}

static method_line frame_at(const stack_table *table, uint32_t id) {
    return *(const method_line *)rbl_pool_get(&table->frames, id, sizeof(method_line));
}

static uint32_t checked_id(uint32_t id, size_t last) {
    if (id == 0 || id > last) rb_raise(rb_eIndexError, "no entry %u in a table of %zu", (unsigned)id, last);
    return id;
}

/* Zeroed memory that the GC frees if an interrupt raises. */
static void *zeroed(volatile VALUE *owner, size_t count, size_t size) {
    return memset(rb_alloc_tmp_buffer2(owner, (long)count + 1, size), 0, (count + 1) * size);
}

/* Adds the caller's stack with the method `leaf` on top, and returns its id. The block gets the name, file and first
 * line of each new method, and gives its id, or nil to leave it out. */
static VALUE add_current(VALUE self, VALUE leaf) {
    stack_table *table = rb_check_typeddata(self, &TYPE);
    VALUE frames[MAX_BACKTRACE];
    int lines[MAX_BACKTRACE];
    uint32_t stack = 0;
    for (int i = rb_profile_frames(0, MAX_BACKTRACE, frames, lines) - 1; i >= 0; i--) {
        VALUE method = rb_hash_lookup2(table->methods, frames[i], Qundef);
        if (method == Qundef) {
            method = rb_yield_values(3, rb_obj_as_string(rb_profile_frame_full_label(frames[i])),
                                     rb_profile_frame_path(frames[i]), rb_profile_frame_first_lineno(frames[i]));
            rb_hash_aset(table->methods, frames[i], method);
        }
        if (!NIL_P(method)) stack = add_stack(table, stack, add_frame(table, method, lines[i]));
    }
    return UINT2NUM(add_stack(table, stack, add_frame(table, leaf, 0)));
}

/* Adds the stacks that Native.samples packed, given the method and line of each of their frames. Returns their ids. */
static VALUE add_packed(VALUE self, VALUE packed, VALUE frames) {
    stack_table *table = rb_check_typeddata(self, &TYPE);
    packed = rb_str_new_frozen(StringValue(packed));
    Check_Type(frames, T_ARRAY);
    size_t frame_count = (size_t)RARRAY_LEN(frames) / 2;
    volatile VALUE owner = 0;
    uint32_t *frame_ids = zeroed(&owner, frame_count, sizeof *frame_ids);
    for (long i = 0; i < (long)frame_count; i++)
        frame_ids[i + 1] = add_frame(table, rb_ary_entry(frames, 2 * i), NUM2INT(rb_ary_entry(frames, 2 * i + 1)));
    size_t count = (size_t)RSTRING_LEN(packed) / sizeof(rbl_stack);
    VALUE ids = rb_ary_new_capa((long)count + 1);
    rb_ary_push(ids, INT2FIX(0));
    for (size_t i = 0; i < count; i++) {
        rbl_stack stack;
        memcpy(&stack, RSTRING_PTR(packed) + i * sizeof stack, sizeof stack);
        uint32_t parent = NUM2UINT(rb_ary_entry(ids, stack.parent));
        rb_ary_push(ids, UINT2NUM(add_stack(table, parent, frame_ids[checked_id(stack.frame, frame_count)])));
        if ((i + 1) % INTERRUPT_CHECK_PERIOD == 0) rb_thread_check_ints();
    }
    rb_free_tmp_buffer(&owner);
    RB_GC_GUARD(packed);
    return ids;
}

typedef struct {
    int64_t total, self;
    long seen_in; /* the last run that counted towards `total` */
} counts;

/* `runs` is a stack and a count, over and over. Returns the id, total and own samples of each method that they have, in
 * the order met from each leaf. Recursion counts once. */
static VALUE count_methods(VALUE self, VALUE runs) {
    stack_table *table = rb_check_typeddata(self, &TYPE);
    Check_Type(runs, T_ARRAY);
    uint32_t last_stack = table->stacks.last;
    uint32_t last_method = 0;
    for (uint32_t id = 1; id <= table->frames.last; id++) {
        if (frame_at(table, id).method > last_method) last_method = frame_at(table, id).method;
    }
    volatile VALUE owner = 0;
    counts *methods = zeroed(&owner, last_method, sizeof *methods);
    VALUE rows = rb_ary_new();
    for (long i = 1; i < RARRAY_LEN(runs); i += 2) {
        uint32_t leaf = checked_id(NUM2UINT(rb_ary_entry(runs, i - 1)), last_stack);
        int64_t count = NUM2LL(rb_ary_entry(runs, i));
        methods[frame_at(table, stack_at(table, leaf).frame).method].self += count;
        for (uint32_t id = leaf; id; id = stack_at(table, id).parent) {
            uint32_t method = frame_at(table, stack_at(table, id).frame).method;
            if (!methods[method].seen_in) rb_ary_push(rows, UINT2NUM(method));
            if (methods[method].seen_in != i) methods[method].total += count;
            methods[method].seen_in = i;
        }
        rb_thread_check_ints();
    }
    for (long i = 0; i < RARRAY_LEN(rows); i++) {
        VALUE method = rb_ary_entry(rows, i);
        counts sums = methods[NUM2UINT(method)];
        rb_ary_store(rows, i, rb_ary_new_from_args(3, method, LL2NUM(sums.total), LL2NUM(sums.self)));
    }
    rb_free_tmp_buffer(&owner);
    return rows;
}

/* The samples of a frame under one caller. They wait here while its caller stays the same, which spares the Hash. */
typedef struct {
    uint64_t key;
    int64_t samples;
} pending_call;

static void flush_call(VALUE calls, pending_call *call) {
    if (call->samples == 0) return;
    VALUE key = ULL2NUM(call->key);
    rb_hash_aset(calls, key, LL2NUM(NUM2LL(rb_hash_lookup2(calls, key, INT2FIX(0))) + call->samples));
    call->samples = 0;
}

/* For such `runs`, returns the method, line, total and own samples of each line, and a Hash of the samples of each
 * call, whose key has the caller above bit 31 and the callee below. Recursion counts each time. */
static VALUE count_lines_and_calls(VALUE self, VALUE runs) {
    stack_table *table = rb_check_typeddata(self, &TYPE);
    Check_Type(runs, T_ARRAY);
    uint32_t last_stack = table->stacks.last;
    uint32_t last_frame = table->frames.last;
    volatile VALUE owners[3] = {0};
    pending_call *pending = zeroed(&owners[2], last_frame, sizeof *pending);
    int64_t *totals = zeroed(&owners[0], last_stack, sizeof *totals);
    counts *frames = zeroed(&owners[1], last_frame, sizeof *frames);
    for (long i = 1; i < RARRAY_LEN(runs); i += 2) {
        uint32_t leaf = checked_id(NUM2UINT(rb_ary_entry(runs, i - 1)), last_stack);
        int64_t count = NUM2LL(rb_ary_entry(runs, i));
        totals[leaf] += count;
        frames[stack_at(table, leaf).frame].self += count;
    }
    VALUE calls = rb_hash_new();
    for (uint32_t id = last_stack; id > 0; id--) {
        if (id % INTERRUPT_CHECK_PERIOD == 0) rb_thread_check_ints();
        rbl_stack stack = stack_at(table, id);
        totals[stack.parent] += totals[id];
        frames[stack.frame].total += totals[id];
        if (!stack.parent || totals[id] == 0) continue;
        uint64_t caller = frame_at(table, stack_at(table, stack.parent).frame).method;
        uint64_t key = caller << 31 | frame_at(table, stack.frame).method;
        pending_call *call = &pending[stack.frame];
        if (call->key != key) flush_call(calls, call);
        *call = (pending_call){key, call->samples + totals[id]};
    }
    VALUE lines = rb_ary_new();
    for (uint32_t id = 1; id <= last_frame; id++) {
        flush_call(calls, &pending[id]);
        method_line frame = frame_at(table, id);
        if (frame.line <= 0 || frames[id].total == 0) continue;
        rb_ary_push(lines, rb_ary_new_from_args(4, UINT2NUM(frame.method), INT2NUM(frame.line),
                                                LL2NUM(frames[id].total), LL2NUM(frames[id].self)));
    }
    for (size_t i = 0; i < RBL_COUNT(owners); i++) rb_free_tmp_buffer(&owners[i]);
    return rb_assoc_new(lines, calls);
}

/* For such `runs`, returns stackprof's `raw` and `raw_lines`: for each run its depth, a method or a line for each
 * frame from the root on, and its count. */
static VALUE unfold(VALUE self, VALUE runs) {
    stack_table *table = rb_check_typeddata(self, &TYPE);
    Check_Type(runs, T_ARRAY);
    uint32_t last_stack = table->stacks.last;
    volatile VALUE owners[2] = {0};
    uint32_t *depths = zeroed(&owners[0], last_stack, sizeof *depths);
    uint32_t deepest = 0;
    for (uint32_t id = 1; id <= last_stack; id++) {
        depths[id] = depths[stack_at(table, id).parent] + 1;
        if (depths[id] > deepest) deepest = depths[id];
    }
    long size = 0;
    for (long i = 1; i < RARRAY_LEN(runs); i += 2)
        size += depths[checked_id(NUM2UINT(rb_ary_entry(runs, i - 1)), last_stack)] + 2;
    VALUE raw = rb_ary_new_capa(size);
    VALUE raw_lines = rb_ary_new_capa(size);
    VALUE *methods = zeroed(&owners[1], 2 * ((size_t)deepest + 2), sizeof *methods);
    VALUE *lines = methods + deepest + 2;
    for (long i = 1; i < RARRAY_LEN(runs); i += 2) {
        uint32_t id = checked_id(NUM2UINT(rb_ary_entry(runs, i - 1)), last_stack);
        uint32_t depth = depths[id];
        methods[0] = lines[0] = UINT2NUM(depth);
        methods[depth + 1] = lines[depth + 1] = rb_ary_entry(runs, i);
        for (uint32_t at = depth; at > 0; at--, id = stack_at(table, id).parent) {
            method_line frame = frame_at(table, stack_at(table, id).frame);
            methods[at] = UINT2NUM(frame.method);
            lines[at] = INT2NUM(frame.line);
        }
        rb_ary_cat(raw, methods, (long)depth + 2);
        rb_ary_cat(raw_lines, lines, (long)depth + 2);
        rb_thread_check_ints();
    }
    rb_free_tmp_buffer(&owners[0]);
    rb_free_tmp_buffer(&owners[1]);
    return rb_assoc_new(raw, raw_lines);
}

void rbl_define_stackprof_stack_counts(VALUE native) {
    VALUE class = rb_define_class_under(native, "StackProfStacks", rb_cObject);
    rb_define_alloc_func(class, allocate);
    rb_define_method(class, "add_current", add_current, 1);
    rb_define_method(class, "add_packed", add_packed, 2);
    rb_define_method(class, "count_methods", count_methods, 1);
    rb_define_method(class, "count_lines_and_calls", count_lines_and_calls, 1);
    rb_define_method(class, "unfold", unfold, 1);
}
