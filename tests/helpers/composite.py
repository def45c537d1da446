"""Files that hold the composite `circleopt.recurrent`, written from docs/delegate.md with LiteRT's own bindings."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

# What the decomposition writes to every output. So a test can tell who ran the composite.
LEFT_TO_LITERT = -77.0


def made(kind, **fields):
    result = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(result, name), name
        setattr(result, name, value)
    return result


def to_bytes(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class CompositeFile:
    """A helpers.recurrent_layer.Layer as a composite. Edit `options`, `operator` or `tensors` before `to_bytes`."""

    def __init__(self, layer):
        self.buffers = [made("Buffer")]
        self.tensors = []
        w, u, input_bias, recurrent_bias, broadcast = layer.parameters
        leading = [layer.steps, layer.batch] if layer.time_major else [layer.batch, layer.steps]
        state_shape = [layer.batch, layer.units]

        x = self.add([*leading, layer.features])
        states = [self.add(state_shape) for _ in range(layer.state_count)] if layer.state == "given" else []
        mask = self.add(leading, "bool") if layer.mask else None
        inputs = [index for index in [x, *states, mask] if index is not None]
        if layer.state == "broadcast":
            states = [self.constant(state) for state in broadcast]
        parameters = [self.constant(w.stored, w.scales), self.constant(u.stored, u.scales)]
        parameters += [None if bias is None else self.constant(bias) for bias in (input_bias, recurrent_bias)]
        operands = [x, *parameters, *[*states, None, None][:2], mask]
        wanted = sorted(layer.outputs or range(1 + layer.state_count))
        outputs = [self.add([*leading, layer.units] if position == 0 else state_shape) for position in wanted]

        self.attributes = flexbuffers.Loads(layer.attributes())
        self.attributes["operands"] = sum(1 << bit for bit, index in enumerate(operands) if index is not None)
        self.attributes["outputs"] = sum(1 << position for position in wanted)
        self.options = made("StableHLOCompositeOptions", name="circleopt.recurrent", version=1)
        self.operator = made(
            "Operator",
            inputs=[index for index in operands if index is not None],
            outputs=outputs,
            builtinOptions2Type=schema.BuiltinOptions2.StableHLOCompositeOptions,
            builtinOptions2=self.options,
        )
        self.graph = made("SubGraph", tensors=self.tensors, inputs=inputs, outputs=outputs, operators=[self.operator])

    def add(self, shape, dtype="float32", tensors=None, **fields):
        tensors = self.tensors if tensors is None else tensors
        declared = {"shape": [size or 1 for size in shape], "shapeSignature": [size or -1 for size in shape]}
        kind = getattr(schema.TensorType, str(dtype).upper())
        tensors.append(made("Tensor", name=f"t{len(tensors)}", type=kind, **declared, **fields))
        return len(tensors) - 1

    def constant(self, array, scales=None, tensors=None):
        self.buffers.append(made("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        quantization = None
        if scales is not None:
            quantization = made("QuantizationParameters", scale=list(scales), zeroPoint=[0] * len(scales))
        return self.add(array.shape, array.dtype, tensors, buffer=len(self.buffers) - 1, quantization=quantization)

    def _decomposition(self):
        tensors = []
        inputs = [self.add([1], tensors=tensors) for _ in self.operator.inputs]
        marker = self.constant(np.float32([-LEFT_TO_LITERT]), tensors=tensors)
        outputs = [self.add([1], tensors=tensors) for _ in self.operator.outputs]
        operators = [made("Operator", opcodeIndex=1, inputs=[marker], outputs=[output]) for output in outputs]
        return made("SubGraph", tensors=tensors, inputs=inputs, outputs=outputs, operators=operators)

    def to_bytes(self, attributes=None, signatures=1):
        """With several `signatures`, each has a copy of the main graph, and is named by its number."""
        encoded = flexbuffers.Dumps(self.attributes) if attributes is None else attributes
        self.options.compositeAttributes = np.frombuffer(bytes(encoded), np.uint8)
        self.options.decompositionSubgraphIndex = signatures
        codes = [schema.BuiltinOperator.STABLEHLO_COMPOSITE, schema.BuiltinOperator.NEG]

        def ports(indices):
            return [made("TensorMap", name=f"t{index}", tensorIndex=index) for index in indices]

        interface = {"inputs": ports(self.graph.inputs), "outputs": ports(self.graph.outputs)}
        return to_bytes(
            made(
                "Model",
                version=3,
                operatorCodes=[made("OperatorCode", builtinCode=c, deprecatedBuiltinCode=min(c, 127)) for c in codes],
                subgraphs=[*[self.graph] * signatures, self._decomposition()],
                buffers=self.buffers,
                signatureDefs=[
                    made("SignatureDef", signatureKey=str(i), subgraphIndex=i, **interface) for i in range(signatures)
                ],
            )
        )
