#include "inproc/live_object_check.h"

#include "inproc/heap_access.h"
#include "inproc/ruby_compat.h"
#include "inproc/shared_buffers.h"

/* The object flag that means "has an object id", which Ruby 4.0 does not publish. 0 until it has been found. */
static VALUE id_flag;

/* The id flag is the highest bit that rb_obj_id sets; the lower ones are the object's new shape. */
uint64_t rbl_live_check_next_id(void) {
    VALUE object = rb_obj_alloc(rb_cObject);
    VALUE before = RBASIC(object)->flags;
    uint64_t id = NUM2ULL(rb_obj_id(object));
    VALUE added = RBASIC(object)->flags & ~before;
    if (added && !id_flag) id_flag = (VALUE)1 << (63 - __builtin_clzll(added));
    return id;
}

static bool can_have_id(VALUE object) {
    int type = (int)RB_BUILTIN_TYPE(object);
    return type != T_IMEMO && type != T_NODE && type != T_ICLASS && RBASIC(object)->klass;
}

static bool has_id(VALUE object) {
    return can_have_id(object) && RBASIC(object)->flags & id_flag;
}

typedef struct {
    const rbl_retained *retained;
    rbl_live_objects kept;
    uint64_t last_id;
    int64_t dropped;
} refreshing;

static void keep_if_sampled(VALUE object, void *context) {
    refreshing *state = context;
    const rbl_live_object *found = rbl_live_objects_find(&state->retained->live, object);
    if (!found || (state->last_id && !(has_id(object) && NUM2ULL(rb_obj_id(object)) <= state->last_id))) return;
    rbl_live_object entry = *found;
    entry.bytes = (uint64_t)rbl_shared_buffers_size(state->retained, object);
    state->dropped += !rbl_live_objects_put(&state->kept, entry);
}

/* The heap is walked, not the table, so a stale address in the table is never dereferenced. */
int64_t rbl_live_check_refresh(rbl_retained *retained, uint64_t last_id) {
    rbl_live_objects *live = &retained->live;
    if (live->len == 0) return 0;
    rbl_shared_buffers_update(retained);
    refreshing state = {.retained = retained, .last_id = last_id};
    rbl_heap_each(keep_if_sampled, &state);
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_live_objects_free(live);
    *live = state.kept;
    pthread_mutex_unlock(&rbl_engine.drain);
    return state.dropped;
}

static uint64_t if_identified(uint64_t address) {
    return has_id((VALUE)address) ? address : 0;
}

int64_t rbl_live_check_identify(rbl_live_objects *live) {
    bool disabled = RTEST(rb_gc_disable());
    (void)rbl_live_check_next_id();
    for (size_t i = 0; i < live->cap; i++) {
        VALUE object = (VALUE)live->slots[i].address;
        if (object && can_have_id(object)) (void)rb_obj_id(object);
    }
    int64_t before = (int64_t)live->len;
    pthread_mutex_lock(&rbl_engine.drain);
    (void)rbl_live_objects_move(live, if_identified);
    pthread_mutex_unlock(&rbl_engine.drain);
    if (!disabled) rb_gc_enable();
    return before - (int64_t)live->len;
}
