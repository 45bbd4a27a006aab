#include "remote/ptrace/cpu_affinity.h"

bool rbl_berth_avoid(rbl_berth *berth, int cpu, int64_t tick) {
    if (!berth->known) berth->known = sched_getaffinity(0, sizeof berth->allowed, &berth->allowed) == 0;
    if (!berth->known || berth->moved == tick || cpu < 0 || cpu >= CPU_SETSIZE) return false;
    berth->moved = tick;
    cpu_set_t others = berth->allowed;
    CPU_CLR((size_t)cpu, &others);
    return CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0;
}
