#include "remote/stack_reader.h"

#include "base/clock.h"
#include "base/os.h"
#include "base/text.h"
#include "profile/wait_methods.h"
#include "record/synthetic_frames.h"
#include "remote/address_reuse_check.h"
#include "remote/gc_epoch.h"
#include "remote/jit_leaf.h"
#include "remote/old_methods.h"
#include "remote/ptrace/partial_frame.h"
#include "vm/frame_resolver.h"

enum { STACK_CACHES = 4 };

/* The last stack that was resolved through this cache, so that only the frames that differ are named again. */
typedef struct {
    rbl_vm_walk walk;
    rbl_vm_raw_frame raw[RBL_MAX_FRAMES];
    rbl_vm_frame frames[RBL_MAX_FRAMES];
    rbl_resolved stacks[RBL_MAX_FRAMES];
    rbl_vm_entry entries[RBL_MAX_FRAMES];
} stack_cache;

struct rbl_stack_reader {
    rbl_target *target;
    rbl_tables *tables;
    rbl_resolver *resolver;
    rbl_vm_epoch epoch; /* in which the cached names were read */
    rbl_copy copy, scratch;
    rbl_fibers fibers;
    rbl_native_reader *native_reader; /* NULL without native frames */
    rbl_mixed_stack_input named;      /* the last Ruby stack, if native frames can be put into it */
    bool late;                        /* the copy is the kernel's, and cannot be taken again */
    uint64_t newest;                  /* the highest marking count at which a cached name was read */
    uint32_t barriers;                /* how often the VM had stopped all Ractors, at the last read */
    rbl_old_gen old_gen;
    rbl_old_methods old_methods;
    rbl_jit_leaf jit_leaf;
    stack_cache stack_caches[STACK_CACHES];
};

/* The files in which `rblens record` makes a Ruby wait for us. Their frames are hidden. */
static bool is_ours(rbl_text name, rbl_text path) {
    (void)name;
    return rbl_text_ends(path, "/rblens/boot.rb") || rbl_text_ends(path, "/rblens/handshake.rb");
}

rbl_stack_reader *rbl_stack_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native) {
    rbl_stack_reader *reader = rbl_os_pages(sizeof *reader);
    if (!reader) return NULL;
    reader->target = target;
    reader->tables = tables;
    reader->old_methods.vm = &target->vm;
    reader->resolver = rbl_resolver_new(&target->vm, tables, is_ours);
    for (stack_cache *cache = reader->stack_caches; cache < reader->stack_caches + STACK_CACHES; cache++)
        cache->walk = (rbl_vm_walk){cache->raw, cache->frames, 0, 0};
    if (native) reader->native_reader = rbl_native_reader_new(target, tables, native);
    if (reader->resolver && (reader->native_reader || !native)) return reader;
    rbl_stack_reader_free(reader);
    return NULL;
}

void rbl_stack_reader_free(rbl_stack_reader *reader) {
    if (!reader) return;
    rbl_memory_renew(&reader->target->memory, NULL, 0);
    rbl_resolver_free(reader->resolver);
    rbl_native_reader_free(reader->native_reader);
    rbl_copy_free(&reader->copy);
    rbl_copy_free(&reader->scratch);
    rbl_map_free(&reader->fibers.numbers);
    rbl_old_gen_forget(&reader->old_gen);
    rbl_os_pages_free(reader, sizeof *reader);
}

rbl_native_reader *rbl_stack_reader_native(const rbl_stack_reader *reader) {
    return reader->native_reader;
}

static void forget(rbl_stack_reader *reader, bool all) {
    rbl_resolver_forget(reader->resolver, all);
    if (all) rbl_old_gen_forget(&reader->old_gen);
    if (all) rbl_old_methods_forget(&reader->old_methods);
    for (stack_cache *cache = reader->stack_caches; cache < reader->stack_caches + STACK_CACHES; cache++)
        cache->walk.depth = 0;
}

void rbl_stack_reader_forget(rbl_stack_reader *reader) {
    if (reader->native_reader) rbl_native_reader_forget(reader->native_reader);
    forget(reader, true);
}

/* Drops the names that a GC may have invalidated. 2.7 compacts between two GCs, so no name is kept during a
 * compaction. */
static void enter_epoch(rbl_stack_reader *reader, const rbl_vm_epoch *now) {
    const rbl_vm_epoch *before = &reader->epoch;
    bool all = now->major_markings != before->major_markings || now->gc.compacting || before->gc.compacting;
    if (all || now->markings != before->markings) forget(reader, all);
    reader->epoch = *now;
    if (all || now->markings > reader->newest) reader->newest = now->markings;
}

static rbl_loss_reason resolve(rbl_stack_reader *reader, stack_cache *cache, const rbl_vm_stack *stack,
                               rbl_thread_sample *sample) {
    const rbl_vm_walk *walk = &cache->walk;
    rbl_vm vm = rbl_old_methods_vm(&reader->old_methods, stack);
    if (!rbl_vm_walk_stack(&vm, stack, 0, &cache->walk)) return RBL_LOSS_TORN;
    rbl_resolved at = walk->kept ? cache->stacks[walk->kept - 1] : (rbl_resolved){0};
    if (!rbl_resolver_push(reader->resolver, walk->frames + walk->kept, walk->depth - walk->kept, &at,
                           cache->stacks + walk->kept))
        return cache->walk.depth = 0, RBL_LOSS_UNNAMED;
    for (uint32_t i = walk->kept; i < walk->depth; i++)
        rbl_old_methods_add(&reader->old_methods, walk->frames[i].method);
    sample->bare = at.stack;
    sample->own = at.hiding;
    if (!reader->native_reader) return RBL_LOSS_NONE;
    rbl_vm_walk_entries(&reader->target->vm, stack, walk, walk->kept, cache->entries);
    reader->named = (rbl_mixed_stack_input){.stacks = cache->stacks, .entries = cache->entries, .depth = walk->depth};
    return RBL_LOSS_NONE;
}

/* Whether the names just read are valid: no marking has ended, and no page was missing. An exiting Ruby unmaps its heap
 * page by page, and a name read then may lack its class. */
static bool epoch_lasts(rbl_stack_reader *reader, rbl_loss_reason loss) {
    const rbl_target *target = reader->target;
    if (!target->memory.touched) return true;
    bool whole = loss || target->core || !target->memory.missed;
    if (whole && rbl_copy_refresh_gc(&reader->copy, target) &&
        rbl_vm_epoch_now(&target->vm).markings == reader->epoch.markings) {
        return true;
    }
    forget(reader, true);
    return false;
}

/* Checks that the objects of an eBPF copy were still alive when they were named. The process may be freeing its VM by
 * now, so every page must have been readable. */
static rbl_loss_reason check_survival(rbl_stack_reader *reader, const rbl_vm_stack *stack, uint32_t known,
                                      rbl_loss_reason loss) {
    const rbl_target *target = reader->target;
    const rbl_vm_epoch *then = &reader->epoch;
    if (!target->memory.touched && then->markings + 1 >= reader->newest) return loss;
    bool missed = target->memory.missed;
    rbl_old_gen_examine(&reader->old_gen, &target->vm, stack, known);
    bool read = rbl_copy_refresh_gc(&reader->copy, target);
    rbl_vm_epoch now = rbl_vm_epoch_now(&target->vm);
    bool same = read && now.markings == then->markings;
    bool minor = read && now.markings >= then->markings && now.major_markings == then->major_markings &&
                 (same || (!now.gc.compacting && !then->gc.compacting));
    if (!minor || missed) return forget(reader, true), same ? RBL_LOSS_UNREADABLE : RBL_LOSS_STALE;
    reader->newest = now.markings;
    bool verified = rbl_old_gen_verify(&reader->old_gen, then->markings, now.markings);
    if (same || (verified && !loss)) return loss;
    return forget(reader, false), RBL_LOSS_STALE;
}

/* A global GC that another Ractor runs changes none of the main Ractor's counts, but it begins by stopping all Ractors.
 * An eBPF copy may be older than any such stop, or than another Ractor's own GC, so it cannot be vouched for. */
static rbl_loss_reason check_other_ractors(rbl_stack_reader *reader, const rbl_remote_thread *thread) {
    const rbl_vm *vm = &reader->target->vm;
    uint32_t before = reader->barriers;
    rbl_range count = {vm->address + (rbl_addr)vm->layout->vm_barriers, &reader->barriers, sizeof reader->barriers};
    bool same = rbl_memory_gather(&reader->target->memory, &count, 1) && reader->barriers == before;
    if (!same) forget(reader, true);
    if (reader->late && (reader->barriers || thread->where.ractor_addr != vm->main_ractor)) return RBL_LOSS_RACTORS;
    return same || reader->target->core ? RBL_LOSS_NONE : RBL_LOSS_STALE;
}

/* No object can be read during a compaction. But a stack does not change during a GC, so the last sample is reused if
 * its signature is the same. */
static rbl_loss_reason name_stack(rbl_stack_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop,
                                  rbl_thread_sample *sample) {
    const rbl_vm *vm = &reader->target->vm;
    const rbl_thread_sample *last = &thread->sample;
    rbl_vm_stack stack = reader->copy.stack;
    if (!reader->copy.has_stack) return RBL_LOSS_NO_FRAMES;
    if (reader->epoch.gc.compacting) sample->signature = rbl_vm_stack_signature(vm, &stack);
    sample->markings = reader->epoch.markings;
    sample->fiber_context = rbl_vm_fiber_of(vm, thread->where.thread, &stack).ec;
    bool switched = last->fiber_context && last->fiber_context != sample->fiber_context;
    /* A fiber gives up its stack as it ends. */
    if (switched && !rbl_vm_word(vm, last->fiber_context, vm->layout->ec_stack))
        rbl_fiber_forget(&reader->fibers, last->fiber_context);
    sample->fiber = rbl_fiber_number(&reader->fibers, sample->fiber_context);
    if (rbl_vm_epoch_is_moving(&reader->epoch)) {
        bool same = last->bare && last->signature == sample->signature && last->markings + 1 >= sample->markings;
        sample->bare = same ? last->bare : 0;
        return same ? RBL_LOSS_NONE : RBL_LOSS_STALE;
    }
    bool pushing = reader->copy.holder && !reader->copy.partial && !reader->copy.settled && !reader->epoch.gc.running &&
                   reader->target->unfenced;
    bool dropped = pushing && rbl_top_frame_may_be_partial(vm, &stack, stop);
    if (dropped) stack.top += (rbl_addr)vm->layout->cfp_size;
    stack.running = reader->copy.holder && !dropped;
    /* A JIT saves the pc before a call that may allocate or release the GVL. */
    bool saved =
        !reader->copy.holder || (reader->epoch.gc.running && rbl_vm_ractor_collects(vm, thread->where.ractor_addr));
    if (!dropped && !reader->copy.partial && rbl_vm_frame_is_compiled(vm, stack.top)) {
        stack.true_pc = saved ? rbl_vm_raw_frame_at(vm, stack.top).pc
                              : rbl_jit_leaf_pc(&reader->jit_leaf, reader->target, stack.top, stop);
    }
    stack_cache *used = &reader->stack_caches[thread->id % STACK_CACHES];
    rbl_loss_reason loss = resolve(reader, used, &stack, sample);
    if (reader->late) {
        loss = check_survival(reader, &stack, loss ? 0 : used->walk.kept, loss);
    } else if (!epoch_lasts(reader, loss)) {
        loss = RBL_LOSS_STALE;
    }
    rbl_loss_reason by_others = rbl_vm_has_local_gcs(vm) ? check_other_ractors(reader, thread) : RBL_LOSS_NONE;
    if (by_others) loss = by_others;
    if (loss) sample->bare = 0;
    return loss ? loss : reader->copy.partial ? RBL_LOSS_TORN : sample->bare ? RBL_LOSS_NONE : RBL_LOSS_NO_FRAMES;
}

/* The phase's name, "" when it has none, or NULL when the thread is not collecting. */
static const char *gc_phase(const rbl_stack_reader *reader, rbl_addr ractor_addr) {
    const rbl_vm *vm = &reader->target->vm;
    rbl_vm_gc gc = reader->epoch.gc;
    bool moving = gc.compacting && (vm->layout->vm_ractors < 0 ? !gc.running : gc.running && gc.sweeping);
    if (!reader->copy.holder || (!gc.running && !moving) || !rbl_vm_ractor_collects(vm, ractor_addr)) return NULL;
    return moving ? RBL_NAME_COMPACTING : gc.marking ? RBL_NAME_MARKING : gc.sweeping ? RBL_NAME_SWEEPING : "";
}

static void name_copy(rbl_stack_reader *reader, rbl_remote_thread *thread, const rbl_stop *stop) {
    const rbl_vm *vm = &reader->target->vm;
    if (reader->copy.holder && vm->layout->jit_frame_iseq < 0) rbl_target_notice_zjit(reader->target);
    rbl_vm_epoch epoch = rbl_vm_epoch_now(vm);
    enter_epoch(reader, &epoch);
    rbl_thread_sample sample = {.gvl_state = RBL_GVL_HELD, .stackless = !reader->copy.has_stack};
    if (!reader->copy.holder)
        sample.gvl_state = rbl_vm_thread_is_runnable(vm, thread->where.thread) ? RBL_GVL_WAITING : RBL_GVL_RELEASED;
    const char *phase = gc_phase(reader, thread->where.ractor_addr);
    rbl_loss_reason loss = name_stack(reader, thread, stop, &sample);
    /* It is no loss if a thread that has never had the GVL has no frames, or a GC outside all Ruby code. */
    bool nothing = loss == RBL_LOSS_NO_FRAMES;
    sample.loss = (uint8_t)(nothing && (phase || !reader->copy.holder) ? RBL_LOSS_NONE : loss);
    sample.stack = loss && !(nothing && phase) ? rbl_push_lost(reader->tables, sample.bare) : sample.bare;
    if (loss) sample.bare = 0;
    sample.locking =
        sample.bare && !reader->copy.holder &&
        rbl_wait_kind_of(rbl_name_of(reader->tables, rbl_stack_function(reader->tables, sample.bare))) == RBL_WAIT_LOCK;
    sample.gc = phase != NULL;
    if (phase) sample.stack = rbl_push_gc(reader->tables, sample.stack, *phase ? phase : NULL);
    if (loss) reader->named.stacks = NULL;
    reader->named.collecting = sample.gc;
    reader->named.phase = phase && *phase ? phase : NULL;
    thread->sample = sample;
    rbl_remote_thread_identify(thread, reader->target, reader->tables, false);
}

static void mark_lost(rbl_stack_reader *reader, rbl_remote_thread *thread) {
    thread->sample = (rbl_thread_sample){.stack = rbl_push_lost(reader->tables, 0),
                                         .gvl_state = thread->sample.gvl_state,
                                         .loss = RBL_LOSS_TORN,
                                         .stackless = true};
}

static void add_native_frames(rbl_stack_reader *reader, rbl_remote_thread *thread) {
    rbl_native_reader *native_reader = reader->native_reader;
    if (reader->named.stacks) thread->sample.stack = rbl_native_reader_merge(native_reader, reader->named);
    if (!rbl_is_foreign_thread(thread)) return;
    if (thread->owner == RBL_OWNER_UNKNOWN) thread->owner = (uint8_t)rbl_native_reader_owner(native_reader);
    thread->sample = (rbl_thread_sample){.stack = rbl_native_reader_merge(native_reader, (rbl_mixed_stack_input){0}),
                                         .gvl_state = RBL_GVL_RELEASED};
}

bool rbl_stack_read_is_pending(const rbl_remote_thread *thread) {
    return thread->sample.again && rbl_now() >= thread->sample.again;
}

void rbl_stack_read_unpaused(rbl_stack_reader *reader, rbl_remote_thread *thread) {
    rbl_native_reader *native_reader = reader->native_reader;
    rbl_stack_id retried = rbl_stack_read_is_pending(thread) ? thread->sample.stack : 0;
    reader->named.stacks = NULL;
    if (native_reader) rbl_native_reader_watch(native_reader, thread);
    if (!rbl_is_foreign_thread(thread) &&
        rbl_copy_take_unpaused(&reader->copy, &reader->scratch, reader->target, &thread->where)) {
        name_copy(reader, thread, NULL);
    } else {
        mark_lost(reader, thread);
    }
    if (native_reader) {
        rbl_native_reader_unwind_asleep(native_reader, thread);
        add_native_frames(reader, thread);
        if (thread->sample.stack != retried) thread->sample.again = rbl_native_reader_retry_time(native_reader);
    }
    rbl_memory_renew(&reader->target->memory, NULL, 0);
}

void rbl_stack_read_prefetch(rbl_stack_reader *reader, rbl_remote_thread *thread) {
    if (rbl_is_foreign_thread(thread)) return;
    rbl_copy_take(&reader->copy, reader->target, &thread->where);
    rbl_remote_thread_identify(thread, reader->target, reader->tables, false);
    rbl_memory_renew(&reader->target->memory, NULL, 0);
}

/* An M:N thread may have moved to another native thread, which we have not stopped. */
void rbl_stack_read_paused(rbl_stack_reader *reader, rbl_remote_thread *thread, rbl_stop *stop, bool linger) {
    rbl_target *target = reader->target;
    rbl_native_reader *native_reader = reader->native_reader;
    bool foreign_thread = rbl_is_foreign_thread(thread);
    bool copied = foreign_thread || rbl_copy_take(&reader->copy, target, &thread->where);
    rbl_stop_read_registers(stop);
    if (copied && !foreign_thread) rbl_jit_leaf_copy(&reader->jit_leaf, target, &reader->copy, stop);
    if (native_reader) rbl_native_reader_copy_paused(native_reader, thread, stop);
    linger |= native_reader && rbl_native_reader_needs_long_pause(native_reader);
    /* We do not see the GC of another Ractor, which could free its environments. */
    linger |=
        rbl_vm_has_local_gcs(&target->vm) && !foreign_thread && thread->where.ractor_addr != target->vm.main_ractor;
    if (!linger) rbl_pause_release(stop, false);
    copied = copied && rbl_remote_thread_native(thread, &target->vm) == thread->native;
    reader->named.stacks = NULL;
    if (copied && !foreign_thread) name_copy(reader, thread, stop);
    bool sure = !native_reader || rbl_native_reader_unwind(native_reader, thread) || linger;
    if (linger) rbl_pause_release(stop, false);
    if (copied && native_reader && sure) add_native_frames(reader, thread);
    thread->sample.native_uncertain = !sure;
    rbl_memory_renew(&target->memory, NULL, 0);
    if (!copied) rbl_stack_read_unpaused(reader, thread);
}

void rbl_stack_read_from_copy(rbl_stack_reader *reader, rbl_remote_thread *thread, const rbl_stack_copy *stack_copy) {
    rbl_target *target = reader->target;
    rbl_stop stop = rbl_stop_of_registers(stack_copy->registers);
    reader->named.stacks = NULL;
    reader->late = true;
    rbl_jit_leaf_adopt(&reader->jit_leaf, &stack_copy->native_stack);
    if (!rbl_is_foreign_thread(thread) && rbl_copy_adopt(&reader->copy, target, &thread->where, stack_copy)) {
        name_copy(reader, thread, &stop);
    } else {
        mark_lost(reader, thread);
    }
    reader->late = false;
    /* The main thread had Ruby frames when it was copied, though its VM has gone since. */
    bool outlived =
        rbl_is_foreign_thread(thread) && thread->main && stack_copy->frames.len > (size_t)target->layout.cfp_size;
    if (reader->native_reader && !outlived) {
        bool whole = rbl_native_reader_unwind_copy(reader->native_reader, thread, &stop, stack_copy->native_stack,
                                                   stack_copy->checked_at);
        add_native_frames(reader, thread);
        thread->sample.native_uncertain = !whole;
    }
    rbl_memory_renew(&target->memory, NULL, 0);
}
