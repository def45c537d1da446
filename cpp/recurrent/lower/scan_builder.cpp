// The nest of loops that scan_builder.h shows. Level 0 is the outermost loop, and the last level runs the body.
#include "recurrent/lower/scan_builder.h"

#include "ir/constants.h"
#include "rewrite/views.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// Arithmetic on sizes, which gives a constant where they are static.
Tensor* size_op(Builder& builder, OpCode code, Tensor* a, Tensor* b) {
  return folded(builder, builder.op(code, {a, b}));
}

Tensor* shape_tensor(Builder& builder, const std::vector<Tensor*>& dimensions) {
  return folded(builder, builder.concat(dimensions, 0));
}

// 1 at `axis`, and 0 elsewhere. Times a position, it is where a slice begins.
Tensor* unit_vector(Builder& builder, const ScanStack& stack) {
  std::vector<int64_t> values(stack.dimensions.size());
  values[stack.axis] = 1;
  return builder.ints(values);
}

class ScanWriter {
 public:
  ScanWriter(Builder& builder, const ScanLoop& scan, const ScanBody& body)
      : top_(builder), scan_(scan), body_(body), levels_(scan.stacks.empty() ? 1 : scan.block_sizes.size() + 1) {
    size_levels();
  }

  std::vector<Tensor*> write() {
    std::vector<Tensor*> results = write_level(0, nullptr, nullptr, as_scalar(scan_.iterations), scan_.states);
    for (size_t i = 0; i < scan_.stacks.size(); ++i) {
      Tensor*& stack = results[scan_.states.size() + i];
      stack = without_spare_room(stack, scan_.stacks[i]);
    }
    return results;
  }

 private:
  struct Level {
    Tensor* capacity = nullptr;  // the entries that its buffers hold: a whole number of the next level's
    std::vector<Tensor*> empty_buffers;
  };

  Tensor* as_scalar(Tensor* size) { return reshaped(top_, size, {}); }

  // No block is larger than the whole, so that a short sequence does not pay for the blocks of a long one.
  void size_levels() {
    Tensor* one = top_.ints({1});
    Tensor* whole = size_op(top_, MAXIMUM, scan_.iterations, one);
    for (size_t level = levels_.size(); level--;) {
      Tensor* capacity = level ? size_op(top_, MINIMUM, whole, top_.ints({scan_.block_sizes[level - 1]})) : whole;
      if (level + 1 < levels_.size()) {
        Tensor* block = levels_[level + 1].capacity;
        Tensor* full_blocks = size_op(top_, FLOOR_DIV, size_op(top_, SUB, capacity, one), block);
        capacity = size_op(top_, MUL, size_op(top_, ADD, full_blocks, one), block);
      }
      levels_[level].capacity = capacity;
      for (ScanStack stack : scan_.stacks) {
        stack.dimensions[stack.axis] = capacity;
        levels_[level].empty_buffers.push_back(zeros(top_, stack.like, stack.dimensions));
      }
    }
  }

  // Runs `count` iterations from the number `first`, which is null for 0. Returns the states and this level's buffers.
  std::vector<Tensor*> write_level(size_t level, LoopBuilder* enclosing, Tensor* first, Tensor* count,
                                   std::vector<Tensor*> carried) {
    const bool is_innermost = level + 1 == levels_.size();
    Tensor* stride = is_innermost ? top_.int_scalar(1) : as_scalar(levels_[level + 1].capacity);
    Tensor* last_position = size_op(top_, SUB, as_scalar(levels_[level].capacity), stride);
    carried.insert(carried.end(), levels_[level].empty_buffers.begin(), levels_[level].empty_buffers.end());

    LoopBuilder loop(enclosing ? enclosing->body() : top_, scan_.name, carried, enclosing);
    Builder& builder = loop.body();
    std::vector<Tensor*> states = loop.carried();
    const std::vector<Tensor*> buffers(states.begin() + std::ssize(scan_.states), states.end());
    states.resize(scan_.states.size());
    Tensor* iteration = first ? builder.op(ADD, {loop.import(first), loop.counter()}) : loop.counter();

    std::vector<Tensor*> next =
        is_innermost ? body_(loop, iteration, states)
                     : write_level(level + 1, &loop, iteration, block_length(loop, count, stride), states);
    for (size_t i = 0; i < buffers.size(); ++i) {
      const ScanStack& stack = scan_.stacks[i];
      Tensor* position = loop.counter();
      if (stack.backward) position = builder.op(SUB, {loop.import(last_position), position});
      Tensor* begin = builder.op(MUL, {position, unit_vector(builder, stack)});
      Tensor*& written = next[states.size() + i];
      written = builder.op_like(stack.like, DYNAMIC_UPDATE_SLICE, {buffers[i], written, begin});
    }
    return loop.finish(next, count, stride);
  }

  // The last block may be short.
  static Tensor* block_length(LoopBuilder& loop, Tensor* count, Tensor* block) {
    if (count->is_constant() && block->is_constant() && *constant_int(count) % *constant_int(block) == 0) return block;
    Builder& builder = loop.body();
    return builder.op(MINIMUM, {builder.op(SUB, {loop.import(count), loop.counter()}), loop.import(block)});
  }

  Tensor* without_spare_room(Tensor* buffer, ScanStack stack) {
    Tensor* spare = size_op(top_, SUB, levels_[0].capacity, scan_.iterations);
    Tensor* first = stack.backward ? spare : top_.ints({0});
    if (spare->is_constant())
      return top_.slice(buffer, stack.axis, *constant_int(first), *constant_int(scan_.iterations));
    stack.dimensions[stack.axis] = scan_.iterations;
    Tensor* shape = shape_tensor(top_, stack.dimensions);
    Tensor* cut = top_.op(SLICE, {buffer, size_op(top_, MUL, first, unit_vector(top_, stack)), shape});
    return top_.op(RESHAPE, {cut, shape});  // it moves nothing, and tells shape inference the length
  }

  Builder& top_;
  const ScanLoop& scan_;
  const ScanBody& body_;
  std::vector<Level> levels_;
};

}  // namespace

std::vector<Tensor*> emit_scan(Builder& builder, const ScanLoop& scan, const ScanBody& body) {
  return ScanWriter(builder, scan, body).write();
}

Tensor* zeros(Builder& builder, const TensorInfo& like, const std::vector<Tensor*>& dimensions) {
  // Enough for a state, which runtimes and their compilers prefer constant. A sequence would swell the file.
  constexpr int64_t kMaxStoredElements = 1024;
  Tensor* shape = shape_tensor(builder, dimensions);
  const size_t element_bytes = bit_width(like.type) / 8;
  const auto stored = [&](const Shape& sizes) {
    return constant_like(builder, like, sizes,
                         Bytes::adopt(std::vector<uint8_t>(element_count(sizes) * element_bytes)));
  };
  if (shape->is_constant() && element_count(*constant_ints(shape)) <= kMaxStoredElements)
    return stored(*constant_ints(shape));
  // TFLite Micro cannot FILL with INT16, and LiteRT's BROADCAST_TO is the slower of the two.
  if (like.type == TensorType::INT16) return builder.op_like(like, BROADCAST_TO, {stored({1}), shape});
  return builder.op_like(like, FILL, {shape, stored({})});
}

}  // namespace circleopt
