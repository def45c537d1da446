// What an operator does: one shape rule and one kernel, which serve shape inference, the interpreter and folding alike.
#pragma once

#include <initializer_list>

#include "ir/op.h"
#include "ops/core/value.h"

namespace circleopt {

namespace simd {
class Engine;
}

// What a kernel may ask of whoever runs it.
class Runtime {
 public:
  virtual ~Runtime() = default;
  virtual simd::Engine& engine() = 0;
  virtual StringPool& strings() = 0;  // lives until the run's outputs are copied
  // Memory for the length of one kernel, aligned and uninitialized. Each call gives another block.
  virtual void* scratch(size_t bytes) = 0;
  // Gives `output` its shape and memory, for a kSizesOwnOutputs kernel.
  virtual void allocate(Value& output, Shape shape) = 0;
  // The results are valid until that graph runs again.
  virtual std::vector<const Value*> run(const Graph& graph, const std::vector<const Value*>& arguments) = 0;
  virtual void count_iteration() = 0;  // an Error past the limit
  // State that outlives a run, until a reset: resource variables and the like.
  virtual std::shared_ptr<void>& state(const std::string& key) = 0;
};

// Thrown by a shape rule that needs data which is not known before the model runs. Inference then trusts the file.
struct NeedsData {};

// One operator, with its operands. A shape rule sees unknown dimensions (ir/shape.h) during inference, and none in a
// run. It checks all that its kernel relies on (ranks, sizes, types), and is called again only when an operand's shape
// or the data that it read changes. Failures are `check`s and `fail`s; the caller adds which operator it was.
class Call {
 public:
  explicit Call(const Op& op) : op(op) {}

  const Op& op;
  std::vector<const Value*> inputs;  // an absent operand is null
  std::vector<Value*> outputs;       // they come with their declared types
  Runtime* runtime = nullptr;        // null during inference

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  const Value& in(size_t index) const { return has(index) ? *inputs[index] : missing(index); }
  Value& out(size_t index = 0) const { return index < outputs.size() ? *outputs[index] : missing_output(index); }

  // For shape rules: the output's shape, and its type if that is not the first input's.
  void set(size_t index, Shape shape) { set(index, std::move(shape), in(0).type); }
  void set(size_t index, Shape shape, TensorType type);

  // The only way for a shape rule to read an operand's elements: it throws NeedsData, and notes the dependence.
  const Value& data(size_t index);
  std::vector<int64_t> ints(size_t index);
  int64_t scalar(size_t index);  // an integer operand with one element
  // Like ints(), for an operand that holds dimensions: during inference an element may be a symbol (is_symbol).
  std::vector<int64_t> dims(size_t index);

  template <class T>
  T* scratch(size_t count) const {
    return static_cast<T*>(runtime->scratch(count * sizeof(T)));
  }

  // What a kernel keeps from run to run, such as parsed options and packed weights: `make` returns a shared_ptr<T>. It
  // is called again after the shape rule has been.
  template <class T, class Make>
  T& cached(Make make) {
    if (!cache) cache = make();
    return *static_cast<T*>(cache.get());
  }

  std::shared_ptr<void> cache;
  bool read_changing_data = false;
  size_t outputs_set = 0;

 private:
  [[noreturn]] const Value& missing(size_t index) const;
  [[noreturn]] Value& missing_output(size_t index) const;
};

enum Trait : unsigned {
  // Output elements are copies of input elements. Inference runs the kernel on symbols, to follow shape arithmetic;
  // those
  // are only in the first operand, unless kMovesAllOperands. The kernel must then not use `runtime`.
  kMovesData = 1,
  kMovesAllOperands = 2 | kMovesData,
  kElementwise = 4,       // each output element depends on the broadcast inputs' elements at its place alone
  kStateful = 8,          // reads what may change between calls, so it is never folded or merged
  kWritesState = 16 | 8,  // and is never removed
  kSizesOwnOutputs = 32,  // the kernel calls Runtime::allocate; the rule gives kUnknown where the data decides
  kReadsSparse = 64,      // for all others, sparse constants are made dense first
};

struct OpDef {
  void (*shape)(Call&) = nullptr;
  void (*run)(Call&) = nullptr;  // outputs have memory, uninitialized and apart from the inputs'. Null: no kernel
  unsigned traits = 0;

  bool is(Trait trait) const { return (traits & trait) == trait; }
};

struct OpEntry {
  OpEntry(OpCode code, OpDef def) : code(code), def(def) {}
  OpEntry(std::string_view custom_code, OpDef def) : code(OpCode::CUSTOM), custom_code(custom_code), def(def) {}
  OpCode code;
  std::string_view custom_code;
  OpDef def;
};

// At file scope: const RegisterOps kOps = {{OpCode::RESHAPE, {reshape_shape, copy, kMovesData}}, {"Erf", {...}}};
struct RegisterOps {
  RegisterOps(std::initializer_list<OpEntry> entries);
};

const OpDef* find_op_def(const OpInfo& op);  // null if there is none
std::vector<std::string> kernel_names();     // as OpInfo::name() gives them

// Calls the shape rule, and checks that it set every output.
void apply_shape_rule(const OpDef& def, Call& call);

}  // namespace circleopt
