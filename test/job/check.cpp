#include "check.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace tern::test {
namespace {

// Ready-made, so that the signal handler has nothing to format.
std::array<char, 128> prefix{"FAILED: "};

void say(const char* text) {
    if (write(STDERR_FILENO, text, std::strlen(text)) < 0) _exit(1);
}

void miss_deadline(int /*signal*/) {
    say(prefix.data());
    say("the deadline passed\n");
    _exit(124);
}

} // namespace

void start_case(int rank, const char* name, unsigned deadline_seconds) {
    std::snprintf(prefix.data(), prefix.size(), "FAILED: rank %d, %s: ", rank, name);
    std::signal(SIGALRM, miss_deadline);
    alarm(deadline_seconds);
}

void fail(const char* format, ...) {
    std::array<char, 2048> text{};
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    std::fprintf(stderr, "%s%s\n", prefix.data(), text.data());
    _exit(1);
}

void check(bool holds, Place place) {
    if (!holds) fail("%s:%d: %s is false", place.file, place.line, place.text);
}

void check_result(tern_result_t result, tern_result_t expected, Place place) {
    if (result == expected) return;
    fail("%s:%d: %s gave \"%s\", not \"%s\". %s", place.file, place.line, place.text,
         tern_result_name(result), tern_result_name(expected), result < 0 ? tern_error_message() : "");
}

void check_contains(std::string_view text, std::string_view part, Place place) {
    if (text.find(part) != std::string_view::npos) return;
    fail(R"(%s:%d: %s lacks "%.*s": "%.*s")", place.file, place.line, place.text,
         static_cast<int>(part.size()), part.data(), static_cast<int>(text.size()), text.data());
}

} // namespace tern::test
