#include "remote/ptrace/cpu_affinity.h"

bool rbl_cpu_affinity_avoid(rbl_cpu_affinity *affinity, int cpu, int64_t tick) {
    if (!affinity->known) affinity->known = sched_getaffinity(0, sizeof affinity->allowed, &affinity->allowed) == 0;
    if (!affinity->known || affinity->moved == tick || cpu < 0 || cpu >= CPU_SETSIZE) return false;
    affinity->moved = tick;
    cpu_set_t others = affinity->allowed;
    CPU_CLR((size_t)cpu, &others);
    return CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0;
}
