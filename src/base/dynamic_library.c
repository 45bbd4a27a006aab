#include "base/dynamic_library.h"

#include "base/os.h"

#if RBL_LINUX && !defined(RBL_STATIC)
#include <dlfcn.h>
#include <string.h>

const char *rbl_dynamic_load(const char *library, const rbl_import *imports, size_t count, void *table) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; handle && i < count; i++) {
        void *function = dlsym(handle, imports[i].name);
        memcpy((char *)table + imports[i].offset, &function, sizeof function);
        if (!function) handle = NULL;
    }
    return handle ? NULL : dlerror();
}

#else

const char *rbl_dynamic_load(const char *library, const rbl_import *imports, size_t count, void *table) {
    (void)library, (void)imports, (void)count, (void)table;
    return "this is the self-contained binary, which loads no library";
}

#endif
