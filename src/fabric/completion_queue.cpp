#include "fabric/completion_queue.hpp"

#include <cstdio>
#include <cstring>

namespace tern::fabric {
namespace {

constexpr std::size_t first_capacity = 128;

const char* describe_error(fid_cq* /*queue*/, int result, const void* cause, char* text, std::size_t room) {
    const char* name =
        cause ? static_cast<const char*>(cause) : tern_result_name(static_cast<tern_result_t>(result));
    if (text == nullptr || room == 0) return name;
    static_cast<void>(std::snprintf(text, room, "%s", name));
    return text;
}

} // namespace

CompletionQueue::CompletionQueue(Domain& domain, fi_cq_attr& attributes, void* context)
    : Resource(domain, FI_CLASS_CQ, context), completions_(first_capacity),
      watch_(domain, attributes.wait_obj) {
    if (attributes.flags & ~FI_AFFINITY) refuse(FI_EBADFLAGS, "a completion queue takes only FI_AFFINITY");
    if (attributes.format == FI_CQ_FORMAT_UNSPEC) attributes.format = FI_CQ_FORMAT_CONTEXT;
    switch (attributes.format) {
    case FI_CQ_FORMAT_CONTEXT: ops = table_for<fi_cq_entry>(); break;
    case FI_CQ_FORMAT_MSG: ops = table_for<fi_cq_msg_entry>(); break;
    case FI_CQ_FORMAT_DATA: ops = table_for<fi_cq_data_entry>(); break;
    case FI_CQ_FORMAT_TAGGED: ops = table_for<fi_cq_tagged_entry>(); break;
    default: refuse(FI_EINVAL, "that is no format of completion");
    }
}

template <typename Format>
fi_ops_cq* CompletionQueue::table_for() {
    static constinit auto table = [] {
        auto calls = unsupported<fi_ops_cq>();
        calls.read = serialized<&CompletionQueue::read<Format>>;
        calls.readfrom = serialized<&CompletionQueue::read_from<Format>>;
        calls.readerr = serialized<&CompletionQueue::read_error>;
        calls.sread = direct<&CompletionQueue::wait<Format>>;
        calls.sreadfrom = direct<&CompletionQueue::wait_from<Format>>;
        calls.signal = direct<&CompletionQueue::signal>;
        calls.strerror = &describe_error;
        return calls;
    }();
    return &table;
}

template <typename Format>
ssize_t CompletionQueue::read(void* entries, std::size_t count) {
    return read_from<Format>(entries, count, nullptr);
}

template <typename Format>
ssize_t CompletionQueue::read_from(void* entries, std::size_t count, fi_addr_t* sources) {
    // Polling can cost a system call, so a program that works through a backlog polls as it reaches the end.
    if (completions_.size() <= count || count == 0) watch_.collect();
    return take<Format>(entries, count, sources);
}

template <typename Format>
ssize_t CompletionQueue::wait(void* entries, std::size_t count, const void* condition, int timeout) {
    return wait_from<Format>(entries, count, nullptr, condition, timeout);
}

// A threshold is only a hint, and this returns with the first entry.
template <typename Format>
ssize_t CompletionQueue::wait_from(void* entries, std::size_t count, fi_addr_t* sources,
                                   const void* /*condition*/, int timeout) {
    ssize_t taken = -FI_EAGAIN;
    watch_.wait(timeout, [&] { return (taken = take<Format>(entries, count, sources)) != -FI_EAGAIN; });
    return taken;
}

template <typename Format>
ssize_t CompletionQueue::take(void* entries, std::size_t count, fi_addr_t* sources) {
    if (completions_.empty()) return -FI_EAGAIN;
    if (completions_.front().result != TERN_OK) return -FI_EAVAIL;
    std::size_t taken = 0;
    for (; taken < count && !completions_.empty() && completions_.front().result == TERN_OK; ++taken) {
        std::memcpy(static_cast<Format*>(entries) + taken, &completions_.front().entry, sizeof(Format));
        if (sources) sources[taken] = completions_.front().source;
        completions_.pop_front();
    }
    return static_cast<ssize_t>(taken);
}

// Field by field, since the program's struct is as long as the version that it was built against says.
ssize_t CompletionQueue::read_error(fi_cq_err_entry* error, std::uint64_t /*flags*/) {
    if (completions_.empty() || completions_.front().result == TERN_OK) return -FI_EAGAIN;
    const Completion& failed = completions_.front();
    error->op_context = failed.entry.op_context;
    error->flags = failed.entry.flags;
    error->len = failed.entry.len;
    error->buf = failed.entry.buf;
    error->data = failed.entry.data;
    error->tag = failed.entry.tag;
    error->olen = failed.overflow;
    error->err = error_code(failed.result);
    error->prov_errno = failed.result;

    if (failed.result == TERN_ERR_PEER_LOST) {
        cause_ = std::move(losses_.front());
        losses_.pop_front();
    } else {
        cause_ = tern_result_name(failed.result);
    }
    if (error->err_data_size == 0 || error->err_data == nullptr) {
        // The size stays 0, or a caller that reuses its entry would seem to offer this as its own buffer.
        error->err_data = cause_.data();
        error->err_data_size = 0;
    } else {
        cause_.resize(std::min(cause_.size(), error->err_data_size - 1));
        std::memcpy(error->err_data, cause_.c_str(), cause_.size() + 1);
        error->err_data_size = cause_.size() + 1;
    }
    completions_.pop_front();
    return 1;
}

int CompletionQueue::signal() {
    watch_.interrupt();
    return 0;
}

bool CompletionQueue::prepare_to_sleep() {
    const auto lock = domain().lock();
    watch_.collect();
    if (!completions_.empty()) return false;
    watch_.arm_wait_object();
    return true;
}

void CompletionQueue::grow() { completions_.set_capacity(2 * completions_.capacity()); }

} // namespace tern::fabric
