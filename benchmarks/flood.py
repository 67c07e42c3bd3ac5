"""Sends the largest searches from many clients, which try again at once when refused. It runs in its own process."""

import http.client
import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit


def flood(url: str, key: str, clients: int, seconds: float) -> Counter[int]:
    filters = {"agent_id": "bot-0", "user_id": "*"}
    body = json.dumps({"query": "What do they like?", "filters": filters, "top_k": 1000})
    headers = {"Authorization": f"Token {key}", "Content-Type": "application/json"}
    deadline = time.monotonic() + seconds

    def send(_: int) -> Counter[int]:
        statuses: Counter[int] = Counter()
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        while time.monotonic() < deadline:
            connection.request("POST", "/v3/memories/search/", body, headers)
            response = connection.getresponse()
            answer = response.read()
            assert response.status != 200 or answer.count(b'"score"') >= 1000, "The search found too little."
            statuses[response.status] += 1
        return statuses

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(send, range(clients)), Counter())


if __name__ == "__main__":
    input("Ready.\n")
    statuses = flood(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
    print(f"The flood got {dict(statuses)}.")
    sys.exit(not statuses[200] or bool(statuses.keys() - {200, 429}))
