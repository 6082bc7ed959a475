// A mutex in shared memory that the kernel marks when its holder dies, whatever its PID namespace.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <cstdint>

namespace tern::shm {

class RobustMutex {
public:
    enum class Attempt : std::uint8_t { busy, locked, inherited };

    RobustMutex() {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        pthread_mutex_init(&mutex_, &attributes);
        pthread_mutexattr_destroy(&attributes);
    }

    // `inherited` means locked, from a holder that died.
    Attempt try_lock() {
        const int error = pthread_mutex_trylock(&mutex_);
        if (error == EOWNERDEAD) pthread_mutex_consistent(&mutex_);
        return error == 0 ? Attempt::locked : error == EOWNERDEAD ? Attempt::inherited : Attempt::busy;
    }

    void unlock() { pthread_mutex_unlock(&mutex_); }

private:
    pthread_mutex_t mutex_{};
};

} // namespace tern::shm
