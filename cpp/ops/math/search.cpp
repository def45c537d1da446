// Operators that find elements by their values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <queue>

#include "ops/core/numbers.h"
#include "ops/core/operands.h"
#include "support/limits.h"

namespace circleopt {
namespace {

// Integers that are ordered, and equal, as the elements are. Unlike floats they can be sorted: a NaN is the largest.
const int64_t* sort_keys(const Call& call, const Value& value) {
  if (!is_float(value.type)) return read_as<int64_t>(call, value);
  const float* reals = read_as<float>(call, value);
  int64_t* keys = call.scratch<int64_t>(value.count());
  std::transform(reals, reals + value.count(), keys, [](float real) -> int64_t {
    const int64_t magnitude = std::bit_cast<int32_t>(std::fabs(real));
    return real < 0 ? -magnitude : magnitude;
  });
  return keys;
}

void where_shape(Call& call) {
  if (call.in(0).type != TensorType::BOOL) check_number(call.in(0).type);
  call.set(0, {kUnknown, static_cast<int64_t>(call.in(0).rank())}, TensorType::INT64);
}

void where(Call& call) {
  const Value& in = call.in(0);
  const int64_t *keys = sort_keys(call, in), count = in.count();
  call.runtime->allocate(call.out(), {count - std::count(keys, keys + count, 0), static_cast<int64_t>(in.rank())});
  int64_t* out = call.out().as<int64_t>();
  const View view(in.shape);
  for (int64_t i = 0; i < count; ++i)
    for (size_t axis = 0; keys[i] && axis < in.rank(); ++axis) *out++ = i / view.strides[axis] % in.shape[axis];
}

void unique_shape(Call& call) {
  check_number(call.in(0).type);
  check(call.in(0).rank() == 1, "it takes a vector, not ", call.in(0).shape);
  call.set(0, {kUnknown});
  call.set(1, call.in(0).shape, index_type(static_cast<TensorType>(call.op.int_option("idx_out_type"))));
}

void unique(Call& call) {
  const Value& in = call.in(0);
  const int64_t* keys = sort_keys(call, in);
  std::map<int64_t, int64_t> numbers;
  std::vector<int64_t> firsts, indices;
  for (int64_t i = 0; i < in.shape[0]; ++i) {
    const auto [entry, is_new] = numbers.try_emplace(keys[i], firsts.size());
    if (is_new) firsts.push_back(i);
    indices.push_back(entry->second);
  }
  call.runtime->allocate(call.out(0), {static_cast<int64_t>(firsts.size())});
  call.runtime->allocate(call.out(1), in.shape);
  for (size_t i = 0; i < firsts.size(); ++i) copy_elements(in, firsts[i], call.out(0), i, 1);
  convert(TensorType::INT64, indices.data(), call.out(1).type, call.out(1).data, in.shape[0]);
}

void top_k_shape(Call& call) {
  check_number(call.in(0).type);
  check_rank_from(call.in(0), 1);
  check_one_element(call, 1);
  Shape shape = call.in(0).shape;
  const int64_t k = shape_operand(call, 1)[0];
  check(k <= shape.back() || shape.back() < 0, "it cannot take the top ", k, " of ", shape.back(), " elements");
  shape.back() = k;
  call.set(0, shape);
  call.set(1, shape, call.out(1).type == TensorType::INT16 ? TensorType::INT16 : TensorType::INT32);
}

// Of equal elements, the first comes first.
void top_k(Call& call) {
  const Value& in = call.in(0);
  const int64_t length = in.shape.back(), k = call.out().shape.back(), count = call.out().count();
  if (count == 0) return;
  const int64_t* keys = sort_keys(call, in);
  int64_t* order = call.scratch<int64_t>(length);
  write_as<int64_t>(call, call.out(1), [&](int64_t* indices) {
    for (int64_t row = 0; row * k < count; ++row, keys += length) {
      std::iota(order, order + length, 0);
      std::partial_sort(order, order + k, order + length,
                        [&](int64_t a, int64_t b) { return keys[a] != keys[b] ? keys[a] > keys[b] : a < b; });
      std::copy_n(order, k, indices + row * k);
      for (int64_t i = 0; i < k; ++i) copy_elements(in, row * length + order[i], call.out(0), row * k + i, 1);
    }
  });
}

std::vector<float> boundaries_of(const Op& op) {
  const OptionValue* option = op.options.find("boundaries");
  const auto* boundaries = option ? std::get_if<std::vector<float>>(option) : nullptr;
  return boundaries ? *boundaries : std::vector<float>();
}

void bucketize_shape(Call& call) {
  if (call.in(0).type != TensorType::FLOAT64) check_number(call.in(0).type);
  const std::vector<float> boundaries = boundaries_of(call.op);
  check(std::is_sorted(boundaries.begin(), boundaries.end()), "its boundaries must be sorted");
  call.set(0, call.in(0).shape, TensorType::INT32);
}

void bucketize(Call& call) {
  const std::vector<float> boundaries = boundaries_of(call.op);
  const double* values = read_as<double>(call, call.in(0));
  std::transform(values, values + call.in(0).count(), call.out().as<int32_t>(), [&](double value) {
    return static_cast<int32_t>(std::upper_bound(boundaries.begin(), boundaries.end(), value) - boundaries.begin());
  });
}

bool is_soft(const Call& call) { return call.op.code == OpCode::NON_MAX_SUPPRESSION_V5; }

void suppression_shape(Call& call) {
  const Shape &boxes = call.in(0).shape, &scores = call.in(1).shape;
  check(scores.size() == 1 && shapes_fit(boxes, {scores[0], 4}), "boxes of the shape ", boxes,
        " do not fit scores of the shape ", scores);
  for (size_t operand = 0; operand < (is_soft(call) ? 6u : 5u); ++operand) {
    if (operand >= 2) check_one_element(call, operand);
    check(operand == 2 || call.in(operand).type == TensorType::FLOAT32, "operand ", operand, " must be FLOAT32");
  }
  const Shape maximum = {shape_operand(call, 2)[0]};
  call.set(0, maximum, TensorType::INT32);
  if (is_soft(call)) call.set(1, maximum);
  call.set(is_soft(call) ? 2 : 1, {}, TensorType::INT32);
}

// Intersection over union. A box is y, x of one corner, then y, x of the opposite one.
float overlap(const float* a, const float* b) {
  float area_a = 1, area_b = 1, common = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    common *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0f);
  }
  return area_a > 0 && area_b > 0 ? common / (area_a + area_b - common) : 0;
}

struct Candidate {
  float score;
  int32_t box;
  int32_t compared = 0;  // with this many of the chosen boxes
  bool operator<(const Candidate& other) const { return score != other.score ? score < other.score : box > other.box; }
};

// Takes the best box that is left. One whose score the chosen boxes lower goes back into the queue.
void suppress(Call& call) {
  const float *boxes = call.in(0).as<float>(), *scores = call.in(1).as<float>();
  const float max_overlap = *call.in(3).as<float>(), min_score = *call.in(4).as<float>();
  const float sigma = is_soft(call) ? *call.in(5).as<float>() : 0;
  check(sigma >= 0, "its sigma cannot be ", sigma);
  std::priority_queue<Candidate> queue;
  for (int64_t box = 0; box < call.in(1).shape[0]; ++box)
    if (scores[box] > min_score) queue.push({scores[box], static_cast<int32_t>(box)});
  for (Value* output : call.outputs) fill_zero(*output, output->data, output->count());
  int32_t *chosen = call.out(0).as<int32_t>(), &count = *call.outputs.back()->as<int32_t>();
  while (count < call.out(0).shape[0] && !queue.empty()) {
    poll_interrupt();
    const Candidate next = queue.top();
    queue.pop();
    float score = next.score;
    for (int32_t i = count - 1; i >= next.compared && score > min_score; --i) {
      const float shared = overlap(boxes + int64_t{4} * next.box, boxes + int64_t{4} * chosen[i]);
      if (sigma > 0) score *= std::exp(-0.5f / sigma * shared * shared);
      if (shared >= max_overlap) score = min_score;
    }
    if (score == next.score) {
      if (is_soft(call)) call.out(1).as<float>()[count] = score;
      chosen[count++] = next.box;
    } else if (score > min_score) {
      queue.push({score, next.box, count});
    }
  }
}

const RegisterOps kOps = {
    {OpCode::WHERE, {where_shape, where, kSizesOwnOutputs}},
    {OpCode::UNIQUE, {unique_shape, unique, kSizesOwnOutputs}},
    {OpCode::BUCKETIZE, {bucketize_shape, bucketize}},
    {OpCode::TOPK_V2, {top_k_shape, top_k}},
    {OpCode::NON_MAX_SUPPRESSION_V4, {suppression_shape, suppress}},
    {OpCode::NON_MAX_SUPPRESSION_V5, {suppression_shape, suppress}},
};

}  // namespace
}  // namespace circleopt
