/* What Ruby's event hooks read from the heap, and from the stack of a thread that is allocating or raising. Nothing
 * here allocates an object or calls a method. All of it runs with the GVL. */
#ifndef RBL_INPROC_HEAP_ACCESS_H
#define RBL_INPROC_HEAP_ACCESS_H

#include "inproc/ruby_compat.h"
#include "inproc/thread_registry.h"
#include "record/alloc_sites.h"

/* False when memory runs out. */
bool rbl_heap_open(void);
void rbl_heap_close(void);

/* Fills in `site`, except its thread and slice, for an object that the calling `thread` has just allocated or is
 * raising. False if the profiler's own code allocated or raised it. With `leaf_only` and a layout, the stack is
 * `(truncated)` below its top two Ruby frames. The caller holds the `drain` lock. */
bool rbl_heap_describe(rbl_inproc_thread *thread, VALUE object, bool leaf_only, rbl_alloc_site *site);

/* The calling thread's stack without the profiler's own frames, or 0. It needs a layout, and the `drain` lock. */
rbl_stack_id rbl_heap_call_site(const rbl_inproc_thread *thread, bool leaf_only);

/* The size of an object that may not be initialised yet: its slot, plus the malloc'd memory of the built-in types. */
int64_t rbl_heap_young_size(VALUE object);

/* The name of the object's class. The caller holds the `drain` lock. */
rbl_string_id rbl_heap_class_name(VALUE object);

/* 0 for an internal object. */
VALUE rbl_heap_class(VALUE object);

/* These texts are empty where there is none: a module's name, and the C type of a T_DATA. */
rbl_text rbl_heap_module_name(VALUE module);
rbl_text rbl_heap_data_type(VALUE object);

/* False for a slot that is free, or whose object is being freed or has moved. */
static inline bool rbl_heap_is_object(VALUE slot) {
    int type = (int)RB_BUILTIN_TYPE(slot);
    return type != T_NONE && type != T_ZOMBIE && type != T_MOVED;
}

/* The size of an Array or a Hash; else 0. */
static inline int64_t rbl_heap_items(VALUE object) {
    if (RB_BUILTIN_TYPE(object) == T_ARRAY) return RARRAY_LEN(object);
    return RB_BUILTIN_TYPE(object) == T_HASH ? (int64_t)RHASH_SIZE(object) : 0;
}

/* The same, and a String's bytes. */
static inline int64_t rbl_heap_length(VALUE object) {
    return RB_BUILTIN_TYPE(object) == T_STRING ? RSTRING_LEN(object) : rbl_heap_items(object);
}

/* Whether it is a Hash, or a String or an Array whose contents are outside its slot. */
static inline bool rbl_heap_may_have_buffer(VALUE object) {
    if (RB_BUILTIN_TYPE(object) == T_STRING) return RBASIC(object)->flags & RBL_STRING_ON_HEAP;
    if (RB_BUILTIN_TYPE(object) == T_ARRAY) return !(RBASIC(object)->flags & RBL_ARRAY_EMBEDDED);
    return RB_BUILTIN_TYPE(object) == T_HASH;
}

/* The String or Array whose buffer `object` shares; else 0. */
VALUE rbl_heap_shared_root(VALUE object);

/* Where an object is after a compaction; 0 if its page is gone. */
uint64_t rbl_heap_locate(uint64_t address);

/* Runs a full GC, which may run finalizers. */
void rbl_heap_collect(void);

/* Calls `visit` for each object on the heap. `visit` may call rbl_heap_size. */
void rbl_heap_each(void (*visit)(VALUE object, void *context), void *context);
int64_t rbl_heap_size(VALUE object);

/* Before Ruby 4.0, freeing a Ractor silently turns off every allocation hook (Ruby bug 19112), so finished Ractors are
 * kept alive while our hooks are on. rbl_heap_keep_ractors walks the heap, and returns how many it found. */
size_t rbl_heap_keep_ractors(void);
void rbl_heap_release_ractors(void);
void rbl_heap_mark_ractors(void);

/* How many objects the process has ever made. */
int64_t rbl_heap_count(void);

#endif
