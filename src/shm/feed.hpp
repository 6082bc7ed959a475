// The reading side of a channel that has a private ring.
#pragma once

#include "shm/channel.hpp"
#include "shm/run.hpp"

namespace tern::shm {

// What the last records say about the next, and so how best to wait for them.
struct Outlook {
    // If the last record was all that the program wanted, another like it probably comes next. Polling its
    // lines as well brings its payload over together with its flag, not after it.
    void anticipate() const {
        for (std::size_t offset = 0; offset < awaited.size(); offset += cache_line)
            prefetch_to_read(awaited.data() + cache_line + offset);
    }

    // A reader on the heels of a stream takes each line away from the writer, who is still filling it; one
    // that has caught up therefore falls behind again.
    void fall_behind() {
        for (; lag != 0; --lag) relax();
    }

    Bytes awaited;
    std::size_t lag = 0; // in turns of a spin loop
};

struct Feed {
    // Delivers what has arrived, up to a limit, and says whether anything had. Of the sink it needs:
    //
    //   bool   consume(PeerId, RecordHeader, Bytes)   false when the next record can wait
    //   bool   consume_run(PeerId, offer)             the same, for as many short messages as it likes
    //   size_t awaited_from(PeerId, most)             how many messages from that peer the program wants next
    //
    // `obey(Channel&, Record)` takes the place of consume() for the transport's own records.
    template <typename Sink, typename Obey>
    bool drain(Sink& sink, Outlook& outlook, Obey obey) {
        std::uint32_t word = 0;
        const bool in_ring = reader.peek(word);
        if (!channel->reply_.peek(reader.head(), word)) {
            if (!in_ring) return false;
            drain_ring(sink, outlook, obey, word);
            channel->reply_.note_read(reader.head());
            return true;
        }
        // The record may cause an answer.
        const Position written = channel->writer_.tail();
        hand_over(sink, obey, channel->reply_.front(word));
        channel->reply_.pop(written);
        replied = true;
        outlook.awaited = {};
        return true;
    }

    RingReader reader;
    Channel* channel;
    Stem stem{};
    Position head_at_tick = 0;
    bool replied = true; // since the last tick
    bool left = false;

private:
    // What taking one record, or a run of them, comes to.
    struct Step {
        std::size_t footprint;
        bool hungry;
    };

    static constexpr std::size_t shortest_stream = 6;
    static constexpr std::size_t longest_stream = 64;
    static constexpr std::size_t bytes_per_poll = Ring::capacity / 4;

    // Stops early if the reply line holds the next record.
    template <typename Sink, typename Obey>
    [[gnu::noinline, gnu::flatten]] void drain_ring(Sink& sink, Outlook& outlook, Obey obey,
                                                    std::uint32_t word) {
        Position stop = reader.head() + bytes_per_poll;
        std::uint32_t last_word = 0;
        for (bool tries_runs = true;;) {
            Step step{};
            if (word == last_word && tries_runs && Run::may_start_with(word)) {
                step = Stem::is_brief(word) ? take_run<true>(sink, word, stop)
                                            : take_run<false>(sink, word, stop);
                tries_runs = step.footprint != 0;
                if (!tries_runs) continue;
                outlook.awaited = {};
            } else if (Stem::is_brief(word)) {
                Record record = stem.expand(reader.slot(), word);
                step = {Ring::slot, sink.consume(channel->peer_, record.header, record.payload)};
            } else {
                Record record = reader.front(word);
                if (Stem::applies_to(record.header)) stem.remember(record.header);
                // The caller may be waiting to fill that tray again.
                if (record.header.kind() == RecordKind::shm_tray) stop = reader.head();
                step = {reader.footprint(record), hand_over(sink, obey, record)};
                outlook.awaited = {reader.ring().at(reader.head() + step.footprint),
                                   step.hungry ? 0
                                               : std::min(record.payload.size(), Trays::longest_for_ring)};
            }
            if (reader.skip(step.footprint) && channel->segment_) [[unlikely]]
                channel->wake();
            if (!step.hungry || reader.head() >= stop) return;
            last_word = word;
            if (!reader.peek(word)) break;
            if (channel->reply_.peek(reader.head(), word)) return;
        }
        if (Stem::is_brief(last_word)) return;
        // A turn takes about as long as the writer needs for two records.
        const std::size_t coming = sink.awaited_from(channel->peer_, longest_stream);
        if (coming >= shortest_stream) outlook.lag = coming / 2;
    }

    template <bool brief, typename Sink>
    [[gnu::noinline, gnu::flatten]] Step take_run(Sink& sink, std::uint32_t word, Position stop) const {
        Run run(reader, channel->reply_, word, stop);
        const bool hungry = sink.consume_run(channel->peer_, [&run, stem = stem](auto take) {
            return run.offer([&](const std::byte* place) {
                return take(brief ? stem.expand(place, run.word()) : run.record_at(place));
            });
        });
        return {run.footprint(), hungry};
    }

    template <typename Sink, typename Obey>
    bool hand_over(Sink& sink, Obey obey, Record record) {
        if (record.header.kind() < RecordKind::shm_hello) [[likely]]
            return sink.consume(channel->peer_, record.header, record.payload);
        return obey(*channel, record);
    }
};

} // namespace tern::shm
