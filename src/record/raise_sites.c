#include "record/raise_sites.h"

void rbl_raise_sites_add(rbl_raise_sites *sites, const rbl_raise *raised) {
    const uint32_t key[] = {raised->thread, raised->class_name, raised->stack, raised->labels, raised->request, 0};
    if (!RBL_VEC_RESERVE(&sites->rows, (size_t)sites->keys.last + 1)) return;
    uint32_t id = rbl_pool_intern(&sites->keys, key, sizeof key);
    if (id > sites->rows.len) {
        sites->rows.items[sites->rows.len++] = *raised;
    } else if (id) {
        sites->rows.items[id - 1].end = raised->end;
        sites->rows.items[id - 1].count += raised->count;
    }
}

void rbl_raise_sites_free(rbl_raise_sites *sites) {
    rbl_pool_free(&sites->keys);
    RBL_VEC_FREE(&sites->rows);
    *sites = (rbl_raise_sites){0};
}
