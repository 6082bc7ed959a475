// The state that all processes of a model fabric share. A sender does the whole work of a packet at once:
// it takes the receive, writes into the receiver's memory and queues both completions.
#pragma once

#include "model.hpp"

#include <pthread.h>

#include <atomic>
#include <span>

#define MODEL_EXPORT extern "C" [[gnu::visibility("default")]]

namespace model {

inline constexpr unsigned most_segments = 2;
inline constexpr unsigned deepest_queue = 2048;
inline constexpr unsigned deepest_completion_queue = 4096;
inline constexpr std::uint32_t first_queue_pair = 0x120048;

struct Segments {
    unsigned count;
    std::array<ibv_sge, most_segments> list;

    [[nodiscard]] std::span<const ibv_sge> all() const { return std::span(list).first(count); }
};

// An open device.
struct Opening {
    bool used;
    unsigned process;
    unsigned host;
    unsigned adapter;
    int event_pipe;
};

struct Event {
    ibv_event_type type;
    std::uint32_t subject; // a port's number, or the index of a queue pair or completion queue
};

struct Key {
    bool used;
    std::uint32_t value;
    const ibv_pd* domain;
    unsigned opening;
    std::uint64_t start;
    std::uint64_t length;
    unsigned access;
};

struct Completion {
    ibv_wc work;
    std::uint64_t life; // of its queue pair
    std::uint64_t send; // its number on that queue pair; 0 for a receive
};

struct Completions {
    bool used;
    bool armed;
    bool overrun;
    unsigned opening;
    int channel_pipe;
    unsigned capacity;
    std::atomic<std::uint64_t> pushed;
    std::atomic<std::uint64_t> polled;
    std::array<Completion, deepest_completion_queue> ring;
};

struct Receive {
    std::uint64_t id;
    Segments segments;
};

struct Pair {
    bool used;
    unsigned opening;
    const ibv_pd* domain;
    ibv_qp_type type;
    unsigned send_completions;
    unsigned receive_completions;
    ibv_qp_attr attributes;
    std::uint64_t life; // changes at each reset
    std::uint64_t receives_posted;
    std::uint64_t receives_taken;
    std::array<Receive, deepest_queue> receives;
};

// Sparse: only what is used is ever touched.
struct Fabric {
    pthread_mutex_t mutex;
    bool built;
    unsigned processes;
    std::uint64_t serial;
    std::uint64_t random;
    Conditions conditions;
    std::array<Opening, 128> openings;
    std::array<Key, 2048> keys;
    std::array<Completions, 512> completions;
    std::array<Pair, 512> pairs;
};

Fabric& fabric();
unsigned this_process();
unsigned this_host();

// Guards the shared state and the model's objects in this process alike.
class Lock {
public:
    Lock();
    ~Lock();
    Lock(const Lock&) = delete;
};

// Records misuse, and gives `error`, which it also leaves in errno.
int violation(int error, const char* what);
bool happens(unsigned percent);

template <typename Table>
unsigned claim_slot(Table& table) {
    unsigned index = 0;
    while (table.at(index).used) ++index;
    table[index].used = true;
    return index;
}

Adapter& adapter_of(unsigned opening);
Port& port_of(const Pair& pair);
std::uint32_t number_of(const Pair& pair);

// These copy into and out of the memory of the process that holds this opening; false if it has died.
bool write_memory(unsigned opening, std::span<const ibv_sge> to, std::span<const std::byte> from);
bool read_memory(unsigned opening, const ibv_sge& from, std::span<std::byte> to);
void notify(unsigned opening, int pipe, Event event);
void raise_on_port(const Port& port, ibv_event_type type);
void raise_on_pair(const Pair& pair, ibv_event_type type);

// The key that lets this queue pair use that memory, or null.
const Key* key_for(const Pair& pair, const ibv_sge& memory, unsigned access);
void complete(unsigned queue, const Completion& completion);
void enter_error_state(Pair& pair);

void build_hosts(Conditions& conditions, Profile profile);

} // namespace model
