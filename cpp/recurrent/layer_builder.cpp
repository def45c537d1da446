#include "recurrent/layer_builder.h"

namespace circleopt {

RecurrentLayer add_recurrent_layer(Builder& builder, const RecurrentLayer& layer) {
  std::vector<TensorInfo> outputs;
  for (const Tensor* like : layer.outputs()) {
    TensorInfo& output = outputs.emplace_back();
    if (!like) continue;
    output.type = like->type;
    output.quantization = like->quantization;
  }
  return add_recurrent_layer(builder, layer, std::move(outputs));
}

RecurrentLayer add_recurrent_layer(Builder& builder, const RecurrentLayer& layer, std::vector<TensorInfo> outputs) {
  return RecurrentLayer::of(*builder.add(layer.info(), layer.inputs(), std::move(outputs)));
}

}  // namespace circleopt
