// CMocka for C++: cases register themselves, and a failed check unwinds the stack.
//
//   TEST(an_empty_queue_matches_nothing) { CHECK_EQ(queue.size(), 0); }
//
// unit.cpp holds main(). `PROGRAM 'PATTERN'` runs the cases whose names match, with * and ? as wildcards.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace unit {

// Registers a case. Returns true, so that it can initialise a constant.
bool add(std::string name, std::function<void()> body);

// Runs the cases that match, and gives an exit status: for a program that has a main() of its own.
int run(const char* pattern);

// Whether slow cases run too: CHECK_FULL=1.
bool full();

// Ends the case. What it throws is no std::exception, so that the code under test cannot swallow it.
[[noreturn]] void fail(std::string_view message, const char* file = __builtin_FILE(),
                       int line = __builtin_LINE());

void check_contains(std::string_view text, std::string_view part, const char* file = __builtin_FILE(),
                    int line = __builtin_LINE());

template <typename T>
std::string shown(const T& value) {
    if constexpr (std::is_enum_v<T>)
        return std::to_string(+static_cast<std::underlying_type_t<T>>(value));
    else if constexpr (std::is_arithmetic_v<T>)
        return std::to_string(value);
    else if constexpr (std::is_null_pointer_v<T>)
        return "null";
    else if constexpr (std::is_convertible_v<T, std::string_view>)
        return fmt::format("\"{}\"", std::string_view(value));
    else if constexpr (requires { value.count(); })
        return shown(value.count());
    else
        return "(unprintable)";
}

// Integers compare by value, whatever their signedness.
template <typename T>
concept Number = std::is_integral_v<T> && !std::is_same_v<T, bool> && !std::is_same_v<T, char>;

template <typename Relation, typename Left, typename Right>
void compare(const Left& left, const Right& right, const char* text, const char* file = __builtin_FILE(),
             int line = __builtin_LINE()) {
    bool holds = false;
    if constexpr (Number<Left> && Number<Right>)
        holds = Relation{}(int{std::cmp_greater(left, right)}, int{std::cmp_less(left, right)});
    else
        holds = Relation{}(left, right);
    if (!holds) fail(fmt::format("{}, with {} and {}", text, shown(left), shown(right)), file, line);
}

// What the exception that `action` throws says.
template <typename Action>
std::string thrown_by(Action action, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    try {
        action();
    } catch (const std::exception& error) {
        return error.what();
    }
    fail("nothing was thrown", file, line);
}

} // namespace unit

#define UNIT_CASE(name, wanted)                                                                              \
    static void test_##name();                                                                               \
    [[maybe_unused]] static const bool added_##name = (wanted) && unit::add(#name, test_##name);             \
    static void test_##name()

#define TEST(name) UNIT_CASE(name, true)
#define FULL_TEST(name) UNIT_CASE(name, unit::full())

#define CHECK(...) ((__VA_ARGS__) ? void() : unit::fail(#__VA_ARGS__))
#define CHECK_EQ(left, ...) unit::compare<std::equal_to<>>(left, __VA_ARGS__, #left " == " #__VA_ARGS__)
#define CHECK_NE(left, ...) unit::compare<std::not_equal_to<>>(left, __VA_ARGS__, #left " != " #__VA_ARGS__)
#define CHECK_LT(left, ...) unit::compare<std::less<>>(left, __VA_ARGS__, #left " < " #__VA_ARGS__)
#define CHECK_LE(left, ...) unit::compare<std::less_equal<>>(left, __VA_ARGS__, #left " <= " #__VA_ARGS__)
#define CHECK_GT(left, ...) unit::compare<std::greater<>>(left, __VA_ARGS__, #left " > " #__VA_ARGS__)
#define CHECK_GE(left, ...) unit::compare<std::greater_equal<>>(left, __VA_ARGS__, #left " >= " #__VA_ARGS__)
#define CHECK_CONTAINS(text, part) unit::check_contains(text, part)
#define CHECK_THROWS(expression, part)                                                                       \
    unit::check_contains(unit::thrown_by([&] { (void)(expression); }), part)
