// Whole files in, and whole files out.
#pragma once

#include <string>
#include <vector>

#include "support/bytes.h"

namespace circleopt {

// Small files are read, so that rewriting them in place harms nobody; large ones are mapped.
Bytes read_file(const std::string& path);

// Writes beside `path` and renames, so that a failure leaves the old file whole.
void write_file(const std::string& path, const std::vector<Bytes>& pieces);

}  // namespace circleopt
