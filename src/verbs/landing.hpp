// A UD queue pair whose receives lie in a user's buffer.
//
// A window arrives in rounds. Each round posts one receive for every missing chunk, in order, with the route
// header scattered aside. So long as datagrams come in that order they need no copy. After a loss or a swap,
// some land in the place of another missing chunk: their numbers tell, and they are moved when the round
// ends.
#pragma once

#include "verbs/bulk_wire.hpp"
#include "verbs/pinned.hpp"
#include "verbs/queue_pair.hpp"

namespace tern::verbs {

class Landing {
public:
    // This and start_round() throw Error.
    explicit Landing(const Port& port);

    [[nodiscard]] bool idle() const { return window_.empty(); }
    // `key` is that of a region which covers the window until close().
    void open(MutableBytes window, std::uint32_t key, std::size_t chunk_size);
    void close();

    [[nodiscard]] std::uint32_t queue_key() const { return queue_key_; }
    [[nodiscard]] std::size_t missing() const { return missing_.size(); }

    // Says what to ask of the sender.
    Scatter start_round();
    // Whether any more has arrived.
    bool collect();
    [[nodiscard]] bool round_is_full() const { return arrivals_.size() == posted_; }
    void end_round();

private:
    static constexpr std::uint32_t no_chunk = most_chunks;

    struct Arrival {
        std::uint32_t landed_on; // the chunk that the receive was posted for
        std::uint32_t chunk;
    };

    // The last chunk may be short, and a whole one that came in its place would overrun it.
    [[nodiscard]] bool lands_aside(std::size_t chunk) const;
    [[nodiscard]] std::byte* place_of(std::size_t chunk) const;
    [[nodiscard]] std::uint32_t chunk_in(const ibv_wc& completion) const;
    void withdraw_receives();

    const Port& port_;
    PinnedPages aside_; // room for one chunk, and then for the route headers
    CompletionQueue completions_;
    QueuePair pair_;
    std::uint32_t queue_key_ = 0;
    std::uint32_t label_ = 0;

    MutableBytes window_;
    std::uint32_t window_key_ = 0;
    std::size_t chunk_size_ = 0;
    ChunkSet missing_;
    std::size_t posted_ = 0; // in this round
    std::vector<Arrival> arrivals_;
};

} // namespace tern::verbs
