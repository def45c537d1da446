// Operators that run other subgraphs. Inference follows their calls itself, so their rules only check the operands.
#include <cstring>

#include "ir/graph.h"
#include "ops/core/reservation.h"

namespace circleopt {
namespace {

void check_callee(const Call& call, size_t callee, size_t inputs, size_t outputs) {
  check(callee < call.op.callees.size(), "it does not name its subgraphs");
  const Graph& graph = *call.op.callees[callee];
  if (graph.inputs().size() != inputs || graph.outputs().size() != outputs)
    fail("subgraph ", quote(graph.name), " has ", graph.inputs().size(), " inputs and ", graph.outputs().size(),
         " outputs, where ", inputs, " and ", outputs, " are needed");
  for (size_t i = 0; i < inputs; ++i) {
    const TensorType given = call.in(call.inputs.size() - inputs + i).type, taken = graph.inputs()[i]->type;
    check(given == taken, "it passes ", given, " to an input that is ", taken);
  }
}

void declare_outputs(Call& call) {
  for (size_t i = 0; i < call.outputs.size(); ++i) call.set(i, {}, call.out(i).type);
}

bool truth(const Value& condition) {
  check(condition.type == TensorType::BOOL && condition.count() == 1, "a condition must be one BOOL, not ",
        condition.type, " ", condition.shape);
  return *condition.as<uint8_t>();
}

void give_results(Call& call, const std::vector<const Value*>& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    Value& output = call.out(i);
    check(results[i]->type == output.type, "result ", i, " is ", results[i]->type, ", but is declared as ",
          output.type);
    call.runtime->allocate(output, results[i]->shape);
    if (output.byte_size()) std::memcpy(output.data, results[i]->data, output.byte_size());
    output.list = results[i]->list;
  }
}

void while_shape(Call& call) {
  const size_t count = call.inputs.size();
  check(call.outputs.size() == count, "it has ", count, " operands and ", call.outputs.size(), " results");
  check_callee(call, 0, count, 1);
  check_callee(call, 1, count, count);
  for (size_t i = 0; i < count; ++i) {
    const TensorType returned = call.op.callees[1]->outputs()[i]->type;
    check(returned == call.in(i).type, "operand ", i, " is ", call.in(i).type, ", but the body returns ", returned);
    call.set(i, {}, returned);
  }
}

// The body's results may be its own arguments in another order, so each is copied to the buffer not in use.
struct Carried {
  Value values[2];
  std::vector<uint8_t> buffers[2];
  Reservation reservations[2];
  int current = 0;

  const Value* take(Runtime& runtime, const Value& result) {
    current ^= 1;
    if (result.byte_size() > buffers[current].capacity()) {
      reservations[current] = nullptr;
      reservations[current] = reserve_memory(runtime, result.byte_size());
    }
    buffers[current].assign(result.as<uint8_t>(), result.as<uint8_t>() + result.byte_size());
    values[current] = result;
    values[current].data = buffers[current].data();
    return &values[current];
  }
};

void run_while(Call& call) {
  const Graph &condition = *call.op.callees[0], &body = *call.op.callees[1];
  std::vector<Carried> carried(call.inputs.size());
  std::vector<const Value*> state = call.inputs;
  while (truth(*call.runtime->run(condition, state)[0])) {
    call.runtime->count_iteration();
    const std::vector<const Value*> results = call.runtime->run(body, state);
    for (size_t i = 0; i < state.size(); ++i)
      if (body.outputs()[i] != body.inputs()[i]) state[i] = carried[i].take(*call.runtime, *results[i]);
  }
  give_results(call, state);
}

void if_shape(Call& call) {
  check(call.in(0).type == TensorType::BOOL, "its condition is ", call.in(0).type, ", not BOOL");
  for (size_t branch : {0, 1}) check_callee(call, branch, call.inputs.size() - 1, call.outputs.size());
  declare_outputs(call);
}

void run_if(Call& call) {
  call.runtime->count_iteration();  // calls that fan out can be as endless as a loop
  const Graph& branch = *call.op.callees[truth(call.in(0)) ? 0 : 1];
  give_results(call, call.runtime->run(branch, {call.inputs.begin() + 1, call.inputs.end()}));
}

void call_shape(Call& call) {
  check_callee(call, 0, call.inputs.size(), call.outputs.size());
  declare_outputs(call);
}

void run_call(Call& call) {
  call.runtime->count_iteration();
  give_results(call, call.runtime->run(*call.op.callees[0], call.inputs));
}

void call_once_shape(Call& call) { check_callee(call, 0, 0, 0); }

void run_call_once(Call& call) {
  const Graph& graph = *call.op.callees[0];
  std::shared_ptr<void>& done = call.runtime->state(text("called ", reinterpret_cast<uintptr_t>(&graph)));
  if (done) return;
  call.runtime->run(graph, {});
  done = std::make_shared<bool>();
}

const RegisterOps kOps = {
    {OpCode::WHILE, {while_shape, run_while, kSizesOwnOutputs}},
    {OpCode::IF, {if_shape, run_if, kSizesOwnOutputs}},
    {OpCode::CALL, {call_shape, run_call, kSizesOwnOutputs}},
    {OpCode::STABLEHLO_COMPOSITE, {call_shape, run_call, kSizesOwnOutputs}},
    {OpCode::CALL_ONCE, {call_once_shape, run_call_once, kWritesState}},
};

}  // namespace
}  // namespace circleopt
