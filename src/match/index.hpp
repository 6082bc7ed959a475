// A hash index from an envelope, as seen through a mask, to the oldest request filed under it.
#pragma once

#include "base/pool.hpp"
#include "match/request.hpp"

namespace tern {

// The part of an envelope that a pattern looks at.
struct Shape {
    std::uint64_t mask;
    bool any_source;

    static Shape of(const Pattern& pattern) { return {pattern.mask, pattern.source == tern::any_source}; }
    bool operator==(const Shape&) const = default;
};

// How many shapes a queue indexes at once; it searches a list for any others.
inline constexpr std::uint32_t max_shapes = 8;

// A queue no longer than this is searched in order.
inline constexpr std::size_t short_queue = 8;

struct IndexKey {
    std::uint64_t tag;
    PeerId source;
    std::uint32_t shape; // its slot in the queue's table of shapes

    IndexKey() = default;
    IndexKey(Envelope envelope, Shape seen, std::uint32_t slot)
        : tag(envelope.tag & seen.mask), source(seen.any_source ? any_source : envelope.source), shape(slot) {
    }
    bool operator==(const IndexKey&) const = default;
};

// Entries with equal keys form a ring, oldest first. Only the oldest is in its bucket's chain, so a
// thousand receives for one tag cost other tags nothing.
struct alignas(64) IndexEntry {
    IndexKey key;
    IndexEntry* next_in_bucket;
    IndexEntry* newer;
    IndexEntry* older;
    Request* request;
    std::uint64_t order; // rises with each insertion
    IndexEntry* sibling; // the same request's entry under another shape
};

class Index {
public:
    [[nodiscard]] const IndexEntry* oldest(const IndexKey& key) { return *(last_sought_ = &link_to(key)); }

    void insert(const IndexKey& key, Request& request) {
        if (keys_ * 2 >= buckets_.size()) [[unlikely]]
            grow();
        IndexEntry& entry = entries_.acquire();
        entry.key = key;
        entry.request = &request;
        entry.order = inserted_++;
        entry.sibling = request.state.indexed ? request.entries : nullptr;
        request.entries = &entry;
        request.state.indexed = true;

        IndexEntry*& first = link_to(key);
        if (first == nullptr) {
            entry.next_in_bucket = nullptr;
            first = entry.newer = entry.older = &entry;
            ++keys_;
        } else {
            entry.newer = first;
            entry.older = first->older;
            first->older = entry.older->newer = &entry;
        }
    }

    // Removes the request under every shape.
    void erase(Request& request) {
        request.state.indexed = false;
        for (IndexEntry* entry = request.entries; entry != nullptr;) {
            IndexEntry* const sibling = entry->sibling;
            remove(*entry);
            entry = sibling;
        }
    }

    // Once for each entry, in no particular order.
    [[nodiscard]] std::vector<Request*> requests() const {
        std::vector<Request*> all;
        for (const IndexEntry* first : buckets_)
            for (; first != nullptr; first = first->next_in_bucket) {
                const IndexEntry* entry = first;
                do all.push_back(entry->request);
                while ((entry = entry->newer) != first);
            }
        return all;
    }

private:
    // The pointer to the key's oldest entry, or the null one at the end of its bucket.
    IndexEntry*& link_to(const IndexKey& key) {
        IndexEntry** link = &buckets_[bucket_of(key)];
        while (*link != nullptr && (*link)->key != key) link = &(*link)->next_in_bucket;
        return *link;
    }

    // Fibonacci hashing spreads consecutive tags and ranks, the usual ones, with hardly a collision.
    [[nodiscard]] std::size_t bucket_of(const IndexKey& key) const {
        const std::uint64_t rest = static_cast<std::uint64_t>(key.source) * max_shapes + key.shape;
        return (key.tag * 0x9e3779b97f4a7c15 + rest * 0xd1342543de82ef95) >> shift_;
    }

    void remove(IndexEntry& entry) {
        IndexEntry** const sought = std::exchange(last_sought_, nullptr);
        IndexEntry*& first = sought != nullptr && *sought == &entry ? *sought : link_to(entry.key);
        if (entry.newer == &entry) {
            first = entry.next_in_bucket;
            --keys_;
        } else {
            entry.newer->older = entry.older;
            entry.older->newer = entry.newer;
            if (first == &entry) {
                first = entry.newer;
                first->next_in_bucket = entry.next_in_bucket;
            }
        }
        entries_.release(entry);
    }

    [[gnu::cold, gnu::noinline]] void grow() {
        const auto old = std::exchange(buckets_, std::vector<IndexEntry*>(buckets_.size() * 2));
        --shift_;
        last_sought_ = nullptr;
        for (IndexEntry* entry : old)
            while (entry != nullptr) {
                IndexEntry*& bucket = buckets_[bucket_of(entry->key)];
                IndexEntry* const next = std::exchange(entry->next_in_bucket, bucket);
                bucket = std::exchange(entry, next);
            }
    }

    static constexpr unsigned first_bits = 5;

    std::vector<IndexEntry*> buckets_ = std::vector<IndexEntry*>(1U << first_bits);
    // What a search finds is mostly removed next. Null once that link may be gone.
    IndexEntry** last_sought_ = nullptr;
    unsigned shift_ = 64 - first_bits;
    std::size_t keys_ = 0;
    std::uint64_t inserted_ = 0;
    Pool<IndexEntry> entries_;
};

} // namespace tern
