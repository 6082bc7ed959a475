// A halo exchange that overlaps with computing: heat spreads over a plate, of which each rank has some rows.
//
//   c++ -std=c++23 -O2 halo.cpp -o halo $(pkg-config --cflags --libs tern)
//   ternrun -n 4 ./halo
#include <tern/tern.hpp>

#include <cstdio>
#include <numeric>

namespace {

constexpr int plate_rows = 240;
constexpr int steps = 2000;
constexpr tern::Tag halo_tag{1};
constexpr tern::Tag result_tag{2};

using Row = std::array<double, 256>;

// A rank's own rows lie between two halo rows, which are copies of its neighbours' nearest ones.
using Strip = std::vector<Row>;

void relax(const Strip& from, Strip& to, std::size_t row) {
    for (std::size_t column = 1; column + 1 < from[row].size(); ++column)
        to[row][column] =
            (from[row - 1][column] + from[row + 1][column] + from[row][column - 1] + from[row][column + 1]) /
            4;
}

void step(tern::Endpoint& endpoint, Strip& from, Strip& to) {
    const int rank = endpoint.rank();
    const std::size_t last = from.size() - 2;

    std::array<tern::Request, 4> requests;
    if (rank > 0) {
        requests[0] = endpoint.ireceive(from.front(), rank - 1, halo_tag);
        requests[1] = endpoint.isend(from[1], rank - 1, halo_tag);
    }
    if (rank + 1 < endpoint.size()) {
        requests[2] = endpoint.ireceive(from.back(), rank + 1, halo_tag);
        requests[3] = endpoint.isend(from[last], rank + 1, halo_tag);
    }

    // The inner rows need no halo. The messages move meanwhile, with no calls to Tern.
    for (std::size_t row = 2; row < last; ++row) relax(from, to, row);

    tern::wait_all(requests);
    relax(from, to, 1);
    relax(from, to, last);
}

// Passes a running total down the ranks, so that the rows are added in one order however they are shared.
void print_heat(tern::Endpoint& endpoint, const Strip& strip) {
    const int rank = endpoint.rank();
    double heat = 0;
    if (rank > 0) endpoint.receive(tern::one(heat), rank - 1, result_tag);
    for (const Row& row : std::span(strip).subspan(1, strip.size() - 2))
        heat = std::accumulate(row.begin(), row.end(), heat);
    if (rank + 1 < endpoint.size())
        endpoint.send(tern::one(heat), rank + 1, result_tag);
    else
        std::printf("heat after %d steps: %.6f\n", steps, heat);
}

} // namespace

int main() try {
    auto endpoint = tern::Endpoint::init();
    const int rank = endpoint.rank();
    const int size = endpoint.size();
    if (size > plate_rows) endpoint.abort(1, "the plate has fewer rows than there are ranks");

    // The left edge is held at 1, and the other edges at 0.
    const int own_rows = plate_rows * (rank + 1) / size - plate_rows * rank / size;
    Strip current(static_cast<std::size_t>(own_rows) + 2, Row{1.0});
    Strip next = current;
    for (int count = 0; count < steps; ++count) {
        step(endpoint, current, next);
        current.swap(next);
    }
    print_heat(endpoint, current);
} catch (const tern::Error& error) {
    std::fprintf(stderr, "halo: %s\n", error.what());
    return 1;
}
