#include "tools/ternrun/output.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <algorithm>

namespace tern::run {
namespace {

constexpr std::size_t longest_line = 1 * MiB;
constexpr std::size_t longest_read = 128 * KiB; // more than a pipe or a terminal holds
constexpr std::size_t stdio_block = 4 * KiB;
constexpr std::size_t terminal_piece = 2 * KiB; // a terminal may cut a longer write, as a full pipe does
constexpr auto prompt_delay = 200ms;
constexpr auto cut_write_delay = 2s;

// When to show the unfinished line that ends what was just read, unless more of it comes.
Time time_to_show(std::size_t bytes_read) {
    // stdio has cut it at the end of its buffer, and will go on.
    if (bytes_read % stdio_block == 0) return never;
    // The writer of a write that was cut needs a turn on a core before it can go on.
    return Clock::now() + (bytes_read >= terminal_piece ? cut_write_delay : prompt_delay);
}

bool same_file(int first, int second) {
    struct stat one{};
    struct stat other{};
    return fstat(first, &one) == 0 && fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

// A terminal for a terminal, so that the rank's stdio still flushes each line.
std::array<int, 2> channel_like(int destination) {
    std::array<int, 2> ends{};
    termios mode{};
    if (tcgetattr(destination, &mode) == 0) {
        cfmakeraw(&mode);
        if (openpty(ends.data(), &ends[1], nullptr, &mode, nullptr) == 0) {
            for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
            return ends;
        }
    }
    checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe for a rank's output");
    return ends;
}

} // namespace

Output::Output(const Options& options)
    : tagged_(options.tag_output), merged_(same_file(STDOUT_FILENO, STDERR_FILENO)),
      readiness_(checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll set")),
      doorbell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd")) {
    // Programs write whole lines to a terminal by themselves.
    for (const int destination : {STDOUT_FILENO, STDERR_FILENO})
        direct_[destination] = !tagged_ && (options.ranks() == 1 || isatty(destination) != 0);
    epoll_event interest{.events = EPOLLIN, .data = {.ptr = nullptr}};
    checked(epoll_ctl(readiness_.get(), EPOLL_CTL_ADD, doorbell_.get(), &interest), "watch an eventfd");
    thread_ = std::thread([this] { run(); });
}

Descriptor Output::open_stream(unsigned rank, int destination) {
    if (direct_[destination]) return {};
    const auto [source, sink] = channel_like(destination);
    fcntl(source, F_SETFL, O_NONBLOCK);
    const std::scoped_lock lock(mutex_);
    streams_.push_back({Descriptor(source), destination, tagged_ ? fmt::format("[{}] ", rank) : ""});
    epoll_event interest{.events = EPOLLIN, .data = {.ptr = &streams_.back()}};
    checked(epoll_ctl(readiness_.get(), EPOLL_CTL_ADD, source, &interest), "watch a rank's output");
    return Descriptor(sink);
}

std::array<Descriptor, 2> Output::open_streams(unsigned rank) {
    Descriptor errors = open_stream(rank, STDERR_FILENO);
    Descriptor output =
        merged_ && errors ? Descriptor(checked(fcntl(errors.get(), F_DUPFD_CLOEXEC, 0), "copy a descriptor"))
                          : open_stream(rank, STDOUT_FILENO);
    return {std::move(output), std::move(errors)};
}

void Output::say(std::string_view message) {
    const std::scoped_lock lock(mutex_);
    messages_ += fmt::format("ternrun: {}\n", message);
    eventfd_write(doorbell_.get(), 1);
}

bool Output::finish() {
    if (thread_.joinable()) {
        {
            const std::scoped_lock lock(mutex_);
            finishing_ = true;
            eventfd_write(doorbell_.get(), 1);
        }
        thread_.join();
    }
    return !lost_;
}

void Output::run() {
    for (bool last_round = false; !last_round;) {
        std::array<epoll_event, 64> ready;
        const int count = epoll_wait(readiness_.get(), ready.data(), ready.size(),
                                     waiting_.empty() ? -1 : static_cast<int>(prompt_delay.count() / 4));
        std::vector<Stream*> due;
        std::string messages;
        {
            const std::scoped_lock lock(mutex_);
            for (const epoll_event& event : std::span(ready).first(std::max(count, 0)))
                if (event.data.ptr != nullptr) due.push_back(static_cast<Stream*>(event.data.ptr));
            if (finishing_ || !messages_.empty()) {
                eventfd_t rings = 0;
                eventfd_read(doorbell_.get(), &rings);
                messages = std::exchange(messages_, {});
                last_round = finishing_;
                for (Stream& stream : streams_) due.push_back(&stream);
            }
        }
        for (Stream* stream : due) {
            while (forward(*stream) && last_round) continue;
            if (last_round) release(*stream, stream->unfinished.size());
        }
        show_prompts();

        if (messages.empty()) continue;
        if (std::exchange(mid_line_[STDERR_FILENO], nullptr) != nullptr) write(STDERR_FILENO, "\n");
        write(STDERR_FILENO, messages);
    }
}

// Time alone proves nothing: the rest of the line may have come while a slow reader held this thread up.
void Output::show_prompts() {
    for (Stream* stream : waiting_)
        if (stream->release <= Clock::now() && !forward(*stream)) release(*stream, stream->unfinished.size());
    std::erase_if(waiting_, [](const Stream* stream) { return stream->release == never; });
}

// False if there was nothing to read.
bool Output::forward(Stream& stream) {
    if (!stream.source) return false;
    std::array<char, longest_read> bytes;
    std::size_t length = 0;
    ssize_t count = 0;
    // A terminal gives only a part of what it holds at each read.
    while (length < bytes.size() &&
           (count = read(stream.source.get(), &bytes[length], bytes.size() - length)) > 0)
        length += count;
    if (length == 0 && count < 0 && errno == EAGAIN) return false;
    // Once nobody reads, the rank learns it as it would without a launcher.
    if (length == 0 || broken_[stream.destination]) {
        release(stream, stream.unfinished.size());
        epoll_ctl(readiness_.get(), EPOLL_CTL_DEL, stream.source.get(), nullptr);
        stream.source = {};
        return false;
    }

    const std::string_view fresh(bytes.data(), length);
    stream.unfinished += fresh;
    if (const std::size_t newline = fresh.rfind('\n'); newline != std::string_view::npos)
        release(stream, stream.unfinished.size() - length + newline + 1);
    else if (stream.unfinished.size() >= longest_line)
        release(stream, stream.unfinished.size());

    stream.release = stream.unfinished.empty() ? never : time_to_show(length);
    if (stream.release != never && !std::ranges::contains(waiting_, &stream)) waiting_.push_back(&stream);
    return true;
}

void Output::release(Stream& stream, std::size_t length) {
    stream.release = never;
    if (length == 0) return;
    const std::string_view text = std::string_view(stream.unfinished).substr(0, length);
    const Stream* const interrupted =
        std::exchange(mid_line_[stream.destination], text.ends_with('\n') ? nullptr : &stream);
    if (tagged_) {
        std::string lines = interrupted != nullptr && interrupted != &stream ? "\n" : "";
        for (std::size_t start = 0; start < length;) {
            const std::size_t end = std::min(text.find('\n', start), length - 1) + 1;
            if (start != 0 || interrupted != &stream) lines += stream.tag;
            lines += text.substr(start, end - start);
            start = end;
        }
        write(stream.destination, lines);
    } else {
        write(stream.destination, text);
    }
    stream.unfinished.erase(0, length);
}

void Output::write(int destination, std::string_view text) {
    while (!text.empty() && !broken_[destination]) {
        if (const ssize_t count = ::write(destination, text.data(), text.size()); count >= 0) {
            text.remove_prefix(count);
        } else if (errno == EAGAIN || errno == EINTR) {
            pollfd writable{.fd = destination, .events = POLLOUT};
            poll(&writable, 1, -1);
        } else {
            broken_[destination] = true;
            if (errno == EPIPE) return;
            lost_ = true;
            write(STDERR_FILENO, fmt::format("ternrun: cannot write the job's output: {}\n",
                                             std::generic_category().message(errno)));
        }
    }
}

} // namespace tern::run
