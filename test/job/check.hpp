// Checks that end the rank, and so the job, saying where and why.
#pragma once

#include <tern/tern.h>

#include <string_view>

namespace tern::test {

struct Place {
    const char* file;
    int line;
    const char* text;
};

// Names the running case in every failure, and fails it after this long.
void start_case(int rank, const char* name, unsigned deadline_seconds);

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

void check(bool holds, Place place);
void check_result(tern_result_t result, tern_result_t expected, Place place);
void check_contains(std::string_view text, std::string_view part, Place place);

template <typename Left, typename Right, typename Relation>
void check_relation(Left left, Right right, Relation relation, Place place) {
    if (relation(left, right)) return;
    fail("%s:%d: %s is false: %.20Lg against %.20Lg", place.file, place.line, place.text,
         static_cast<long double>(left), static_cast<long double>(right));
}

} // namespace tern::test

#define CHECK(condition) ::tern::test::check(condition, {__FILE__, __LINE__, #condition})
#define CHECK_RESULT(call, expected) ::tern::test::check_result(call, expected, {__FILE__, __LINE__, #call})
#define CHECK_OK(call) CHECK_RESULT(call, TERN_OK)
#define CHECK_CONTAINS(text, part) ::tern::test::check_contains(text, part, {__FILE__, __LINE__, #text})
// Compares two numbers, and shows both if it fails.
#define CHECK_THAT(left, relation, right)                                                                    \
    ::tern::test::check_relation(                                                                            \
        left, right, [](long double first, long double second) { return first relation second; },            \
        {__FILE__, __LINE__, #left " " #relation " " #right})
