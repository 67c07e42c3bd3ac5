"""An OpenAI-compatible chat endpoint that says what it is told to."""

import json

from tests.fakes.service import FakeService, Reply


class FakeChat(FakeService):
    """With no reply queued, it draws one fact from each message: "Said: " and its text."""

    def __init__(self):
        super().__init__()
        self.base_url, self.replies = f"{self.url}/v1", []

    def draws(self, *facts):
        """Queue a reply. Each fact is its text, and then the numbers of its messages."""
        self.replies.append(json.dumps({"facts": [{"text": text, "messages": cited} for text, *cited in facts]}))

    def answer(self, request):
        if request.path != "/v1/chat/completions":
            raise Reply(404, {"error": "No such route."})
        if not self.replies:
            sent = json.loads(request.body["messages"][-1]["content"])
            self.draws(*((f"Said: {message['text']}", message["number"]) for message in sent))
        return {"choices": [{"message": {"role": "assistant", "content": self.replies.pop(0)}}]}
