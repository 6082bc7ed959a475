// What a program can attach to a communicator or a datatype: a name and attributes.
#pragma once

#include "mpi/error.hpp"

#include <memory>
#include <string>
#include <vector>

namespace tern::mpi {

// Callbacks run with no lock held, since they may call MPI.
template <typename Handle>
struct Labels {
    struct Key;
    struct Attribute {
        std::shared_ptr<const Key> key;
        void* value;
    };

    void copy_attributes(Handle from, Labels& to) const;
    void delete_attribute(Handle owner, int key);
    void delete_attributes(Handle owner); // newest first

    std::string name;
    std::vector<Attribute> attributes;
};

} // namespace tern::mpi
