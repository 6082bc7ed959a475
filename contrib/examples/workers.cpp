// A master with workers: rank 0 hands out ranges of numbers, and the others send back the primes in them.
// A worker gets its next range when it has answered, so fast workers do more.
//
//   c++ -std=c++23 -O2 workers.cpp -o workers $(pkg-config --cflags --libs tern)
//   ternrun -n 4 ./workers
#include <tern/tern.hpp>

#include <algorithm>
#include <cstdio>

namespace {

constexpr int master = 0;
constexpr tern::Tag task_tag{1};
constexpr tern::Tag result_tag{2};
constexpr tern::Tag stop_tag{3};

constexpr unsigned limit = 1'000'000;
constexpr unsigned task_size = 10'000;

// Any trivially copyable type can be sent as it is.
struct Task {
    unsigned begin;
    unsigned end;
};

bool is_prime(unsigned number) {
    for (unsigned divisor = 2; divisor * divisor <= number; ++divisor)
        if (number % divisor == 0) return false;
    return number >= 2;
}

void work(tern::Endpoint& endpoint) {
    Task task{};
    while (tern::Tag{endpoint.receive(tern::one(task), master, tern::any_tag).tag} != stop_tag) {
        std::vector<unsigned> primes;
        for (unsigned number = task.begin; number < task.end; ++number)
            if (is_prime(number)) primes.push_back(number);
        endpoint.send(primes, master, result_tag);
    }
}

void direct(tern::Endpoint& endpoint) {
    unsigned next = 0;
    int busy = 0;
    const auto assign = [&](int worker) {
        if (next == limit) return endpoint.send(std::span<const Task>(), worker, stop_tag);
        const Task task{next, std::min(next + task_size, limit)};
        endpoint.send(tern::one(task), worker, task_tag);
        next = task.end;
        ++busy;
    };
    for (int worker = 1; worker < endpoint.size(); ++worker) assign(worker);

    std::size_t count = 0;
    unsigned largest = 0;
    for (std::vector<unsigned> primes; busy > 0; --busy) {
        // The master knows neither who will answer next nor at what length. It sleeps until one does.
        const tern::Status status = endpoint.receive_whole(primes, tern::any_source, result_tag);
        assign(status.peer);
        count += primes.size();
        if (!primes.empty()) largest = std::max(largest, primes.back());
    }
    std::printf("%zu primes below %u; the largest is %u\n", count, limit, largest);
}

} // namespace

int main() try {
    auto endpoint = tern::Endpoint::init();
    if (endpoint.size() < 2) endpoint.abort(2, "this program needs a master and at least one worker");
    if (endpoint.rank() == master)
        direct(endpoint);
    else
        work(endpoint);
} catch (const tern::Error& error) {
    std::fprintf(stderr, "workers: %s\n", error.what());
    return 1;
}
