// Buffered sends.
#pragma once

#include "mpi/transfer.hpp"

namespace tern::mpi {

void buffered_send(const Buffer& from, const Destination& to);

// The messages go on without it.
void drop_attached_buffer(Context communicator);

void finish_buffered_sends();

} // namespace tern::mpi
