"""The models that memadmin offers. Any other is named in `MEMADMIN_EMBEDDING_MODEL`, or runs at an endpoint."""

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

# These are converted from their original weights, since their ONNX files differ by processor, and mirrors lack them.
CONVERTED = (MULTILINGUAL, RERANKER)
