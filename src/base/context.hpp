// What every part of one endpoint shares.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/stats.hpp"

namespace tern {

struct Context {
    explicit Context(Settings chosen) : settings(std::move(chosen)) {}
    Context(const Context&) = delete;

    Settings settings;
    Stats stats;
    Log log{settings.log};
};

} // namespace tern
