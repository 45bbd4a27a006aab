#include "elf/libc_debug_prefetch.h"

#include "vm/vm_memory.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

void rbl_preload_libc(rbl_preload *preload) {
    Dl_info libc;
    if (rbl_native_support(&preload->lib, NULL) != RBL_OK || !dladdr(rbl_pointer((uintptr_t)getppid), &libc)) return;
    int fd = open(libc.dli_fname, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    preload->library = rbl_library_open(fd, (rbl_library_options){&preload->lib, libc.dli_fname, "", .lines = true});
    rbl_source_location places[RBL_MAX_INLINED];
    if (preload->library) (void)rbl_library_locations(preload->library, 0, places);
}

rbl_library *rbl_preload_exchange(rbl_preload *preload, rbl_library *opened) {
    if (!preload || !preload->library || !opened) return opened;
    rbl_text ours = rbl_library_build_id(preload->library);
    rbl_text theirs = rbl_library_build_id(opened);
    if (!ours.len || ours.len != theirs.len || memcmp(ours.bytes, theirs.bytes, ours.len) != 0) return opened;
    rbl_library_free(opened);
    rbl_library *taken = preload->library;
    preload->library = NULL;
    return taken;
}
