// One rank's view of a test job, and the table of cases that it can run.
#pragma once

#include "buffer.hpp"
#include "check.hpp"
#include "inspect.hpp"

namespace tern::test {

// A job's own coordination sets a tag's top bit. As a mask, this matches any tag but those.
inline constexpr std::uint64_t any_test_tag = std::uint64_t{1} << 63;

// Most cases send to `next` and receive from `previous`, so they work for any number of ranks, even one.
struct Job {
    tern_endpoint_t* endpoint = nullptr;
    int rank = 0;
    int size = 1; // without the ranks that a case has killed, which are always the last
    bool quick = false;
    std::size_t count = 0; // from the command line; 0 leaves the amount of work to the case

    [[nodiscard]] int next() const { return (rank + 1) % size; }
    [[nodiscard]] int previous() const { return (rank + size - 1) % size; }
    [[nodiscard]] int last() const { return size - 1; }

    [[nodiscard]] std::size_t amount(std::size_t usual, std::size_t when_quick) const {
        if (count != 0) return count;
        return quick ? when_quick : usual;
    }

    // The lengths at which an isend changes protocol, and one that is past them all.
    [[nodiscard]] std::vector<std::size_t> thresholds() const;
    [[nodiscard]] std::size_t long_length() const;

    void tell(int peer, std::uint64_t value = 0) const;
    std::uint64_t hear(int peer) const;

    // Collective. `pass` gives each rank the value of the previous one.
    [[nodiscard]] std::uint64_t pass(std::uint64_t value) const;
    std::uint64_t sum(std::uint64_t value) const;
    void barrier() const { sum(0); }

    template <typename Value>
    [[nodiscard]] std::vector<Value> gather(const Value& own) const {
        std::vector<Value> all(static_cast<std::size_t>(size), own);
        share(std::as_writable_bytes(std::span(all)));
        return all;
    }

private:
    // Each rank has filled in its own part.
    void share(std::span<std::byte> parts) const;
};

struct Case {
    enum Choice : bool { by_name, standard };

    const char* name;
    Choice choice; // a standard case needs no particular launcher, settings or number of ranks
    void (*run)(Job&);
    void (*before_init)() = nullptr;
    void (*before_finalize)(Job&) = nullptr;
    void (*after_finalize)() = nullptr;
};

std::vector<Case>& all_cases();

// A file declares one of these to offer its cases.
struct Cases {
    Cases(std::initializer_list<Case> cases) { all_cases().insert(all_cases().end(), cases); }
};

} // namespace tern::test
