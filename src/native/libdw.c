#include "native/libdw.h"

#ifdef RBL_LIBDW
#include <dlfcn.h>
#include <string.h>

static const struct {
    const char *name;
    size_t offset;
} FUNCTIONS[] = {
#define ROW(name) {#name, offsetof(rbl_libdw, name)},
    RBL_LIBDW_FUNCTIONS(ROW)
#undef ROW
};

rbl_status rbl_libdw_load(rbl_libdw *lib, rbl_error *error) {
    void *handle = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "cannot load libdw, which reads DWARF: %s. Install libdw1 (Debian, Ubuntu) or elfutils-libs "
                        "(Fedora).",
                        dlerror());
    }
    for (size_t i = 0; i < RBL_COUNT(FUNCTIONS); i++) {
        void *function = dlsym(handle, FUNCTIONS[i].name);
        if (!function) {
            dlclose(handle);
            return rbl_fail(
                error, RBL_UNSUPPORTED,
                "libdw has no %s. Install libdw1 (Debian, Ubuntu) or elfutils-libs (Fedora), 0.171 or later.",
                FUNCTIONS[i].name);
        }
        memcpy((char *)lib + FUNCTIONS[i].offset, &function, sizeof function);
    }
    lib->elf_version(EV_CURRENT);
    return RBL_OK;
}

#else

rbl_status rbl_libdw_load(rbl_libdw *lib, rbl_error *error) {
    (void)lib;
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "this rblens was built without libdw, which reads DWARF. Install libdw-dev (Debian, Ubuntu) or "
                    "elfutils-devel (Fedora), and build rblens again%s.",
                    RBL_LINUX ? "" : " on Linux, without PORTABLE");
}

#endif
