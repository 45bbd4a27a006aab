#include "inproc/heap_access.h"

#include "base/fault_guard.h"
#include "base/text.h"
#include "inproc/fallback_frames.h"
#include "inproc/fiber_ids.h"
#include "inproc/ring_drain.h"
#include "inproc/stack_capture.h"
#include "record/synthetic_frames.h"
#include "vm/frame_names.h"

/* Ruby exports these for its objspace extension, and has no header for them. */
size_t rb_obj_memsize_of(VALUE object);
size_t rb_gc_obj_slot_size(VALUE object);
void rb_objspace_each_objects(int (*callback)(void *start, void *end, size_t stride, void *data), void *data);

#define ANONYMOUS "(anonymous)"

enum { CLASS_SLOTS = 256, LEAF_FRAMES = 2 };

/* The stack cache and the class names are valid until the next GC, or until the tables are replaced. */
static struct {
    rbl_stack_cache cache;
    uint32_t generation;
    struct {
        VALUE class;
        rbl_string_id name;
    } names[CLASS_SLOTS];
} heap;

static RBL_VEC(VALUE) ractors;

bool rbl_heap_open(void) {
    if (heap.cache.walk.raw) return true;
    uint8_t *pages = rbl_os_pages(RBL_STACK_CACHE_SIZE);
    if (pages) rbl_stack_cache_init(&heap.cache, pages);
    heap.generation = rbl_engine.generation - 1;
    return pages != NULL;
}

void rbl_heap_close(void) {
    if (heap.cache.walk.raw) rbl_os_pages_free(heap.cache.walk.raw, RBL_STACK_CACHE_SIZE);
    heap.cache.walk.raw = NULL;
    rbl_heap_release_ractors();
}

static rbl_string_id intern(const char *name) {
    return rbl_intern_string(&rbl_engine.tables, rbl_text_of(name));
}

VALUE rbl_heap_class(VALUE object) {
    int type = (int)RB_BUILTIN_TYPE(object);
    return type == T_IMEMO || type == T_NODE || type == T_ICLASS || !RBASIC(object)->klass
               ? 0
               : rb_class_real(RBASIC(object)->klass);
}

rbl_text rbl_heap_module_name(VALUE module) {
    return rbl_heap_text(module ? rb_mod_name(module) : Qnil);
}

rbl_text rbl_heap_data_type(VALUE object) {
    const char *name = RTYPEDDATA_P(object) ? RTYPEDDATA_TYPE(object)->wrap_struct_name : NULL;
    return rbl_text_of(name ? name : "");
}

rbl_string_id rbl_heap_class_name(VALUE object) {
    VALUE class = rbl_heap_class(object);
    rbl_text name = class ? rbl_heap_module_name(class) : rbl_text_of("(internal)");
    return rbl_intern_string(&rbl_engine.tables,
                             name.len == 0 || rbl_text_starts(name, "#<") ? rbl_text_of(ANONYMOUS) : name);
}

/* No Ruby method is called. An anonymous class is not cached, since it may get a name later. */
static rbl_string_id name_class(VALUE object) {
    int type = (int)RB_BUILTIN_TYPE(object);
    VALUE class = type == T_IMEMO || type == T_NODE || type == T_ICLASS ? 0 : RBASIC(object)->klass;
    size_t slot = rbl_mix(class) % CLASS_SLOTS;
    if (heap.names[slot].name && heap.names[slot].class == class) return heap.names[slot].name;
    rbl_string_id name = rbl_heap_class_name(object);
    if (rbl_text_is(rbl_string_at(&rbl_engine.tables, name), ANONYMOUS)) return name;
    heap.names[slot].class = class;
    return heap.names[slot].name = name;
}

typedef struct {
    const rbl_inproc_thread *thread;
    bool leaf_only;
    rbl_resolved stack;
    rbl_vm_fiber fiber;
    rbl_loss_reason loss;
} stack_read;

/* The index of the Ruby frame that is LEAF_FRAMES from the top, counting neither C methods nor rescue and ensure
 * clauses; else 0. */
static uint32_t find_leaf_frames(const rbl_vm_walk *walk) {
    uint32_t first = walk->depth - 1;
    for (uint32_t found = 0; first > 0; first--) {
        const rbl_vm_frame *frame = &walk->frames[first];
        if (frame->iseq && !rbl_vm_is_clause(&rbl_engine.vm, frame->iseq) && ++found == LEAF_FRAMES) break;
    }
    return first;
}

static bool read_stack(void *argument) {
    stack_read *read = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_walk *walk = &heap.cache.walk;
    rbl_vm_stack stack;
    read->loss = RBL_LOSS_NO_FRAMES;
    if (!rbl_vm_stack_of(vm, read->thread->address, &stack) || stack.top == stack.root) return false;
    read->loss = RBL_LOSS_TORN;
    stack.true_pc = rbl_vm_raw_frame_at(vm, stack.top).pc; /* a JIT saves it before it allocates or raises */
    if (!rbl_vm_walk_stack(vm, &stack, 0, walk)) return false;
    read->fiber = rbl_vm_fiber_of(vm, read->thread->address, &stack);

    uint32_t top = walk->depth - 1;
    uint32_t kept = walk->kept < top ? walk->kept : top;
    read->loss = RBL_LOSS_UNNAMED;
    if (read->leaf_only) kept = find_leaf_frames(walk);
    if (kept && read->leaf_only) {
        if (!rbl_resolver_push(rbl_engine.resolver, &(rbl_vm_frame){.pc = RBL_PC_TRUNCATED}, 1, &read->stack,
                               &(rbl_resolved){0}))
            return false;
        walk->depth = 0;
    } else if (kept) {
        read->stack = heap.cache.stacks[kept - 1];
    }
    if (!rbl_resolver_push(rbl_engine.resolver, walk->frames + kept, top + 1 - kept, &read->stack,
                           heap.cache.stacks + kept))
        return false;
    read->loss = read->stack.stack ? RBL_LOSS_NONE : RBL_LOSS_NO_FRAMES;
    return true;
}

static stack_read read_own_stack(const rbl_inproc_thread *thread, bool leaf_only, bool moving) {
    if (heap.cache.gc_epoch != rbl_engine.gc_epoch || heap.generation != rbl_engine.generation) {
        heap.cache.gc_epoch = rbl_engine.gc_epoch;
        heap.generation = rbl_engine.generation;
        heap.cache.walk.depth = 0;
        memset(heap.names, 0, sizeof heap.names);
    }
    stack_read read = {.thread = thread, .leaf_only = leaf_only, .loss = RBL_LOSS_STALE};
    if (!rbl_engine.vm.layout) {
        read.loss = rbl_fallback_frames_read(thread->object, false, &read.stack);
        if (!read.loss && !read.stack.stack) read.loss = RBL_LOSS_NO_FRAMES;
        read.stack.hiding |= thread->in_fallback_job;
    } else if (moving || !rbl_guarded(read_stack, &read)) {
        heap.cache.walk.depth = 0;
        read.stack = (rbl_resolved){0};
    }
    return read;
}

rbl_stack_id rbl_heap_call_site(const rbl_inproc_thread *thread, bool leaf_only) {
    stack_read read = read_own_stack(thread, leaf_only, rbl_heap_is_moving());
    return read.loss ? 0 : read.stack.stack;
}

bool rbl_heap_describe(rbl_inproc_thread *thread, VALUE object, bool leaf_only, rbl_alloc_site *site) {
    bool moving = rbl_engine.vm.layout && rbl_heap_is_moving();
    stack_read read = read_own_stack(thread, leaf_only, moving);
    if (read.stack.hiding) return false;
    *site = (rbl_alloc_site){.stack = read.loss ? rbl_push_lost(&rbl_engine.tables, 0) : read.stack.stack,
                             .labels = rbl_drain_labels(thread),
                             .class_name = moving ? intern(RBL_NAME_LOST) : name_class(object),
                             .fiber = rbl_fiber_ids_get(read.fiber),
                             .loss = read.loss,
                             .request = thread->drained.request};
    return true;
}

int64_t rbl_heap_size(VALUE object) {
    return (int64_t)rb_obj_memsize_of(object);
}

/* For the other types, rb_obj_memsize_of expects a fully initialised object. */
int64_t rbl_heap_young_size(VALUE object) {
    switch (RB_BUILTIN_TYPE(object)) {
    case T_STRING:
    case T_ARRAY:
    case T_HASH:
    case T_OBJECT:
    case T_STRUCT:
    case T_BIGNUM: return rbl_heap_size(object);
    default: break;
    }
#if RBL_RUBY >= 302
    return (int64_t)rb_gc_obj_slot_size(object);
#else
    return 5 * sizeof(VALUE);
#endif
}

VALUE rbl_heap_shared_root(VALUE object) {
    if (!RB_FL_TEST_RAW(object, RUBY_ELTS_SHARED) || !rbl_heap_may_have_buffer(object)) return 0;
    if (RB_BUILTIN_TYPE(object) == T_STRING) return RSTRING(object)->as.heap.aux.shared;
    return RB_BUILTIN_TYPE(object) == T_ARRAY ? RARRAY(object)->as.heap.aux.shared_root : 0;
}

static bool locate(void *object) {
    *(VALUE *)object = rb_gc_location(*(VALUE *)object);
    return true;
}

uint64_t rbl_heap_locate(uint64_t address) {
    VALUE object = (VALUE)address;
    return rbl_guarded(locate, &object) ? object : 0;
}

void rbl_heap_collect(void) {
    bool disabled = RTEST(rb_gc_enable());
    rb_gc();
    if (disabled) rb_gc_disable();
}

typedef struct {
    void (*visit)(VALUE object, void *context);
    void *context;
} visitor;

static int visit_page(void *start, void *end, size_t stride, void *argument) {
    const visitor *read = argument;
    for (VALUE object = (VALUE)start; object < (VALUE)end; object += stride) {
        if (rbl_heap_is_object(object)) read->visit(object, read->context);
    }
    return 0;
}

void rbl_heap_each(void (*visit)(VALUE object, void *context), void *context) {
    rb_objspace_each_objects(visit_page, &(visitor){visit, context});
}

static void keep_if_ractor(VALUE object, void *unused) {
    (void)unused;
    if (RB_BUILTIN_TYPE(object) == T_DATA && rbl_text_is(rbl_heap_data_type(object), "ractor"))
        (void)RBL_VEC_PUSH(&ractors, object);
}

size_t rbl_heap_keep_ractors(void) {
    ractors.len = 0;
    if (RBL_RUBY >= 300 && RBL_RUBY < 400) rbl_heap_each(keep_if_ractor, NULL);
    return ractors.len;
}

void rbl_heap_release_ractors(void) {
    RBL_VEC_FREE(&ractors);
}

void rbl_heap_mark_ractors(void) {
    for (size_t i = 0; i < ractors.len; i++) rb_gc_mark(ractors.items[i]);
}

int64_t rbl_heap_count(void) {
    return (int64_t)rb_gc_stat(ID2SYM(rb_intern("total_allocated_objects")));
}
