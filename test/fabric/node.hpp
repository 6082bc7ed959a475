// What a libfabric program sets up, for tests of the provider as it is built.
#pragma once

#include "unit.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace fabric_test {

struct Dispose {
    void operator()(fi_info* info) const { fi_freeinfo(info); }
    void operator()(auto* object) const { fi_close(&object->fid); }
};
template <typename Object>
using Owned = std::unique_ptr<Object, Dispose>;

using Address = std::array<unsigned char, 64>;
using Bytes = std::vector<unsigned char>;

// Sets a variable for as long as it lives.
class Setting {
public:
    Setting(const char* name, const char* value);
    ~Setting();

private:
    const char* name_;
};

// Hints that name the provider, and ask for these capabilities.
Owned<fi_info> hints_for(std::uint64_t capabilities);

// Null if the provider declines.
Owned<fi_info> offer_for(const fi_info& hints);

// Bytes that depend on the seed and on their place.
Bytes pattern(std::size_t length, std::size_t seed);

inline constexpr std::uint64_t every_capability =
    FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE;

// How long a test waits, in milliseconds, for what must happen.
inline constexpr int patience = 30'000;

struct Shape {
    std::uint64_t capabilities = every_capability;
    fi_threading threading = FI_THREAD_DOMAIN;
    fi_cq_format format = FI_CQ_FORMAT_TAGGED;
    fi_av_type addressing = FI_AV_TABLE;
    std::uint64_t binding = 0; // FI_SELECTIVE_COMPLETION, or not
    bool enabled = true;
};

// A completion that succeeded or failed.
struct Event : fi_cq_err_entry {
    fi_addr_t source = FI_ADDR_NOTAVAIL;
};

struct Queue {
    Owned<fid_cq> queue;
    Owned<fid_cntr> counter;

    [[nodiscard]] std::optional<Event> poll(int timeout = 0) const;
    [[nodiscard]] Event next() const;

    // The next event, which must have this context and this error.
    Event expect(const void* context, int error = 0) const;
};

// An endpoint in a domain of its own, with a queue and a counter for each direction.
class Node {
public:
    explicit Node(const Shape& shape = {});

    [[nodiscard]] fid_ep* ep() const { return endpoint.get(); }
    [[nodiscard]] Address address() const;
    fi_addr_t insert(const Node& peer) const;

    // These post, and give the call's result.
    ssize_t send(const Bytes& bytes, fi_addr_t to, std::uint64_t tag, std::uint64_t flags,
                 void* context = nullptr, std::uint64_t data = 0) const;
    ssize_t receive(Bytes& buffer, fi_addr_t from, std::uint64_t tag, std::uint64_t flags,
                    void* context) const;
    ssize_t receive_plain(Bytes& buffer, std::uint64_t flags, void* context) const;

    // Peeks, with these further flags, until there is such a message.
    Event await(std::uint64_t tag, std::uint64_t flags = 0, fi_context* context = nullptr) const;

    Owned<fi_info> info;
    Owned<fid_fabric> fabric;
    Owned<fid_domain> domain;
    Owned<fid_av> addresses;
    Queue sends;
    Queue receives;
    Owned<fid_ep> endpoint;
};

// Each is at address 0 of the other.
struct Pair {
    explicit Pair(const Shape& shape = {}) : a(shape), b(shape) {
        CHECK_EQ(a.insert(b), 0);
        CHECK_EQ(b.insert(a), 0);
    }
    Node a;
    Node b;
};

// Registers a case twice: for shared memory, and for UDP that loses, repeats and reorders packets.
bool add_for_each_path(const std::string& name, void (*body)());

} // namespace fabric_test

#define PATH_TEST(name)                                                                                      \
    static void test_##name();                                                                               \
    [[maybe_unused]] static const bool added_##name = add_for_each_path(#name, test_##name);                 \
    static void test_##name()
