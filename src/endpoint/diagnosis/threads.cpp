#include "endpoint/diagnosis/threads.hpp"

#include "base/descriptor.hpp"
#include "endpoint/helper.hpp"

#include <fcntl.h>

#include <filesystem>

namespace tern::diagnosis {
namespace {

bool is_helper(const std::filesystem::path& task) {
    const Descriptor file(open((task / "comm").c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 32> name{};
    return read(file.get(), name.data(), name.size() - 1) > 0 &&
           name.data() == std::string(Helper::thread_name) + '\n';
}

} // namespace

bool process_has_threads(std::size_t count) {
    std::error_code error;
    std::size_t found = 0;
    for (std::filesystem::directory_iterator task("/proc/self/task", error); task != end(task);
         task.increment(error))
        if (!is_helper(*task) && ++found > count) return false;
    return !error && found == count;
}

} // namespace tern::diagnosis
