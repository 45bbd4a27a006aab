#include "export/frame_category.h"

#include "base/text.h"
#include "profile/code_origin.h"

static const rbl_category_style STYLES[RBL_CATEGORIES] = {
    [RBL_CATEGORY_UNKNOWN] = {"Unknown", "#c9ccd1", "grey"},
    [RBL_CATEGORY_RUBY] = {"Ruby", "#f79a7e", "orange"},
    [RBL_CATEGORY_LIBRARY] = {"Libraries", "#f8cd7a", "yellow"},
    [RBL_CATEGORY_CFUNC] = {"C methods", "#9ccbee", "lightblue"},
    [RBL_CATEGORY_NATIVE] = {"Native code", "#94d6b8", "blue"},
    [RBL_CATEGORY_GC] = {"GC", "#c7aeee", "purple"},
    [RBL_CATEGORY_SYSCALL] = {"System calls", "#d3bb9e", "brown"},
};

static bool is_library(const rbl_tables *tables, rbl_function_id function) {
    rbl_code_origin_kind kind = rbl_code_origin_of(tables, function).kind;
    return kind == RBL_CODE_ORIGIN_GEM || kind == RBL_CODE_ORIGIN_STDLIB;
}

rbl_category rbl_category_of(const rbl_tables *tables, rbl_function_id function) {
    const rbl_function *about = rbl_function_at(tables, function);
    rbl_text name = rbl_name_of(tables, function);
    if (rbl_text_is(name, RBL_NAME_LOST) || rbl_text_is(name, RBL_NAME_TRUNCATED)) return RBL_CATEGORY_UNKNOWN;
    if (rbl_text_is(name, RBL_NAME_OWN)) return RBL_CATEGORY_LIBRARY;
    switch (about->kind) {
    case RBL_KIND_CFUNC: return RBL_CATEGORY_CFUNC;
    case RBL_KIND_NATIVE: return RBL_CATEGORY_NATIVE;
    case RBL_KIND_GC: return RBL_CATEGORY_GC;
    case RBL_KIND_SYSCALL: return RBL_CATEGORY_SYSCALL;
    default: return is_library(tables, function) ? RBL_CATEGORY_LIBRARY : RBL_CATEGORY_RUBY;
    }
}

const rbl_category_style *rbl_style_of(rbl_category category) {
    return &STYLES[category];
}
