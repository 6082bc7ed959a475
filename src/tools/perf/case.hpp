// What can be measured, and what comes of it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tern::tools::perf {

enum class Test : std::uint8_t {
    latency,
    rate,
    bandwidth,
    expected,
    unexpected,
    wildcard,
    send_overlap,
    receive_overlap
};

struct TestTraits {
    const char* name;
    const char* unit;
    const char* meaning;
    bool by_depth; // whether its series varies the number of messages, and not their size
};

inline constexpr std::array test_traits{
    TestTraits{"latency", "us", "half a round trip", false},
    TestTraits{"rate", "Mmsg/s", "windows of messages one way", false},
    TestTraits{"bandwidth", "GB/s", "windows of messages one way", false},
    TestTraits{"expected", "Mmsg/s", "matching shuffled tags, receives first", true},
    TestTraits{"unexpected", "Mmsg/s", "matching shuffled tags, messages first", true},
    TestTraits{"wildcard", "Mmsg/s", "matching shuffled tags, any-source receives first", true},
    TestTraits{"send-overlap", "%", "of a transfer hidden while its sender computes", false},
    TestTraits{"receive-overlap", "%", "of a transfer hidden while its receiver computes", false}};

constexpr const TestTraits& traits_of(Test test) { return test_traits[std::to_underlying(test)]; }

struct Case {
    Test test;
    std::size_t size;  // of each message
    std::size_t depth; // messages in flight in each round
};

// A percentile is the figure that this share of the rounds matched or beat.
inline constexpr std::array figure_names{"mean", "best", "p50", "p90", "p99", "p99.9", "worst"};
inline constexpr std::array percentiles{0.0, 0.5, 0.9, 0.99, 0.999, 1.0};
using Figures = std::array<double, figure_names.size()>;

struct Result {
    Case measured;
    std::uint64_t rounds;
    Figures figures;
};

struct Run {
    std::array<int, 2> ranks;
    std::array<std::string, 2> hosts;
    std::string transport;
    std::vector<Result> results; // those of one test are together
};

} // namespace tern::tools::perf
