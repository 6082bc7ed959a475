#include "unit.hpp"

#include <fnmatch.h>

#include <cerrno>
#include <csetjmp>
#include <cstdarg>
#include <cstdlib>
#include <vector>

extern "C" {
#include <cmocka.h>
}
#undef fail

namespace {

struct Case {
    std::string name;
    std::function<void()> body;
};

std::vector<Case>& cases() {
    static std::vector<Case> all;
    return all;
}

struct Failure {};

bool passes(const Case& test) {
    try {
        test.body();
        return true;
    } catch (const std::exception& error) {
        print_error("unexpected exception: %s\n", error.what());
    } catch (const Failure&) {
    }
    return false;
}

// CMocka fails by longjmp, so it is told only once the case's objects are gone.
void run(void** state) {
    if (!passes(*static_cast<const Case*>(*state))) _fail(__FILE__, __LINE__);
}

} // namespace

bool unit::add(std::string name, std::function<void()> body) {
    cases().push_back({std::move(name), std::move(body)});
    return true;
}

bool unit::full() {
    const char* const value = std::getenv("CHECK_FULL");
    return value != nullptr && std::string_view(value) == "1";
}

// It prints before it throws, so that a failure in another thread is seen too.
void unit::fail(std::string_view message, const char* file, int line) {
    fmt::print(stderr, "{}:{}: failed: {}\n", file, line, message);
    throw Failure{};
}

void unit::check_contains(std::string_view text, std::string_view part, const char* file, int line) {
    if (text.find(part) == std::string_view::npos)
        fail(fmt::format("\"{}\" is not in \"{}\"", part, text), file, line);
}

// Weak, for programs that have more to do than run their cases.
[[gnu::weak]] int main(int argc, char** argv) { return unit::run(argc > 1 ? argv[1] : "*"); }

int unit::run(const char* pattern) {
    std::vector<CMUnitTest> chosen;
    for (Case& test : cases())
        if (fnmatch(pattern, test.name.c_str(), 0) == 0)
            chosen.push_back({.name = test.name.c_str(), .test_func = ::run, .initial_state = &test});
    if (chosen.empty()) {
        print_error("no case matches %s\n", pattern);
        return EXIT_FAILURE;
    }
    const int failed = _cmocka_run_group_tests(program_invocation_short_name, chosen.data(), chosen.size(),
                                               nullptr, nullptr);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
