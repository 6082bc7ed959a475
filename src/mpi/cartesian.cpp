// Cartesian topologies. Ranks are never reordered; the last axis varies fastest.
#include "mpi/comm.hpp"
#include "mpi/entry.hpp"

#include <algorithm>

namespace tern::mpi {
namespace {

using Grid = std::vector<Axis>;

const Grid& grid_of(MPI_Comm handle) {
    const Comm& comm = communicator(handle);
    if (!comm.grid) fail(MPI_ERR_TOPOLOGY, "the communicator has no Cartesian topology");
    return *comm.grid;
}

// This process's rank in a grid of that shape, or MPI_UNDEFINED.
int place(const Comm& comm, int count, const int* sizes) {
    if (comm.sides) fail(MPI_ERR_COMM, "an intercommunicator cannot have a topology");
    MPI_Count cells = 1;
    for (const int size : array(sizes, not_negative(count, "ndims", MPI_ERR_DIMS), "dims")) {
        if (size <= 0) fail(MPI_ERR_DIMS, "a dimension has the size {}", size);
        if ((cells *= size) > comm.size)
            fail(MPI_ERR_ARG, "the grid is larger than the communicator's {} ranks", comm.size);
    }
    return comm.rank < cells ? comm.rank : MPI_UNDEFINED;
}

std::vector<int> coordinates(const Grid& grid, int rank) {
    std::vector<int> result(grid.size());
    for (std::size_t axis = grid.size(); axis-- > 0; rank /= grid[axis].size)
        result[axis] = rank % grid[axis].size;
    return result;
}

// MPI_PROC_NULL beyond the edge of an axis that does not wrap.
int rank_at(const Grid& grid, const auto& position) {
    int rank = 0;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        const auto [size, periodic] = grid[axis];
        if (!periodic && (position[axis] < 0 || position[axis] >= size)) return MPI_PROC_NULL;
        rank = rank * size + static_cast<int>((MPI_Count{position[axis] % size} + size) % size);
    }
    return rank;
}

std::span<int> room_for(const Grid& grid, int* results, int capacity, const char* name) {
    if (capacity < std::ssize(grid))
        fail(MPI_ERR_ARG, "maxdims is {}, but the grid has {} dimensions", capacity, grid.size());
    return array(results, std::ssize(grid), name);
}

// Finds the falling sequence of factors of a number whose first and last are closest.
class Factorizer {
public:
    Factorizer(int cells, std::size_t count) : trial_(count, 1), best_(count, 1) {
        for (int divisor = 1; divisor <= cells / divisor; ++divisor) {
            if (cells % divisor != 0) continue;
            divisors_.push_back(divisor);
            if (divisor != cells / divisor) divisors_.push_back(cells / divisor);
        }
        std::ranges::sort(divisors_);
        best_[0] = cells;
        search(cells, 0);
    }

    [[nodiscard]] const std::vector<int>& factors() const { return best_; }

private:
    static int spread(const std::vector<int>& factors) { return factors.front() - factors.back(); }

    void search(int cells, std::size_t index) {
        if (cells == 1 && std::pair(spread(trial_), trial_) < std::pair(spread(best_), best_)) best_ = trial_;
        if (cells == 1 || index == trial_.size()) return;
        for (const int divisor : std::span(divisors_).subspan(1)) {
            if (divisor > (index == 0 ? cells : trial_[index - 1])) break;
            if (cells % divisor != 0) continue;
            trial_[index] = divisor;
            search(cells / divisor, index + 1);
        }
        trial_[index] = 1;
    }

    std::vector<int> divisors_;
    std::vector<int> trial_;
    std::vector<int> best_;
};

} // namespace

MPI_FUNCTION(Dims_create, int cells, int count, int* sizes) {
    if (cells <= 0) fail(MPI_ERR_ARG, "the number of nodes is {}", cells);
    std::vector<int*> open;
    for (int& size : array(sizes, not_negative(count, "ndims", MPI_ERR_DIMS), "dims")) {
        if (not_negative(size, "a dimension", MPI_ERR_DIMS) == 0)
            open.push_back(&size);
        else if (cells % size == 0)
            cells /= size;
        else
            fail(MPI_ERR_DIMS, "the given dimensions do not divide the number of nodes");
    }
    if (open.empty() && cells > 1) fail(MPI_ERR_DIMS, "the given dimensions hold too few nodes");
    if (open.empty()) return;
    const Factorizer factorizer(cells, open.size());
    for (std::size_t i = 0; i < open.size(); ++i) *open[i] = factorizer.factors()[i];
}

MPI_FUNCTION(Cart_map, MPI_Comm comm, int count, const int* sizes, const int*, int* rank) {
    required(rank, "newrank") = place(communicator(comm), count, sizes);
}

MPI_FUNCTION(Cart_create, MPI_Comm comm, int count, const int* sizes, const int* periods, int,
             MPI_Comm* result) {
    const bool is_member = place(communicator(comm), count, sizes) != MPI_UNDEFINED;
    Grid grid;
    for (const int periodic : array(periods, count, "periods"))
        grid.push_back({sizes[grid.size()], periodic != 0});
    required(result, "newcomm");
    *result = split(communicator(comm), is_member ? 0 : MPI_UNDEFINED, 0);
    if (is_member) communicator(*result).grid = std::move(grid);
}

MPI_FUNCTION(Cart_sub, MPI_Comm comm, const int* remain, MPI_Comm* result) {
    const Grid& grid = grid_of(comm);
    std::vector<int> origin = coordinates(grid, communicator(comm).rank);
    Grid part;
    for (std::size_t axis = 0; const int remains : array(remain, std::ssize(grid), "remain_dims")) {
        if (remains) {
            part.push_back(grid[axis]);
            origin[axis] = 0;
        }
        ++axis;
    }
    required(result, "newcomm");
    *result = split(communicator(comm), rank_at(grid, origin), 0);
    communicator(*result).grid = std::move(part);
}

MPI_FUNCTION(Cart_coords, MPI_Comm comm, int rank, int capacity, int* position) {
    const Grid& grid = grid_of(comm);
    std::ranges::copy(coordinates(grid, communicator(comm).valid(rank, "rank")),
                      room_for(grid, position, capacity, "coords").begin());
}

MPI_FUNCTION(Cart_get, MPI_Comm comm, int capacity, int* sizes, int* periods, int* position) {
    const Grid& grid = grid_of(comm);
    std::ranges::transform(grid, room_for(grid, sizes, capacity, "dims").begin(), &Axis::size);
    std::ranges::transform(grid, room_for(grid, periods, capacity, "periods").begin(), &Axis::periodic);
    do_Cart_coords(comm, communicator(comm).rank, capacity, position);
}

MPI_FUNCTION(Cart_rank, MPI_Comm comm, const int* position, int* rank) {
    const Grid& grid = grid_of(comm);
    const int found = rank_at(grid, array(position, std::ssize(grid), "coords"));
    if (found == MPI_PROC_NULL) fail(MPI_ERR_ARG, "a coordinate is outside a dimension that is not periodic");
    required(rank, "rank") = found;
}

MPI_FUNCTION(Cart_shift, MPI_Comm comm, int axis, int distance, int* source, int* destination) {
    const Grid& grid = grid_of(comm);
    if (axis < 0 || axis >= std::ssize(grid))
        fail(MPI_ERR_ARG, "there is no direction {} in a grid of {} dimensions", axis, grid.size());
    const std::vector<int> here = coordinates(grid, communicator(comm).rank);
    std::vector<MPI_Count> position(here.begin(), here.end());
    position[axis] = MPI_Count{here[axis]} - distance;
    required(source, "source") = rank_at(grid, position);
    position[axis] = MPI_Count{here[axis]} + distance;
    required(destination, "dest") = rank_at(grid, position);
}

MPI_FUNCTION(Cartdim_get, MPI_Comm comm, int* count) {
    required(count, "ndims") = static_cast<int>(grid_of(comm).size());
}

MPI_FUNCTION(Topo_test, MPI_Comm comm, int* topology) {
    required(topology, "status") = communicator(comm).grid ? MPI_CART : MPI_UNDEFINED;
}

} // namespace tern::mpi
