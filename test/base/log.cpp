#include "base/log.hpp"

#include "base/descriptor.hpp"
#include "unit.hpp"

#include <sys/socket.h>

#include <array>
#include <vector>

using namespace tern;

namespace {

// Each write that `action` makes to standard error.
template <typename Action>
std::vector<std::string> writes_of(Action action) {
    std::array<int, 2> ends{};
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
    const Descriptor reader(ends[0]);
    const Descriptor writer(ends[1]);
    const Descriptor saved(dup(STDERR_FILENO));
    dup2(writer.get(), STDERR_FILENO);
    action();
    dup2(saved.get(), STDERR_FILENO);

    std::vector<std::string> writes;
    std::array<char, 256> buffer{};
    for (ssize_t length = 0; (length = read(reader.get(), buffer.data(), buffer.size())) > 0;)
        writes.emplace_back(buffer.data(), length);
    return writes;
}

} // namespace

TEST(the_log_follows_its_live_threshold_and_writes_each_line_whole) {
    LogLevel threshold = LogLevel::warn;
    Log log(threshold);
    const auto writes = writes_of([&] {
        log(LogLevel::info, "hidden");
        log(LogLevel::warn, "{} is odd", "{}%s");
        log.set_rank(3);
        threshold = LogLevel::info;
        log(LogLevel::info, "shown");
        threshold = LogLevel::none;
        log(LogLevel::error, "hidden");
        Log::report("two\nlines\n");
    });
    CHECK(writes ==
          std::vector<std::string>{"tern: warning: {}%s is odd\n", "tern: rank 3: shown\n", "two\nlines\n"});
}
