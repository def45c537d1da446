// Resource variables. A handle is an index into the runtime's table of them.
#include <algorithm>
#include <cstring>

#include "ops/core/reservation.h"

namespace circleopt {
namespace {

struct Variable {
  std::string container, name;
  std::optional<Array> content;
};

std::vector<Variable>& variables(Call& call) {
  std::shared_ptr<void>& table = call.runtime->state("variables");
  if (!table) table = std::make_shared<std::vector<Variable>>();
  return *static_cast<std::vector<Variable>*>(table.get());
}

Variable& variable(Call& call) {
  const size_t index = *call.in(0).as<size_t>();
  check(index < variables(call).size(), "its handle names no variable");
  return variables(call)[index];
}

void check_handle(const Call& call) {
  check(call.in(0).type == TensorType::RESOURCE && call.in(0).count() == 1, "operand 0 must be a variable's handle");
}

void handle_shape(Call& call) { call.set(0, {}, TensorType::RESOURCE); }

void run_handle(Call& call) {
  const Variable wanted{call.op.string_option("container"), call.op.string_option("shared_name")};
  std::vector<Variable>& table = variables(call);
  const size_t index = std::find_if(table.begin(), table.end(),
                                    [&](const Variable& known) {
                                      return known.container == wanted.container && known.name == wanted.name;
                                    }) -
                       table.begin();
  if (index == table.size()) table.push_back(wanted);
  *call.out().as<size_t>() = index;
}

void assign_shape(Call& call) {
  check_handle(call);
  call.in(1);
}

void run_assign(Call& call) { variable(call).content = counted_array(*call.runtime, call.in(1)); }

void read_shape(Call& call) {
  check_handle(call);
  if (!call.runtime) throw NeedsData();
  call.set(0, {}, call.out().type);
}

void run_read(Call& call) {
  const Variable& source = variable(call);
  if (!source.content) fail("the variable ", quote(source.name), " is read before it is assigned");
  check(source.content->type == call.out().type, "the variable holds ", source.content->type, ", not ",
        call.out().type);
  std::vector<Bytes> unpacked;
  const Value value = to_value(*source.content, unpacked, call.runtime->strings());
  call.runtime->allocate(call.out(), value.shape);
  if (value.byte_size()) std::memcpy(call.out().data, value.data, value.byte_size());
}

const RegisterOps kOps = {
    {OpCode::VAR_HANDLE, {handle_shape, run_handle, kStateful}},
    {OpCode::ASSIGN_VARIABLE, {assign_shape, run_assign, kWritesState}},
    {OpCode::READ_VARIABLE, {read_shape, run_read, kStateful | kSizesOwnOutputs}},
};

}  // namespace
}  // namespace circleopt
