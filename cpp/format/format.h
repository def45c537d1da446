// Reading and writing .circle and .tflite files.
#pragma once

#include "ir/model.h"

namespace circleopt {

// The file identifier decides the dialect. Constants are views into `file`.
std::unique_ptr<Model> read_model(const Bytes& file);
std::unique_ptr<Model> load_model(const std::string& path);

// The file, in pieces: constants are among them as they are, not copied. What the dialect cannot hold is an Error.
std::vector<Bytes> write_model(const Model& model, Dialect dialect);

// By the suffix; any other than .circle and .tflite is an Error.
Dialect dialect_of_path(const std::string& path);

// The names of the metadata that holds indices which edits have made wrong. Writing leaves it out.
std::vector<std::string> stale_metadata(const Model& model);

}  // namespace circleopt
