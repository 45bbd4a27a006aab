// A library that allocates and throws. Built twice with different NAMEs, its copies differ only in their symbols.
#include <stdexcept>
#include <string>
#include <vector>

namespace NAME {
static volatile long sink;

template <typename T> __attribute__((noinline)) void churn(T count) {
    std::vector<std::string> texts(20, std::string(100, 'x'));
    for (T i = 0; i < count; i++) sink = sink + 1;
    throw std::runtime_error(texts.back());
}
} // namespace NAME

extern "C" long plugin_run(long rounds) {
    long caught = 0;
    for (long i = 0; i < rounds; i++) {
        try {
            NAME::churn(100000L);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    return caught;
}
