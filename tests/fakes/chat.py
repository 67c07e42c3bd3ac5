"""An OpenAI-compatible chat endpoint that says what it is told to, and refuses what the real ones refuse."""

import json

from tests.fakes.service import FakeService, Reply

CHARACTERS_TO_A_TOKEN = 4
FIELDS = {"model", "messages", "temperature", "max_tokens", "max_completion_tokens", "response_format"}
# What each service answers when it is busy for a moment.
BUSY = {
    "gemini": (429, [{"error": {"message": "You exceeded your current quota.", "status": "RESOURCE_EXHAUSTED"}}]),
    "azure": (429, {"error": {"code": "429", "message": "Rate limit exceeded. See aka.ms/oai/quotaincrease."}}),
    "openai": (500, {"error": {"type": "server_error", "message": "The server had an error."}}),
    "anthropic": (529, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
    "openrouter": (200, {"error": {"code": 502, "message": "Provider returned error"}}),
}


class FakeChat(FakeService):
    """With no reply queued, it extracts one fact from each message: "Said: " and its text.

    A queued reply is the message's content, or a dict with the whole choice.
    """

    def __init__(self):
        super().__init__()
        self.base_url, self.replies = f"{self.url}/v1", []
        self.reasons = False  # As OpenAI's reasoning models, which take neither `max_tokens` nor a temperature.
        self.thinking_tokens = 0  # They are spent from the budget, unseen.
        self.most_tokens = 100_000
        self.formats = {"json_schema", "json_object"}
        self.refusal_status = 400  # Groq answers 413 to a large budget, and llama-cpp-python 500 to a schema.
        self.roles = {"system", "user"}

    def draws(self, *facts):
        """Queue a reply. Each fact is its text, and then the numbers of its messages."""
        self.replies.append(json.dumps({"facts": [{"text": text, "messages": cited} for text, *cited in facts]}))

    def busy(self, service, **when):
        status, body = BUSY[service]
        self.fail(status, body=body, **when)

    def answer(self, request):
        if request.path != "/v1/chat/completions":
            raise Reply(404, {"error": "No such route."})
        try:
            self._check(request.body)
            budget = self._budget(request.body)
        except Reply as refused:
            raise Reply(self.refusal_status, refused.body) from None
        if not self.replies:
            sent = json.loads(request.body["messages"][-1]["content"].rpartition("\n\n")[2])
            self.draws(*((f"Said: {message['text']}", message["number"]) for message in sent["messages"]))
        reply, finish_reason = self.replies.pop(0), "stop"
        if isinstance(reply, dict):
            return {"choices": [reply]}
        room = max(0, budget - self.thinking_tokens) * CHARACTERS_TO_A_TOKEN
        if isinstance(reply, str) and len(reply) > room:
            reply, finish_reason = reply[:room], "length"
        return {"choices": [{"message": {"role": "assistant", "content": reply}, "finish_reason": finish_reason}]}

    def _check(self, body):
        if unknown := body.keys() - FIELDS:
            raise refusal(f"Unrecognized request argument supplied: {min(unknown)}")
        if not (body.get("model") and body.get("messages")):
            raise refusal("You must provide a model and messages.")
        if any(message["role"] not in self.roles for message in body["messages"]):
            raise refusal("System role not supported")
        if self.reasons and "max_tokens" in body:
            raise refusal("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if self.reasons and body.get("temperature", 1) != 1:
            raise refusal("Unsupported value: 'temperature' does not support 0 with this model.")
        if wanted := body.get("response_format"):
            if wanted["type"] not in self.formats:
                raise refusal("This response_format type is unavailable now")
            if wanted["type"] == "json_object" and "json" not in str(body["messages"]).lower():
                raise refusal("'messages' must contain the word 'json' to use 'response_format' of type 'json_object'.")
            if wanted["type"] == "json_schema" and not is_strict(wanted["json_schema"]["schema"]):
                raise refusal("Invalid schema for response_format.")

    def _budget(self, body):
        names = [name for name in ("max_tokens", "max_completion_tokens") if name in body]
        if len(names) > 1:
            raise refusal("Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported.")
        if names and body[names[0]] > self.most_tokens:
            raise refusal(f"{names[0]} is too large. This model supports at most {self.most_tokens} completion tokens.")
        return body[names[0]] if names else self.most_tokens


def refusal(message):
    return Reply(400, {"error": {"message": message, "type": "invalid_request_error"}})


def is_strict(schema):
    """Say whether every object requires all its properties, and allows no other."""
    if schema["type"] != "object":
        return schema["type"] != "array" or is_strict(schema["items"])
    closed = schema.get("additionalProperties") is False and set(schema["required"]) == set(schema["properties"])
    return closed and all(map(is_strict, schema["properties"].values()))
