"""Runs an ONNX transformer on one text, or on a pair of them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from memadmin.backends.inference.model_files import ModelFiles

MAX_TOKENS = 256

Tokenize = Callable[..., tuple[list[int], list[int]]]  # From one text or two to their tokens' ids and types.


class Transformer:
    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime  # It takes half a second, which most commands have no use for.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Requests already run side by side.
        is_json = files.tokenizer.suffix == ".json"
        self._tokenize = _load_tokenizer(files.tokenizer) if is_json else _load_sentencepiece(files.tokenizer)
        self._session = onnxruntime.InferenceSession(files.graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def run(self, *texts: str) -> np.ndarray:
        """Return the model's output. There are no batches, since a quantized model's texts affect each other."""
        ids, types = (np.array([row], np.int64) for row in self._tokenize(*(text[: MAX_TOKENS * 16] for text in texts)))
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": types}
        return self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]


def _load_tokenizer(file: Path) -> Tokenize:
    from tokenizers import Tokenizer, Truncation

    source = Tokenizer.from_file(file)
    source.padding = None
    source.truncation = Truncation(MAX_TOKENS)
    tokenizer = source.compile()

    def tokenize(first: str, second: str | None = None) -> tuple[list[int], list[int]]:
        encoding = tokenizer.encode(first if second is None else (first, second))
        return encoding.ids, encoding.type_ids

    return tokenize


def _load_sentencepiece(file: Path) -> Tokenize:
    from sentencepiece import SentencePieceProcessor

    processor = SentencePieceProcessor(model_file=str(file))
    start, end, unknown = 0, 2, 3  # XLM-RoBERTa's numbers. Its other tokens are one above SentencePiece's.

    def tokenize(*texts: str) -> tuple[list[int], list[int]]:
        ids: list[int] = []
        for text in texts:
            pieces = processor.encode(text)[: MAX_TOKENS // len(texts) - 2]
            ids += [end if ids else start, *(piece + 1 if piece else unknown for piece in pieces), end]
        return ids, [0] * len(ids)

    return tokenize
