// Sends, receives and probes. A ready send is a standard one.
#include "mpi/buffered.hpp"
#include "mpi/entry.hpp"
#include "mpi/request.hpp"

namespace tern::mpi {
namespace {

enum class Mode { standard, synchronous, buffered };

constexpr std::uint64_t flags_of(Mode mode) { return mode == Mode::synchronous ? TERN_SEND_SYNC : 0; }

// Out of line, and by value, so that the callers' common case stays in registers.
template <typename Peer>
[[gnu::noinline]] MPI_Request start_request(Buffer data, Peer peer) {
    auto request = std::make_unique<Request>();
    request->transfers.emplace_back(data, peer);
    return Request::publish(std::move(request));
}

// `begin` is given the request each time it is started.
MPI_Request persistent_request(const Buffer& data, auto begin) {
    auto request = std::make_unique<Request>();
    request->active = false;
    request->start = [begin, keeps_type = data.scattered ? data.scattered->shared_from_this()
                                                         : nullptr](Request& started) { begin(started); };
    return Request::publish(std::move(request));
}

template <Mode mode>
[[gnu::always_inline]] inline void blocking_send(const void* address, MPI_Count count, MPI_Datatype type,
                                                 int rank, int tag, MPI_Comm comm) {
    const Buffer data = buffer(address, count, type);
    const Destination to = destination(communicator(comm), rank, tag, flags_of(mode));
    if constexpr (mode == Mode::buffered)
        buffered_send(data, to);
    else
        send(data, to);
}

template <Mode mode>
[[gnu::always_inline]] inline void immediate_send(const void* address, MPI_Count count, MPI_Datatype type,
                                                  int rank, int tag, MPI_Comm comm, MPI_Request* request) {
    required(request, "request");
    const Buffer data = buffer(address, count, type);
    const Destination to = destination(communicator(comm), rank, tag, flags_of(mode));
    if constexpr (mode == Mode::buffered) {
        buffered_send(data, to);
        *request = ALREADY_SENT;
    } else if (is_plain(data, to.peer)) [[likely]] {
        *request = handle_of(start_send(data, to));
    } else {
        *request = start_request(data, to);
    }
}

template <Mode mode>
void persistent_send(const void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                     MPI_Comm comm, MPI_Request* handle) {
    required(handle, "request");
    const Buffer data = buffer(address, count, type);
    const Destination to = destination(communicator(comm), rank, tag, flags_of(mode));
    *handle = persistent_request(data, [=]([[maybe_unused]] Request& request) {
        if constexpr (mode == Mode::buffered)
            buffered_send(data, to);
        else
            request.transfers.emplace_back(data, to);
    });
}

void start_exchange(const Buffer& out, const Destination& to, const Buffer& in, const Source& from, Copy copy,
                    MPI_Request* handle) {
    required(handle, "request");
    auto request = std::make_unique<Request>();
    Transfer sending(out, to, copy);
    request->transfers.emplace_back(in, from);
    request->transfers.push_back(std::move(sending));
    *handle = Request::publish(std::move(request));
}

// With a `message` it is a matched probe.
bool probe(const Source& from, std::int64_t timeout, MPI_Message* message, MPI_Status* status) {
    Outcome outcome = no_peer_outcome;
    tern_message_t* matched = nullptr;
    if (from.peer != MPI_PROC_NULL) {
        const tern_result_t result =
            message ? tern_mprobe(endpoint, from.peer, from.tag, from.mask, timeout, &matched, &outcome)
                    : tern_probe(endpoint, from.peer, from.tag, from.mask, timeout, &outcome);
        if (check(result) == TERN_PENDING) return false;
    }
    if (message) *message = matched ? reinterpret_cast<MPI_Message>(matched) : MPI_MESSAGE_NO_PROC;
    describe(outcome, status);
    return true;
}

} // namespace

MPI_SIZED_ENTRY(Send, blocking_send<Mode::standard>, 6)
MPI_SIZED_ENTRY(Rsend, blocking_send<Mode::standard>, 6)
MPI_SIZED_ENTRY(Ssend, blocking_send<Mode::synchronous>, 6)
MPI_SIZED_ENTRY(Bsend, blocking_send<Mode::buffered>, 6)
MPI_SIZED_ENTRY(Isend, immediate_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Irsend, immediate_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Issend, immediate_send<Mode::synchronous>, 7)
MPI_SIZED_ENTRY(Ibsend, immediate_send<Mode::buffered>, 7)
MPI_SIZED_ENTRY(Send_init, persistent_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Rsend_init, persistent_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Ssend_init, persistent_send<Mode::synchronous>, 7)
MPI_SIZED_ENTRY(Bsend_init, persistent_send<Mode::buffered>, 7)

MPI_SIZED_FUNCTION(Recv, void* address, MPI_Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
                   MPI_Status* status) {
    const Buffer data = buffer(address, count, type);
    conclude(receive(data, source(communicator(comm), rank, tag)), status);
}

MPI_SIZED_FUNCTION(Irecv, void* address, MPI_Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
                   MPI_Request* request) {
    required(request, "request");
    const Buffer data = buffer(address, count, type);
    const Source from = source(communicator(comm), rank, tag);
    if (is_plain(data, from.peer)) [[likely]]
        *request = reinterpret_cast<MPI_Request>(start_receive(data, from));
    else
        *request = start_request(data, from);
}

MPI_SIZED_FUNCTION(Recv_init, void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                   MPI_Comm comm, MPI_Request* handle) {
    required(handle, "request");
    const Buffer data = buffer(address, count, type);
    const Source from = source(communicator(comm), rank, tag);
    *handle = persistent_request(data, [=](Request& request) { request.transfers.emplace_back(data, from); });
}

MPI_SIZED_FUNCTION(Sendrecv, const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag,
                   void* in, MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm handle,
                   MPI_Status* status) {
    const Comm& comm = communicator(handle);
    conclude(exchange(buffer(out, out_count, out_type), destination(comm, to, out_tag),
                      buffer(in, in_count, in_type), source(comm, from, in_tag)),
             status);
}

MPI_SIZED_FUNCTION(Isendrecv, const void* out, MPI_Count out_count, MPI_Datatype out_type, int to,
                   int out_tag, void* in, MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag,
                   MPI_Comm handle, MPI_Request* request) {
    const Comm& comm = communicator(handle);
    start_exchange(buffer(out, out_count, out_type), destination(comm, to, out_tag),
                   buffer(in, in_count, in_type), source(comm, from, in_tag), Copy::if_scattered, request);
}

MPI_SIZED_FUNCTION(Sendrecv_replace, void* address, MPI_Count count, MPI_Datatype type, int to, int out_tag,
                   int from, int in_tag, MPI_Comm handle, MPI_Status* status) {
    const Comm& comm = communicator(handle);
    const Buffer data = buffer(address, count, type);
    conclude(exchange(data, destination(comm, to, out_tag), data, source(comm, from, in_tag), Copy::always),
             status);
}

MPI_SIZED_FUNCTION(Isendrecv_replace, void* address, MPI_Count count, MPI_Datatype type, int to, int out_tag,
                   int from, int in_tag, MPI_Comm handle, MPI_Request* request) {
    const Comm& comm = communicator(handle);
    const Buffer data = buffer(address, count, type);
    start_exchange(data, destination(comm, to, out_tag), data, source(comm, from, in_tag), Copy::always,
                   request);
}

MPI_FUNCTION(Probe, int rank, int tag, MPI_Comm comm, MPI_Status* status) {
    probe(source(communicator(comm), rank, tag), TERN_FOREVER, nullptr, status);
}

MPI_FUNCTION(Iprobe, int rank, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
    required(flag, "flag") = probe(source(communicator(comm), rank, tag), 0, nullptr, status);
}

MPI_FUNCTION(Mprobe, int rank, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
    probe(source(communicator(comm), rank, tag), TERN_FOREVER, &required(message, "message"), status);
}

MPI_FUNCTION(Improbe, int rank, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
    required(flag, "flag");
    *flag = probe(source(communicator(comm), rank, tag), 0, &required(message, "message"), status);
}

MPI_SIZED_FUNCTION(Mrecv, void* address, MPI_Count count, MPI_Datatype type, MPI_Message* message,
                   MPI_Status* status) {
    Transfer transfer(buffer(address, count, type), required(message, "message"));
    *message = MPI_MESSAGE_NULL;
    transfer.poll(TERN_FOREVER);
    conclude(transfer.outcome(), status);
}

MPI_SIZED_FUNCTION(Imrecv, void* address, MPI_Count count, MPI_Datatype type, MPI_Message* message,
                   MPI_Request* request) {
    required(request, "request");
    *request = start_request(buffer(address, count, type), required(message, "message"));
    *message = MPI_MESSAGE_NULL;
}

} // namespace tern::mpi
