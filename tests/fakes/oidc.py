"""An OpenID provider whose tokens have whatever header and claims a test gives it."""

import base64
import hashlib
import json
import time

import httpx
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from joserfc.jwk import RSAKey

from tests.fakes.service import FakeService, Reply

KEY = RSAKey.generate_key(2048, {"kid": "first", "use": "sig"})
CLIENT, SECRET = "memadmin", "s3cr~et.value"


def encode(part):
    return base64.urlsafe_b64encode(part if isinstance(part, bytes) else json.dumps(part).encode()).decode().rstrip("=")


class FakeProvider(FakeService):
    def __init__(self, *, scopes=("openid", "email", "profile"), header=None, claims=None, userinfo=None, key=None):
        super().__init__()
        self.scopes, self.header, self.claims, self.userinfo = scopes, header or {}, claims or {}, userinfo or {}
        self.key_fields, self.asked = key or {}, None

    def authorize(self, address):
        """Sign someone in, and return the query that the browser goes back with."""
        self.asked = httpx.URL(address).params
        assert set(self.asked["scope"].split()) <= set(self.scopes)
        return {"state": self.asked["state"], "code": "the-code"}

    def answer(self, request):
        match request.path:
            case "/.well-known/openid-configuration":
                names = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
                return {"issuer": self.url, "scopes_supported": self.scopes} | {n: f"{self.url}/{n}" for n in names}
            case "/jwks_uri":
                return {"keys": [KEY.as_dict(private=False) | self.key_fields]}
            case "/token_endpoint":
                return self._redeem(request)
            case "/userinfo_endpoint" if request.headers["Authorization"] == "Bearer access":
                has_groups = "groups" in self.asked["scope"]
                return {name: value for name, value in self.userinfo.items() if name != "groups" or has_groups}
        raise Reply(404, {})

    def _redeem(self, request):
        challenge = encode(hashlib.sha256(request.body["code_verifier"].encode()).digest())
        sent = (request.headers["Authorization"], request.body["code"], request.body["redirect_uri"], challenge)
        pair = base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        if sent != (f"Basic {pair}", "the-code", self.asked["redirect_uri"], self.asked["code_challenge"]):
            raise Reply(400, {"error": "invalid_grant"})
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT, "iat": now, "exp": now + 3600, "nonce": self.asked["nonce"]}
        signed = f"{encode({'alg': 'RS256', 'kid': 'first'} | self.header)}.{encode(claims | self.claims)}"
        signature = KEY.private_key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return {"token_type": "Bearer", "access_token": "access", "id_token": f"{signed}.{encode(signature)}"}
