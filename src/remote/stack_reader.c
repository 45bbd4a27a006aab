#include "remote/stack_reader.h"

#include "base/clock.h"
#include "base/os.h"
#include "base/text.h"
#include "record/synthetic_frames.h"
#include "remote/gc_epoch.h"
#include "remote/old_gen_check.h"
#include "remote/ptrace/partial_frame_x86.h"
#include "vm/frame_resolver.h"

enum { LANES = 4 };

/* The last stack that went through it, so that only the change is named. */
typedef struct {
    rbl_vm_walk walk;
    rbl_vm_raw_frame raw[RBL_MAX_FRAMES];
    rbl_vm_frame frames[RBL_MAX_FRAMES];
    rbl_resolved stacks[RBL_MAX_FRAMES];
    rbl_vm_entry entries[RBL_MAX_FRAMES];
} lane;

struct rbl_looker {
    rbl_target *target;
    rbl_tables *tables;
    rbl_resolver *resolver;
    rbl_vm_epoch epoch; /* in which the cached names were read */
    rbl_copy copy, scratch;
    rbl_fibers fibers;
    rbl_machine *machine; /* NULL without native frames */
    rbl_merging named;    /* the last Ruby stack, if native frames can be put into it */
    bool late;            /* the copy is the kernel's, and cannot be taken again */
    uint64_t newest;      /* the most markings after which a cached name was read */
    rbl_elders elders;
    lane lanes[LANES];
};

/* `rblens record` has a Ruby wait for us in these. */
static bool is_ours(rbl_text name, rbl_text path) {
    (void)name;
    return rbl_text_ends(path, "/rblens/boot.rb") || rbl_text_ends(path, "/rblens/hold.rb");
}

rbl_looker *rbl_looker_new(rbl_target *target, rbl_tables *tables, rbl_native native) {
    rbl_looker *looker = rbl_os_pages(sizeof *looker);
    if (!looker) return NULL;
    looker->target = target;
    looker->tables = tables;
    looker->resolver = rbl_resolver_new(&target->vm, tables, is_ours);
    for (lane *it = looker->lanes; it < looker->lanes + LANES; it++)
        it->walk = (rbl_vm_walk){it->raw, it->frames, 0, 0};
    if (native) looker->machine = rbl_machine_new(target, tables, native);
    if (looker->resolver && (looker->machine || !native)) return looker;
    rbl_looker_free(looker);
    return NULL;
}

void rbl_looker_free(rbl_looker *looker) {
    if (!looker) return;
    rbl_memory_renew(&looker->target->memory, NULL, 0);
    rbl_resolver_free(looker->resolver);
    rbl_machine_free(looker->machine);
    rbl_buf_free(&looker->copy.bytes);
    rbl_buf_free(&looker->scratch.bytes);
    rbl_map_free(&looker->fibers.numbers);
    rbl_elders_forget(&looker->elders);
    rbl_os_pages_free(looker, sizeof *looker);
}

rbl_machine *rbl_looker_machine(const rbl_looker *looker) {
    return looker->machine;
}

static void forget(rbl_looker *looker, bool all) {
    rbl_resolver_forget(looker->resolver, all);
    if (all) rbl_elders_forget(&looker->elders);
    for (lane *it = looker->lanes; it < looker->lanes + LANES; it++) it->walk.depth = 0;
}

void rbl_looker_forget(rbl_looker *looker) {
    if (looker->machine) rbl_machine_forget(looker->machine);
    forget(looker, true);
}

/* 2.7 moves objects between two collections, so no name is kept while it is about that. */
static void enter_epoch(rbl_looker *looker, const rbl_vm_epoch *now) {
    const rbl_vm_epoch *before = &looker->epoch;
    bool all = now->major_markings != before->major_markings || now->gc.compacting || before->gc.compacting;
    if (all || now->markings != before->markings) forget(looker, all);
    looker->epoch = *now;
    if (all || now->markings > looker->newest) looker->newest = now->markings;
}

static rbl_loss_reason resolve(rbl_looker *looker, lane *it, const rbl_vm_stack *stack, rbl_sight *sight) {
    const rbl_vm_walk *walk = &it->walk;
    if (!rbl_vm_walk_stack(&looker->target->vm, stack, 0, &it->walk)) return RBL_LOSS_TORN;
    rbl_resolved at = walk->kept ? it->stacks[walk->kept - 1] : (rbl_resolved){0};
    for (uint32_t i = walk->kept; i < walk->depth; i++) {
        if (!rbl_resolver_push(looker->resolver, &walk->frames[i], &at)) return it->walk.depth = 0, RBL_LOSS_UNNAMED;
        it->stacks[i] = at;
    }
    sight->bare = at.stack;
    sight->own = at.hiding;
    if (!looker->machine) return RBL_LOSS_NONE;
    rbl_vm_walk_entries(&looker->target->vm, stack, walk, walk->kept, it->entries);
    looker->named = (rbl_merging){.stacks = it->stacks, .entries = it->entries, .depth = walk->depth};
    return RBL_LOSS_NONE;
}

/* A Ruby that exits unmaps its heap page by page, and a name that was read then may lack its class. */
static bool epoch_lasts(rbl_looker *looker, rbl_loss_reason loss) {
    const rbl_target *target = looker->target;
    if (!target->memory.touched) return true;
    bool whole = loss || target->core || !target->memory.missed;
    if (whole && rbl_copy_refresh_collector(&looker->copy, target) &&
        rbl_vm_epoch_now(&target->vm).markings == looker->epoch.markings) {
        return true;
    }
    forget(looker, true);
    return false;
}

/* For a late copy. By now the process may even be taking its VM apart, so every page must have been there. */
static rbl_loss_reason check_survival(rbl_looker *looker, const rbl_vm_stack *stack, uint32_t known,
                                      rbl_loss_reason loss) {
    const rbl_target *target = looker->target;
    const rbl_vm_epoch *then = &looker->epoch;
    if (!target->memory.touched && then->markings + 1 >= looker->newest) return loss;
    bool missed = target->memory.missed;
    rbl_elders_examine(&looker->elders, &target->vm, stack, known);
    bool read = rbl_copy_refresh_collector(&looker->copy, target);
    rbl_vm_epoch now = rbl_vm_epoch_now(&target->vm);
    bool same = read && now.markings == then->markings;
    bool minor = read && now.markings >= then->markings && now.major_markings == then->major_markings &&
                 (same || (!now.gc.compacting && !then->gc.compacting));
    if (!minor || missed) return forget(looker, true), same ? RBL_LOSS_UNREADABLE : RBL_LOSS_STALE;
    looker->newest = now.markings;
    bool vouched = rbl_elders_vouch(&looker->elders, then->markings, now.markings);
    if (same || (vouched && !loss)) return loss;
    return forget(looker, false), RBL_LOSS_STALE;
}

/* While objects move none can be read. But a stack stands still in a collection, so the last one may still be it. */
static rbl_loss_reason name_stack(rbl_looker *looker, const rbl_member *thread, const rbl_stop *stop,
                                  rbl_sight *sight) {
    const rbl_vm *vm = &looker->target->vm;
    const rbl_sight *last = &thread->sight;
    rbl_vm_stack stack = looker->copy.stack;
    if (!looker->copy.has_stack) return RBL_LOSS_NO_FRAMES;
    if (looker->epoch.gc.compacting) sight->signature = rbl_vm_stack_signature(vm, &stack);
    sight->markings = looker->epoch.markings;
    sight->fiber_context = rbl_vm_fiber_of(vm, thread->where.thread, &stack).ec;
    bool switched = last->fiber_context && last->fiber_context != sight->fiber_context;
    /* A fiber gives up its stack as it ends. */
    if (switched && !rbl_vm_word(vm, last->fiber_context, vm->layout->ec_stack))
        rbl_fiber_forget(&looker->fibers, last->fiber_context);
    sight->fiber = rbl_fiber_number(&looker->fibers, sight->fiber_context);
    if (rbl_vm_epoch_is_moving(&looker->epoch)) {
        bool same = last->bare && last->signature == sight->signature && last->markings + 1 >= sight->markings;
        sight->bare = same ? last->bare : 0;
        return same ? RBL_LOSS_NONE : RBL_LOSS_STALE;
    }
    bool pushing = looker->copy.holder && !looker->copy.partial && !looker->copy.settled && !looker->epoch.gc.running &&
                   looker->target->unfenced;
    if (pushing && rbl_top_is_doubtful(vm, &stack, stop)) stack.top += (rbl_addr)vm->layout->cfp_size;
    lane *used = &looker->lanes[thread->id % LANES];
    rbl_loss_reason loss = resolve(looker, used, &stack, sight);
    if (looker->late) {
        loss = check_survival(looker, &stack, loss ? 0 : used->walk.kept, loss);
    } else if (!epoch_lasts(looker, loss)) {
        loss = RBL_LOSS_STALE;
    }
    if (loss) sight->bare = 0;
    return loss ? loss : looker->copy.partial ? RBL_LOSS_TORN : sight->bare ? RBL_LOSS_NONE : RBL_LOSS_NO_FRAMES;
}

/* The phase's name, "" when it has none, or NULL when the thread is not collecting. */
static const char *gc_phase(const rbl_looker *looker, rbl_addr group) {
    const rbl_vm *vm = &looker->target->vm;
    rbl_vm_gc gc = looker->epoch.gc;
    bool moving = gc.compacting && (vm->layout->vm_ractors < 0 ? !gc.running : gc.running && gc.sweeping);
    if (!looker->copy.holder || (!gc.running && !moving) || !rbl_vm_group_collects(vm, group)) return NULL;
    return moving ? RBL_NAME_COMPACTING : gc.marking ? RBL_NAME_MARKING : gc.sweeping ? RBL_NAME_SWEEPING : "";
}

/* A program can turn it on at any time. */
static void notice_zjit(rbl_target *target) {
    rbl_addr entry = 0;
    if (!target->zjit_entry || target->vm.zjit) return;
    target->vm.zjit =
        rbl_memory_gather(&target->memory, &(rbl_range){target->zjit_entry, &entry, RBL_WORD}, 1) && entry;
}

static void name_copy(rbl_looker *looker, rbl_member *thread, const rbl_stop *stop) {
    const rbl_vm *vm = &looker->target->vm;
    if (looker->copy.holder) notice_zjit(looker->target);
    rbl_vm_epoch epoch = rbl_vm_epoch_now(vm);
    enter_epoch(looker, &epoch);
    rbl_sight sight = {.standing = RBL_HOLDING, .stackless = !looker->copy.has_stack};
    if (!looker->copy.holder)
        sight.standing = rbl_vm_thread_is_runnable(vm, thread->where.thread) ? RBL_WANTING : RBL_AWAY;
    const char *phase = gc_phase(looker, thread->where.group);
    rbl_loss_reason loss = name_stack(looker, thread, stop, &sight);
    /* A thread that waits for its first turn has no stack to miss, and nor has a GC outside all Ruby code. */
    bool nothing = loss == RBL_LOSS_NO_FRAMES;
    sight.loss = (uint8_t)(nothing && (phase || !looker->copy.holder) ? RBL_LOSS_NONE : loss);
    sight.stack = loss && !(nothing && phase) ? rbl_push_lost(looker->tables, sight.bare) : sight.bare;
    if (loss) sight.bare = 0;
    sight.gc = phase != NULL;
    if (phase) sight.stack = rbl_push_gc(looker->tables, sight.stack, *phase ? phase : NULL);
    if (loss) looker->named.stacks = NULL;
    looker->named.collecting = sight.gc;
    looker->named.phase = phase && *phase ? phase : NULL;
    thread->sight = sight;
    rbl_member_identify(thread, looker->target, looker->tables, false);
}

static void see_nothing(rbl_looker *looker, rbl_member *thread) {
    thread->sight = (rbl_sight){.stack = rbl_push_lost(looker->tables, 0),
                                .standing = thread->sight.standing,
                                .loss = RBL_LOSS_TORN,
                                .stackless = true};
}

static void add_native_frames(rbl_looker *looker, rbl_member *thread) {
    rbl_machine *machine = looker->machine;
    if (looker->named.stacks) thread->sight.stack = rbl_machine_merge(machine, looker->named);
    if (!rbl_is_stranger(thread)) return;
    if (thread->owner == RBL_OWNER_UNKNOWN) thread->owner = (uint8_t)rbl_machine_owner(machine);
    thread->sight = (rbl_sight){.stack = rbl_machine_merge(machine, (rbl_merging){0}), .standing = RBL_AWAY};
}

bool rbl_look_is_owed(const rbl_member *thread) {
    return thread->sight.again && rbl_now() >= thread->sight.again;
}

void rbl_look_unpaused(rbl_looker *looker, rbl_member *thread) {
    rbl_machine *machine = looker->machine;
    rbl_stack_id retried = rbl_look_is_owed(thread) ? thread->sight.stack : 0;
    looker->named.stacks = NULL;
    if (machine) rbl_machine_watch(machine, thread);
    if (!rbl_is_stranger(thread) &&
        rbl_copy_take_unpaused(&looker->copy, &looker->scratch, looker->target, &thread->where)) {
        name_copy(looker, thread, NULL);
    } else {
        see_nothing(looker, thread);
    }
    if (machine) {
        rbl_machine_unwind_asleep(machine, thread);
        add_native_frames(looker, thread);
        if (thread->sight.stack != retried) thread->sight.again = rbl_machine_clearer_from(machine);
    }
    rbl_memory_renew(&looker->target->memory, NULL, 0);
}

void rbl_look_rehearse(rbl_looker *looker, rbl_member *thread) {
    if (rbl_is_stranger(thread)) return;
    rbl_copy_take(&looker->copy, looker->target, &thread->where);
    rbl_member_identify(thread, looker->target, looker->tables, false);
    rbl_memory_renew(&looker->target->memory, NULL, 0);
}

/* An M:N thread may have moved to another native thread, which we have not stopped. */
void rbl_look_paused(rbl_looker *looker, rbl_member *thread, rbl_stop *stop, bool linger) {
    rbl_target *target = looker->target;
    rbl_machine *machine = looker->machine;
    bool stranger = rbl_is_stranger(thread);
    bool copied = stranger || rbl_copy_take(&looker->copy, target, &thread->where);
    rbl_pause_read_registers(stop);
    if (machine) rbl_machine_copy_paused(machine, thread, stop);
    linger |= machine && rbl_machine_needs_stillness(machine);
    if (!linger) rbl_pause_release(stop, false);
    copied = copied && rbl_member_native(thread, &target->vm) == thread->native;
    looker->named.stacks = NULL;
    if (copied && !stranger) name_copy(looker, thread, stop);
    bool sure = !machine || rbl_machine_unwind(machine, thread) || linger;
    if (linger) rbl_pause_release(stop, false);
    if (copied && machine && sure) add_native_frames(looker, thread);
    thread->sight.unsure = !sure;
    rbl_memory_renew(&target->memory, NULL, 0);
    if (!copied) rbl_look_unpaused(looker, thread);
}

void rbl_look_at_likeness(rbl_looker *looker, rbl_member *thread, const rbl_likeness *likeness) {
    rbl_target *target = looker->target;
    rbl_stop stop = rbl_stop_of_registers(likeness->registers);
    looker->named.stacks = NULL;
    looker->late = true;
    if (!rbl_is_stranger(thread) && rbl_copy_adopt(&looker->copy, target, &thread->where, likeness)) {
        name_copy(looker, thread, &stop);
    } else {
        see_nothing(looker, thread);
    }
    looker->late = false;
    /* The main thread had Ruby frames when it was copied, though its VM has gone since. */
    bool outlived = rbl_is_stranger(thread) && thread->main && likeness->frames.len > (size_t)target->layout.cfp_size;
    if (looker->machine && !outlived) {
        bool whole = rbl_machine_unwind_copy(looker->machine, thread, &stop, likeness->machine, likeness->witnessed);
        add_native_frames(looker, thread);
        thread->sight.unsure = !whole;
    }
    rbl_memory_renew(&target->memory, NULL, 0);
}
