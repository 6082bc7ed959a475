// A file in the Trace Event Format, one event to a line.
//
// The format allows its closing bracket to be missing, so the file of a rank that was killed opens too.
#pragma once

#include "base/descriptor.hpp"
#include "base/log.hpp"

#include <string>

namespace tern::diagnosis {

// As a JSON string, with its quotes. Bytes that are not UTF-8 are replaced.
std::string quoted(std::string_view text);

class TraceFile {
public:
    // Makes the folder if need be, and returns its absolute path. Throws if no file can be made there.
    static std::string prepare_folder(const std::string& folder);

    // A file that cannot be written costs a warning, and nothing else.
    TraceFile(std::string path, const Log& log);
    TraceFile(const TraceFile&) = delete;
    ~TraceFile() { close(); }

    // `fields` are those of a JSON object.
    void add(std::string_view fields);
    // Returns false unless that file had been closed.
    bool add_events_of(const std::string& path);

    void flush();
    // Returns whether all was written.
    bool close();

private:
    void add_line(std::string_view line);
    void give_up();

    std::string path_;
    const Log& log_;
    Descriptor file_;
    std::string pending_ = "[\n";
};

} // namespace tern::diagnosis
