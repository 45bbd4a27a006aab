/* Symbols become the names that their authors wrote. */
#include "elf/demangle.h"
#include "support/check.h"

static void check_name(const char *symbol, const char *expected) {
    rbl_buf name = {0};
    rbl_demangle(symbol, &name);
    CHECK_TEXT(rbl_buf_text(&name), expected);
    rbl_buf_free(&name);
}

static void versions_and_suffixes_are_dropped(void) {
    check_name("read@@GLIBC_2.2.5", "read");
    check_name("gc_mark.part.0.cold", "gc_mark");
    check_name("_Zbroken", "_Zbroken");
    check_name("", "");
}

/* A build without the libraries leaves these as they are. */
static void each_language_that_the_build_knows_is_demangled(void) {
    static const char *const cases[][3] = {
        {"C++", "_ZN5alpha5churnIlEEvT_", "void alpha::churn<long>(long)"},
        {"Rust", "_ZN4core23drop$LT$yjit..Block$GT$17h3b8f2a9c1d4e5f60E", "core::drop<yjit::Block>"},
        {"Rust", "_ZN4yjit4core15branch_stub_hit17h3b8f2a9c1d4e5f60E", "yjit::core::branch_stub_hit"},
        {"Rust", "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
    };
    for (size_t i = 0; i < RBL_COUNT(cases); i++) {
        bool known = rbl_demangled_languages && strstr(rbl_demangled_languages, cases[i][0]);
        if (known || !rbl_demangled_languages) check_name(cases[i][1], known ? cases[i][2] : cases[i][1]);
    }
}

int main(void) {
    RUN(versions_and_suffixes_are_dropped);
    RUN(each_language_that_the_build_knows_is_demangled);
    return check_summary();
}
