#include "fabric/node.hpp"

#include <chrono>
#include <cstdlib>
#include <cstring>

int main(int argc, char** argv) {
    const char* build = std::getenv("BUILD_DIR");
    setenv("FI_PROVIDER_PATH", fmt::format("{}/src/fabric/.libs", build ? build : ".").c_str(), 1);
    setenv("FI_PROVIDER", "tern", 1);
    setenv("TERN_DEVICES", "lo", 1);
    return unit::run(argc > 1 ? argv[1] : "*");
}

namespace fabric_test {
namespace {

template <typename Object, typename Parent, typename Attributes>
Owned<Object> open(int (*call)(Parent*, Attributes*, Object**, void*), const Owned<Parent>& parent,
                   Attributes& attributes) {
    Object* object = nullptr;
    CHECK_EQ(call(parent.get(), &attributes, &object, nullptr), 0);
    return Owned<Object>(object);
}

} // namespace

Setting::Setting(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
Setting::~Setting() { unsetenv(name_); }

Owned<fi_info> hints_for(std::uint64_t capabilities) {
    Owned<fi_info> hints(fi_allocinfo());
    hints->caps = capabilities;
    hints->fabric_attr->prov_name = strdup("tern");
    return hints;
}

Owned<fi_info> offer_for(const fi_info& hints) {
    fi_info* offer = nullptr;
    const int result = fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, &hints, &offer);
    if (result != 0) CHECK_EQ(result, -FI_ENODATA);
    return Owned<fi_info>(offer);
}

Bytes pattern(std::size_t length, std::size_t seed) {
    Bytes bytes(length);
    for (std::size_t i = 0; i < length; ++i)
        bytes[i] = static_cast<unsigned char>((seed + i) % 251 + i / 251);
    return bytes;
}

std::optional<Event> Queue::poll(int timeout) const {
    Event event{};
    // A tagged entry is the start of an error entry.
    const ssize_t count = fi_cq_sreadfrom(queue.get(), &event, 1, &event.source, nullptr, timeout);
    if (count == -FI_EAGAIN) return std::nullopt;
    CHECK_EQ(count == -FI_EAVAIL ? fi_cq_readerr(queue.get(), &event, 0) : count, 1);
    return event;
}

Event Queue::next() const {
    const std::optional<Event> event = poll(patience);
    CHECK(event.has_value());
    return *event;
}

Event Queue::expect(const void* context, int error) const {
    const Event event = next();
    CHECK_EQ(event.err, error);
    CHECK(event.op_context == context);
    return event;
}

Node::Node(const Shape& shape) {
    const Owned<fi_info> hints = hints_for(shape.capabilities);
    hints->domain_attr->threading = shape.threading;
    info = offer_for(*hints);
    CHECK(info != nullptr);
    fid_fabric* opened = nullptr;
    CHECK_EQ(fi_fabric(info->fabric_attr, &opened, nullptr), 0);
    fabric.reset(opened);
    domain = open(fi_domain, fabric, *info);
    endpoint = open(fi_endpoint, domain, *info);

    fi_av_attr vector{.type = shape.addressing};
    addresses = open(fi_av_open, domain, vector);
    CHECK_EQ(fi_ep_bind(ep(), &addresses->fid, 0), 0);
    for (const auto& [side, direction] : {std::pair{&sends, FI_SEND}, std::pair{&receives, FI_RECV}}) {
        fi_cq_attr queue{.size = 2, .format = shape.format, .wait_obj = FI_WAIT_FD};
        fi_cntr_attr counter{.wait_obj = FI_WAIT_FD};
        side->queue = open(fi_cq_open, domain, queue);
        side->counter = open(fi_cntr_open, domain, counter);
        CHECK_EQ(fi_ep_bind(ep(), &side->queue->fid, direction | shape.binding), 0);
        CHECK_EQ(fi_ep_bind(ep(), &side->counter->fid, direction), 0);
    }
    if (shape.enabled) CHECK_EQ(fi_enable(ep()), 0);
}

Address Node::address() const {
    Address address{};
    std::size_t length = address.size();
    CHECK_EQ(fi_getname(&endpoint->fid, address.data(), &length), 0);
    return address;
}

fi_addr_t Node::insert(const Node& peer) const {
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    CHECK_EQ(fi_av_insert(addresses.get(), peer.address().data(), 1, &index, 0, nullptr), 1);
    return index;
}

ssize_t Node::send(const Bytes& bytes, fi_addr_t to, std::uint64_t tag, std::uint64_t flags, void* context,
                   std::uint64_t data) const {
    const iovec vector{const_cast<unsigned char*>(bytes.data()), bytes.size()};
    const fi_msg_tagged message{&vector, nullptr, 1, to, tag, 0, context, data};
    return fi_tsendmsg(ep(), &message, flags);
}

ssize_t Node::receive(Bytes& buffer, fi_addr_t from, std::uint64_t tag, std::uint64_t flags,
                      void* context) const {
    const iovec vector{buffer.data(), buffer.size()};
    const fi_msg_tagged message{&vector, nullptr, 1, from, tag, 0, context, 0};
    return fi_trecvmsg(ep(), &message, flags);
}

ssize_t Node::receive_plain(Bytes& buffer, std::uint64_t flags, void* context) const {
    const iovec vector{buffer.data(), buffer.size()};
    const fi_msg message{&vector, nullptr, 1, FI_ADDR_UNSPEC, context, 0};
    return fi_recvmsg(ep(), &message, flags);
}

Event Node::await(std::uint64_t tag, std::uint64_t flags, fi_context* context) const {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(patience);
    for (Bytes none;;) {
        CHECK_EQ(receive(none, FI_ADDR_UNSPEC, tag, FI_PEEK | flags, context), 0);
        const Event event = receives.next();
        CHECK(event.op_context == context);
        if (event.err == 0) return event;
        CHECK_EQ(event.err, FI_ENOMSG);
        CHECK(std::chrono::steady_clock::now() < deadline);
    }
}

bool add_for_each_path(const std::string& name, void (*body)()) {
    unit::add(name + "_over_shm", [body] {
        const Setting transports("TERN_TRANSPORTS", "shm");
        body();
    });
    return unit::add(name + "_over_lossy_udp", [body] {
        const Setting transports("TERN_TRANSPORTS", "udp");
        const Setting faults("TERN_FAULTS", "loss=5%,duplicate=5%,reorder=5%,seed=1");
        body();
    });
}

} // namespace fabric_test
