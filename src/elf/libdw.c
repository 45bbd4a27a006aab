#include "elf/libdw.h"

#include "elf/registers.h"

#ifdef RBL_LIBDW
#include "base/dynamic_library.h"

static const rbl_import FUNCTIONS[] = {
#define ROW(name) {#name, offsetof(rbl_libdw, name)},
    RBL_LIBDW_FUNCTIONS(ROW)
#undef ROW
};

rbl_status rbl_libdw_load(rbl_libdw *lib, rbl_error *error) {
    const char *failure = rbl_dynamic_load("libdw.so.1", FUNCTIONS, RBL_COUNT(FUNCTIONS), lib);
    if (failure) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "cannot load libdw, which reads DWARF: %s. Install libdw1 (Debian, Ubuntu) or elfutils-libs "
                        "(Fedora), 0.171 or later.",
                        failure);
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

rbl_status rbl_native_support(rbl_libdw *lib, rbl_error *error) {
    if (RBL_HOST_ARCH != RBL_ARCHES) return rbl_libdw_load(lib, error);
    return rbl_fail(error, RBL_UNSUPPORTED, "native frames can be read only on x86-64 and arm64. Go without them.");
}
