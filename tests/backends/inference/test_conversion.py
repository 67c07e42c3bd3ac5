"""A model that is converted here gives what its makers' own files do."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from memadmin.backends.inference import catalogue, downloads, model_files, transformer
from memadmin.backends.inference.embedders import LocalEmbedder

TEXTS = ["I'm allergic to peanuts.", "Ich wohne in Köln", "我养了一只狗", "У меня есть собака 🐕", "a  b\tc"]


def test_converted_weights_agree_with_the_published_onnx_file(model, tmp_path):
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        (tmp_path / name).symlink_to(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name))
    assert downloads.download_model(str(tmp_path))
    ours, theirs = (LocalEmbedder(model_files.find_files(name)) for name in (str(tmp_path), catalogue.ENGLISH))
    assert np.sum(ours.embed(TEXTS) * theirs.embed(TEXTS), axis=1).min() > 0.97


def test_sentencepiece_gives_the_ids_of_the_models_tokenizer(multilingual):
    ours = transformer._load_sentencepiece(model_files.find_files(catalogue.MULTILINGUAL).tokenizer)
    theirs = transformer._load_tokenizer(Path(hf_hub_download(catalogue.MULTILINGUAL, "tokenizer.json")))
    assert [ours(text)[0] for text in TEXTS] == [theirs(text)[0] for text in TEXTS]
    assert ours(*TEXTS[:2])[0] == theirs(*TEXTS[:2])[0]


@pytest.mark.slow
def test_another_kind_of_model_is_refused_with_the_cause(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", "hidden_act": "silu"}))
    for name in ("model.safetensors", "tokenizer.json"):
        (tmp_path / name).touch()
    reports = []
    assert not downloads.download_model(str(tmp_path), reports.append)
    assert "needs a BERT model" in reports[-1].fault
