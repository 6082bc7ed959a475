// Sends, receives and probes. A ready send is a standard one.
#include "mpi/buffered.hpp"
#include "mpi/entry.hpp"
#include "mpi/request.hpp"

namespace tern::mpi {
namespace {

enum class Mode { standard, synchronous, buffered };

constexpr std::uint64_t flags_of(Mode mode) { return mode == Mode::synchronous ? TERN_SEND_SYNC : 0; }

// Nearly every call is of this kind, and for those the layer is a few dozen instructions, all in
// registers. Whatever needs more is kept out of line.
bool is_common(MPI_Datatype type, int rank) { return scalar_size(type) > 0 && rank != MPI_PROC_NULL; }

MPI_Request start_request(const Buffer& data, const auto& peer) {
    auto request = std::make_unique<Request>();
    request->transfers.emplace_back(data, peer);
    return Request::publish(std::move(request));
}

[[gnu::always_inline]] inline void start_plain_send(Buffer data, Destination to, MPI_Request* request) {
    start_send(data, to, native(request));
    if (!*request) *request = ALREADY_SENT;
}

// `begin` is given the request each time it is started.
MPI_Request persistent_request(const Buffer& data, Context home, auto begin) {
    auto request = std::make_unique<Request>();
    request->active = false;
    request->start = [begin, home,
                      keeps_type =
                          data.scattered ? data.scattered->shared_from_this() : nullptr](Request& started) {
        try {
            begin(started);
        } catch (Failure& failure) {
            blame(failure, home);
            throw;
        }
    };
    return Request::publish(std::move(request));
}

template <Mode mode>
[[gnu::noinline]] void send_any(const void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                                MPI_Comm comm) {
    const Buffer data = buffer(address, count, type);
    const Destination to = destination(communicator(comm), rank, tag, flags_of(mode));
    if constexpr (mode == Mode::buffered)
        buffered_send(data, to);
    else
        send(data, to);
}

template <Mode mode>
[[gnu::noinline]] void start_any_send(const void* address, MPI_Count count, MPI_Datatype type, int rank,
                                      int tag, MPI_Comm comm, MPI_Request* request) {
    const Buffer data = buffer(address, count, type);
    const Destination to = destination(communicator(comm), rank, tag, flags_of(mode));
    if (is_plain(data, to.peer))
        start_plain_send(data, to, request);
    else
        *request = start_request(data, to);
}

[[gnu::noinline]] void receive_any(void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                                   MPI_Comm comm, MPI_Status* status) {
    receive(buffer(address, count, type), source(communicator(comm), rank, tag), status);
}

[[gnu::noinline]] void start_any_receive(void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                                         MPI_Comm comm, MPI_Request* request) {
    const Buffer data = buffer(address, count, type);
    const Source from = source(communicator(comm), rank, tag);
    if (is_plain(data, from.peer))
        start_receive(data, from, native(request));
    else
        *request = start_request(data, from);
}

template <Mode mode>
[[gnu::always_inline]] inline void blocking_send(const void* address, MPI_Count count, MPI_Datatype type,
                                                 int rank, int tag, MPI_Comm comm) {
    if (!is_common(type, rank)) [[unlikely]]
        return send_any<mode>(address, count, type, rank, tag, comm);
    send_plain(scalars(address, count, type), destination(communicator(comm), rank, tag, flags_of(mode)));
}

template <Mode mode>
[[gnu::always_inline]] inline void immediate_send(const void* address, MPI_Count count, MPI_Datatype type,
                                                  int rank, int tag, MPI_Comm comm, MPI_Request* request) {
    required(request, "request");
    if (!is_common(type, rank)) [[unlikely]]
        return start_any_send<mode>(address, count, type, rank, tag, comm, request);
    start_plain_send(scalars(address, count, type),
                     destination(communicator(comm), rank, tag, flags_of(mode)), request);
}

template <Mode mode>
void persistent_send(const void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                     MPI_Comm comm, MPI_Request* handle) {
    required(handle, "request");
    const Buffer data = buffer(address, count, type);
    const Destination to = destination(communicator(comm), rank, tag, flags_of(mode));
    *handle = persistent_request(data, to.home, [=]([[maybe_unused]] Request& request) {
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
MPI_SIZED_ENTRY(Bsend, send_any<Mode::buffered>, 6)
MPI_SIZED_ENTRY(Isend, immediate_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Irsend, immediate_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Issend, immediate_send<Mode::synchronous>, 7)
MPI_SIZED_ENTRY(Send_init, persistent_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Rsend_init, persistent_send<Mode::standard>, 7)
MPI_SIZED_ENTRY(Ssend_init, persistent_send<Mode::synchronous>, 7)
MPI_SIZED_ENTRY(Bsend_init, persistent_send<Mode::buffered>, 7)

MPI_SIZED_FUNCTION(Ibsend, const void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                   MPI_Comm comm, MPI_Request* request) {
    required(request, "request");
    send_any<Mode::buffered>(address, count, type, rank, tag, comm);
    *request = ALREADY_SENT;
}

MPI_SIZED_FUNCTION(Recv, void* address, MPI_Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
                   MPI_Status* status) {
    if (!is_common(type, rank)) [[unlikely]]
        return receive_any(address, count, type, rank, tag, comm, status);
    Outcome outcome;
    receive_plain(scalars(address, count, type), source(communicator(comm), rank, tag), outcome);
    conclude(outcome, status);
}

MPI_SIZED_FUNCTION(Irecv, void* address, MPI_Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
                   MPI_Request* request) {
    required(request, "request");
    if (!is_common(type, rank)) [[unlikely]]
        return start_any_receive(address, count, type, rank, tag, comm, request);
    start_receive(scalars(address, count, type), source(communicator(comm), rank, tag), native(request));
}

MPI_SIZED_FUNCTION(Recv_init, void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                   MPI_Comm comm, MPI_Request* handle) {
    required(handle, "request");
    const Buffer data = buffer(address, count, type);
    const Source from = source(communicator(comm), rank, tag);
    *handle = persistent_request(data, from.home,
                                 [=](Request& request) { request.transfers.emplace_back(data, from); });
}

MPI_SIZED_FUNCTION(Sendrecv, const void* out, MPI_Count out_count, MPI_Datatype out_type, int to, int out_tag,
                   void* in, MPI_Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm handle,
                   MPI_Status* status) {
    const Comm& comm = communicator(handle);
    exchange(buffer(out, out_count, out_type), destination(comm, to, out_tag), buffer(in, in_count, in_type),
             source(comm, from, in_tag), status);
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
    exchange(data, destination(comm, to, out_tag), data, source(comm, from, in_tag), status, Copy::always);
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
