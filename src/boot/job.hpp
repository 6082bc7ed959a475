// This process's place in a parallel job, as its PMIx launcher tells it.
#pragma once

#include "base/address.hpp"
#include "base/bytes.hpp"

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tern::boot {

class Job {
public:
    // With no launcher, a job of one rank. Throws TERN_ERR_LAUNCH, naming the fix, under a launcher that
    // serves no PMIx. From now on the process ends if its launcher does.
    Job();
    // Tells the launcher that the rank ended in order, unless an exception is unwinding it.
    ~Job();

    [[nodiscard]] int rank() const;
    [[nodiscard]] int size() const;
    [[nodiscard]] int local_size() const;
    [[nodiscard]] std::string host_of(int rank) const;
    // How many of the process's threads are PMIx's.
    [[nodiscard]] std::size_t threads() const;

    // Collective: publishes this rank's address, and returns every rank's.
    std::vector<Address> exchange(const Address& own, Bytes postscript = {});
    // What a rank published beside its address, which few need; empty if it gave none. It never waits.
    [[nodiscard]] std::vector<std::byte> postscript_of(int rank) const;

    // Where unbound ranks outnumber the processors, moves the calling thread so that each processor starts
    // with an equal block of neighbours, who then share its cache. The scheduler stays free to move it again.
    void take_seat() const;

    // Collective, without blocking. `done` runs once, on any thread, when every rank that still lives has
    // come.
    void start_fence(std::function<void()> done);

    [[noreturn]] void abort(int exit_status, const char* reason);

private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace tern::boot
