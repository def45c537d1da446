// Spells types, numbers, arrays and comments in C99.
#pragma once

#include "ir/tensor.h"

namespace circleopt::codegen {

// "float", "int8_t". BOOL is uint8_t. A type that generated code does not have is an Error.
std::string c_type(TensorType type);

// Constants that read back as the same number.
std::string literal(float value);
std::string literal(int64_t value);
inline std::string literal(int32_t value) { return literal(int64_t{value}); }
std::string element_literal(TensorType type, const void* elements, int64_t index);

// The elements between braces, in indented lines.
std::string array_initializer(TensorType type, const Bytes& elements);

// A name from a model, shortened and escaped so that it cannot end a comment, open one, or join two lines.
std::string comment_text(std::string_view name);

// The identifiers of code that has no comments.
std::vector<std::string> identifiers_in(std::string_view code);

std::string upper_case(std::string word);
std::string lower_case(std::string word);

}  // namespace circleopt::codegen
