#include "endpoint/helper.hpp"

#include "base/signals_blocked.hpp"

namespace tern {
namespace {

// It takes over after one or two looks without progress.
constexpr Duration look = 5ms;
// A look that has been put off comes up to twice as late, so the one that confirms it follows soon.
constexpr Duration second_look = 1ms;
constexpr Duration brisk_look = 400us;
constexpr unsigned brisk_looks = 64;

} // namespace

void Helper::start() {
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
}

void Helper::stop() {
    if (!thread_.joinable()) return;
    stopping_ = true;
    wake();
    thread_.join();
}

void Helper::run() {
    pthread_setname_np(pthread_self(), thread_name);
    if (hub_ != nullptr) hub_->start_pulse();
    Watch watch;
    while (!stopping_) {
        watch.descriptors.clear();
        if (on_duty_) {
            stand_in_(watch);
            sleep(watch);
        } else {
            const bool brisk = brisk_;
            const Duration interval = brisk ? brisk_look : was_put_off_.exchange(false) ? second_look : look;
            const Time next_look = Clock::now() + interval;
            watch.until = brisk ? next_look : never;
            if (!brisk) {
                next_look_.set(interval);
                watch.descriptors.push_back(next_look_.descriptor());
            }
            sleep(watch);
            if (Clock::now() >= next_look && program_is_away()) on_duty_ = true;
        }
    }
    if (hub_ != nullptr) hub_->stop_pulse();
}

// This stands for a look that found progress.
void Helper::put_off_look() {
    if (brisk_ || on_duty_) return;
    const Time now = Clock::now();
    if (now - put_off_at_ < look) return;
    put_off_at_ = now;
    // Moving a timer is cheap only while it is further off than the kernel's next tick.
    next_look_.set(2 * look);
    was_put_off_ = true;
    progressed_ = false;
}

bool Helper::program_is_away() {
    if (held_.exchange(false)) looks_since_held_ = 0;
    if (++looks_since_held_ > brisk_looks) brisk_ = false;
    return !progressed_.exchange(false) && !waiting_;
}

void Helper::sleep(Watch& watch) {
    if (hub_ != nullptr) watch.descriptors.push_back(hub_->listener());
    if (sleep_until(watch.until, signal_, watch.descriptors) && hub_ != nullptr && !hub_->answer_door())
        sleep_until(std::min(watch.until, Clock::now() + look), signal_, {});
}

} // namespace tern
