// This process's own descriptors and threads.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <cstdlib>
#include <vector>

namespace tern::test {

inline std::vector<int> numbered_entries(const char* path) {
    std::vector<int> numbers;
    DIR* directory = opendir(path);
    while (const dirent* entry = readdir(directory))
        if (entry->d_name[0] != '.') numbers.push_back(std::atoi(entry->d_name));
    closedir(directory);
    return numbers;
}

inline std::vector<int> open_descriptors() {
    std::vector<int> descriptors = numbered_entries("/proc/self/fd");
    std::erase_if(descriptors, [](int descriptor) { return fcntl(descriptor, F_GETFD) < 0; });
    return descriptors;
}

inline std::size_t thread_count() { return numbered_entries("/proc/self/task").size(); }

// -1 if the descriptor is no socket.
inline int socket_option(int descriptor, int name) {
    int value = -1;
    socklen_t length = sizeof value;
    getsockopt(descriptor, SOL_SOCKET, name, &value, &length);
    return value;
}

} // namespace tern::test
