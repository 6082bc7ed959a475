#include "endpoint/diagnosis/trace_file.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

#include <fcntl.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

namespace tern::diagnosis {
namespace {

constexpr std::size_t pending_limit = 256 * KiB;

// Every other event's line ends in a comma.
constexpr std::string_view last_line = R"({"ph":"M","name":"complete","pid":0,"args":{}}])";

} // namespace

std::string quoted(std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string TraceFile::prepare_folder(const std::string& folder) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::absolute(folder, error);
    if (!error) std::filesystem::create_directories(path, error);
    if (!error && access(path.c_str(), W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
    if (error)
        fail(TERN_ERR_SETTING, "TERN_TRACE: cannot write in the folder {}: {}", folder, error.message());
    return path / "";
}

TraceFile::TraceFile(std::string path, const Log& log)
    : path_(std::move(path)), log_(log),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
    if (!file_) give_up();
}

void TraceFile::add(std::string_view fields) {
    pending_.append("{").append(fields);
    add_line("},");
}

void TraceFile::add_line(std::string_view line) {
    pending_.append(line).append("\n");
    if (pending_.size() >= pending_limit) flush();
}

bool TraceFile::add_events_of(const std::string& path) {
    std::ifstream part(path);
    // A line that a death cut short has no end.
    for (std::string line; std::getline(part, line) && !part.eof();) {
        if (line == last_line) return true;
        if (line.ends_with(',')) add_line(line);
    }
    return false;
}

void TraceFile::flush() {
    for (std::string_view rest = pending_; file_ && !rest.empty();) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(file_.get(), rest.data(), rest.size()));
        if (written < 0)
            give_up();
        else
            rest.remove_prefix(static_cast<std::size_t>(written));
    }
    pending_.clear();
}

bool TraceFile::close() {
    add_line(last_line);
    flush();
    return static_cast<bool>(std::exchange(file_, {}));
}

void TraceFile::give_up() {
    log_(LogLevel::warn, "the trace ends here: cannot write {}: {}", path_,
         std::generic_category().message(errno));
    file_ = {};
}

} // namespace tern::diagnosis
