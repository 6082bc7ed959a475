// Carries the ranks' output to ternrun's own, a whole line at a time.
//
// It has a thread to itself, so that a reader that stalls holds up the ranks' writes and nothing else.
#pragma once

#include "base/descriptor.hpp"
#include "tools/ternrun/options.hpp"

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

namespace tern::run {

class Output {
public:
    explicit Output(const Options& options);
    ~Output() { finish(); }

    // What the rank's standard output and error are to be. An empty one stays ternrun's own.
    std::array<Descriptor, 2> open_streams(unsigned rank);

    // A line from ternrun itself, after all that the ranks have written so far.
    void say(std::string_view message);

    // Whether the program that read the output has stopped, as `head` does.
    [[nodiscard]] bool reader_left() const { return broken_[STDOUT_FILENO] || broken_[STDERR_FILENO]; }

    // Writes out what remains. False if any output was lost to an error.
    bool finish();

private:
    struct Stream {
        Descriptor source;
        int destination;
        std::string tag;
        std::string unfinished; // the start of a line
        Time release = never;   // when to stop waiting for the rest of it
    };

    Descriptor open_stream(unsigned rank, int destination);
    void run();
    void show_prompts();
    bool forward(Stream& stream);
    void release(Stream& stream, std::size_t length);
    void write(int destination, std::string_view text);

    bool tagged_;
    bool merged_; // both go to one file, so one pipe keeps their order
    std::array<bool, 3> direct_{};
    Descriptor readiness_;
    Descriptor doorbell_;

    std::mutex mutex_; // guards these three; a stream, once added, is the thread's
    std::deque<Stream> streams_;
    std::string messages_;
    bool finishing_ = false;

    std::array<const Stream*, 3> mid_line_{}; // for each destination, whose line is unfinished
    std::array<std::atomic<bool>, 3> broken_{};
    std::vector<Stream*> waiting_; // those with a time of release
    bool lost_ = false;
    std::thread thread_;
};

} // namespace tern::run
