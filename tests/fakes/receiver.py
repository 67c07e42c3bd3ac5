"""Receives webhooks, and verifies each with the specification's own library."""

from standardwebhooks import Webhook

from tests.fakes.service import FakeService


class FakeReceiver(FakeService):
    def verified(self, secret, path=""):
        return [Webhook(secret).verify(sent.content, dict(sent.headers)) for sent in self.sent("POST", path)]

    def types(self, path=""):
        return [sent.body["type"] for sent in self.sent("POST", path)]

    def everything(self):
        return b"".join(sent.content for sent in self.requests).decode()
