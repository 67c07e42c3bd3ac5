"""An OpenAI-compatible embeddings endpoint over the English model, which refuses what the real ones refuse."""

from memadmin.backends.inference import catalogue, model_files
from memadmin.backends.inference.embedders import LocalEmbedder
from tests.fakes.service import FakeService, Reply


class FakeEmbeddings(FakeService):
    key = "sk-embeddings"
    refused = "𒀀𒀀𒀀"  # Text that takes more tokens than its length suggests.

    def __init__(self):
        super().__init__()
        self.base_url = f"{self.url}/v1"
        self._embedder = LocalEmbedder(model_files.find_files(catalogue.ENGLISH))

    def answer(self, request):
        if request.path != "/v1/embeddings":
            raise Reply(404, {"error": "No such route."})
        if request.headers["Authorization"] != f"Bearer {self.key}":
            raise Reply(401, {"error": {"message": "Incorrect API key provided."}})
        texts = request.body["input"]
        if request.body.keys() != {"model", "input"} or not 0 < len(texts) <= 32 or not all(texts):
            raise Reply(400, {"error": {"message": "'$.input' is invalid."}})
        if any(self.refused in text for text in texts):
            raise Reply(413, {"error": "Input validation error: too many tokens."})
        # Its vectors have another size than the local models', and all lean one way, as many real ones do.
        vectors = [[*vector, 2.0] for vector in self._embedder.embed(texts).tolist()]
        return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]}
