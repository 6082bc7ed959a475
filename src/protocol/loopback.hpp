// The channel from an endpoint to itself, as base/transport.hpp describes it.
#pragma once

#include "base/transport.hpp"

#include <algorithm>

namespace tern {

class Loopback {
public:
    static constexpr std::size_t max_payload() { return 1 * MiB; }

    // Credit bounds what can be waiting here.
    [[gnu::noinline]] bool try_send(RecordHeader header, Bytes payload, Departure /*departure*/) {
        for (const Bytes part : {bytes_of(header), payload}) written_.append_range(part);
        return true;
    }

    std::size_t try_stream(Handle handle, Bytes bytes, Custody /*custody*/) {
        const Bytes piece = bytes.first(std::min(bytes.size(), max_payload()));
        try_send(RecordHeader::make(RecordKind::piece, piece.size(), static_cast<std::uint32_t>(handle)),
                 piece, Departure::now);
        return piece.size();
    }

    [[nodiscard]] bool empty() const { return written_.empty(); }

    void deliver(RecordSink& sink, PeerId self) {
        while (!empty()) {
            reading_.swap(written_);
            sink.receive_packed(self, reading_);
            reading_.clear();
        }
    }

private:
    std::vector<std::byte> written_;
    std::vector<std::byte> reading_;
};

} // namespace tern
