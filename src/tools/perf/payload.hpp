// Message buffers whose contents can be checked.
#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <system_error>

namespace tern::tools::perf {

enum class Check : std::uint8_t {
    ends, // the first, middle and last words, which leaves the timing alone
    all
};

// `count` messages of `size` bytes. Every word depends on its offset and on the message's serial number, so
// neither stale nor misplaced data passes.
class Payloads {
public:
    Payloads(std::size_t size, std::size_t count)
        : size_(size), last_(size == 0 ? 0 : (size - 1) / word_size), count_(count),
          last_mask_(size == 0 ? 0 : ~Word{0} >> 8 * ((last_ + 1) * word_size - size)),
          words_(static_cast<Word*>(mmap(nullptr, bytes(), PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0))) {
        if (words_ == MAP_FAILED)
            throw std::system_error(errno, std::generic_category(), "cannot map the buffers");
    }
    Payloads(const Payloads&) = delete;
    ~Payloads() { munmap(words_, bytes()); }

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] std::size_t bytes() const { return count_ * (last_ + 1) * word_size; }
    [[nodiscard]] std::uint64_t* at(std::size_t index) const { return words_ + index * (last_ + 1); }

    void write(std::size_t index, std::uint64_t serial, Check check) const {
        Word* const words = at(index);
        visit(check, [words, base = base_of(serial)](std::size_t offset) { words[offset] = base + offset; });
        words[last_] = base_of(serial) + last_;
    }

    [[nodiscard]] bool holds(std::size_t index, std::uint64_t serial, Check check) const {
        const Word* const words = at(index);
        const Word base = base_of(serial);
        Word wrong = (words[last_] ^ (base + last_)) & last_mask_;
        visit(check, [&](std::size_t offset) { wrong |= words[offset] ^ (base + offset); });
        return wrong == 0;
    }

private:
    using Word = std::uint64_t;
    static constexpr std::size_t word_size = sizeof(Word);

    // Odd, so that even the first byte differs from one message to the next.
    static Word base_of(std::uint64_t serial) { return (serial + 1) * 0x9e3779b97f4a7c15; }

    // The checked words before the last, which may be partial.
    template <typename Action>
    void visit(Check check, Action action) const {
        const std::size_t last = last_;
        if (check == Check::all) {
            for (std::size_t offset = 0; offset < last; ++offset) action(offset);
        } else if (last != 0) {
            action(0);
            action(last / 2);
        }
    }

    std::size_t size_;
    std::size_t last_;
    std::size_t count_;
    Word last_mask_;
    Word* words_;
};

} // namespace tern::tools::perf
