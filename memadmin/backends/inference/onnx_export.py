"""Converts a BERT or XLM-RoBERTa model from safetensors to ONNX with 8-bit weights, so that it runs without torch.

The result depends on the weights alone, so every machine gets the same model. It runs as a process of its own, which
gives back the memory that it took: `python -m memadmin.backends.inference.onnx_export CONFIG WEIGHTS FOLDER`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

_VOCABULARY_FILE = "vocabulary.bin"
_ROWS_AT_ONCE = 10_000
# With full 8-bit weights, processors that have AVX2 and no VNNI overflow as they add up products.
_LARGEST_WEIGHT = 63


class _GraphBuilder:
    """Builds the graph for one text, with no padding. Each method returns the name of its output."""

    def __init__(self, config: dict[str, Any], read_weights: Callable[[str], np.ndarray]) -> None:
        self.config = config
        self.read_weights = read_weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add_shape(self, *sizes: int) -> str:
        return self.add_constant(np.array(sizes, np.int64))

    def add_weights(self, name: str) -> str:
        return self.add_constant(self.read_weights(name))

    def add_exact_linear(self, value: str, name: str) -> str:
        return self.add("Gemm", value, self.add_weights(f"{name}.weight"), self.add_weights(f"{name}.bias"), transB=1)

    def add_linear(self, value: str, *names: str) -> str:
        """Add one quantized product for all these layers, whose outputs stand side by side."""
        weights, scales = _quantize(np.vstack([self.read_weights(f"{name}.weight") for name in names]), _LARGEST_WEIGHT)
        bias = np.concatenate([self.read_weights(f"{name}.bias") for name in names])
        constants = map(self.add_constant, (weights.T, scales, np.zeros(len(scales), np.int8), bias))
        return self.add("DynamicQuantizeMatMul", value, *constants, domain="com.microsoft")

    def add_normalized_sum(self, first: str, second: str, name: str) -> str:
        parameters = self.add_weights(f"{name}.LayerNorm.weight"), self.add_weights(f"{name}.LayerNorm.bias")
        total = self.add("Add", first, second)
        return self.add("LayerNormalization", total, *parameters, epsilon=self.config["layer_norm_eps"])

    def add_embeddings(self, vocabulary: TensorProto, scales: np.ndarray) -> str:
        self.constants.append(vocabulary)
        quantized = self.add("Cast", self.add("Gather", vocabulary.name, "input_ids"), to=TensorProto.FLOAT)
        words = self.add("Mul", quantized, self.add("Gather", self.add_constant(scales[:, None]), "input_ids"))
        types = self.add("Gather", self.add_weights("embeddings.token_type_embeddings.weight"), "token_type_ids")
        first = self.config["pad_token_id"] + 1 if self.config["model_type"] == "xlm-roberta" else 0
        table = self.add_constant(self.read_weights("embeddings.position_embeddings.weight")[first:])
        positions = self.add("Slice", table, self.add_shape(0), self.add("Shape", "input_ids", start=1))
        return self.add_normalized_sum(self.add("Add", words, types), positions, "embeddings")

    def add_layer(self, value: str, name: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        projected = self.add_linear(value, *parts)
        outputs = [f"{projected}.{number}" for number in range(len(parts))]
        self.nodes.append(helper.make_node("Split", [projected], outputs, axis=-1))
        heads = self.config["num_attention_heads"]
        attended = self.add("MultiHeadAttention", *outputs, domain="com.microsoft", num_heads=heads)
        attended = self.add_linear(attended, f"{name}.attention.output.dense")
        value = self.add_normalized_sum(attended, value, f"{name}.attention.output")
        widened = self.add("Gelu", self.add_linear(value, f"{name}.intermediate.dense"), domain="com.microsoft")
        return self.add_normalized_sum(self.add_linear(widened, f"{name}.output.dense"), value, f"{name}.output")

    def add_classifier(self, value: str) -> str:
        is_bert = self.config["model_type"] == "bert"
        hidden, last = ("pooler.dense", "classifier") if is_bert else ("classifier.dense", "classifier.out_proj")
        first_token = self.add("Gather", value, self.add_constant(np.array(0)), axis=1)
        return self.add_exact_linear(self.add("Tanh", self.add_exact_linear(first_token, hidden)), last)


def export_model(config_file: Path, weights_file: Path, folder: Path) -> None:
    """Write `model.onnx`. It gives a vector for each token or, if the model is a cross-encoder, one score."""
    config = json.loads(config_file.read_bytes())
    is_plain = config["hidden_act"] == "gelu" and config.get("position_embedding_type", "absolute") == "absolute"
    if config["model_type"] not in ("bert", "xlm-roberta") or not is_plain:
        raise ValueError("Only BERT and XLM-RoBERTa can be converted.")
    with safe_open(weights_file, "np") as file:
        names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in file.keys()}  # noqa: SIM118
        graph = _GraphBuilder(config, lambda name: file.get_tensor(names[name]).astype(np.float32))
        vocabulary = file.get_slice(names["embeddings.word_embeddings.weight"])
        value = graph.add_embeddings(*_write_vocabulary(vocabulary, folder))
        for number in range(config["num_hidden_layers"]):
            value = graph.add_layer(value, f"encoder.layer.{number}")
        if any(name.startswith("classifier.") for name in names):
            value = graph.add_classifier(value)
    describe = helper.make_tensor_value_info
    inputs = [describe(name, TensorProto.INT64, [1, "tokens"]) for name in ("input_ids", "token_type_ids")]
    built = helper.make_graph(graph.nodes, "model", inputs, [describe(value, TensorProto.FLOAT, None)], graph.constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(built, opset_imports=opsets, ir_version=8), folder / "model.onnx")


def _write_vocabulary(table: Any, folder: Path) -> tuple[TensorProto, np.ndarray]:
    """Write the words' vectors to a file of their own. It is mapped into memory, so only words in use take any."""
    count, size = table.get_shape()
    all_scales = []
    with (folder / _VOCABULARY_FILE).open("wb") as file:
        for start in range(0, count, _ROWS_AT_ONCE):
            rows, scales = _quantize(table[start : min(start + _ROWS_AT_ONCE, count)].astype(np.float32), 127)
            file.write(rows.tobytes())
            all_scales.append(scales)
    tensor = TensorProto(name="vocabulary", dims=[count, size], data_type=TensorProto.INT8)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=_VOCABULARY_FILE)
    return tensor, np.concatenate(all_scales)


def _quantize(rows: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows as whole numbers up to `largest`, and each row's scale."""
    scales = np.maximum(np.abs(rows).max(axis=1), np.float32(1e-12)) / np.float32(largest)
    return np.round(rows / scales[:, None]).astype(np.int8), scales


if __name__ == "__main__":
    export_model(*map(Path, sys.argv[1:]))
