"""Makes the calls that official.py sends, on Mem0's Python client. It runs in that client's environment."""

import json
import sys
from operator import attrgetter

from mem0 import MemoryClient

client = None


def call(method, args, kwargs):
    global client
    if method != "connect":
        return attrgetter(method)(client)(*args, **kwargs)
    host, key = args
    client = MemoryClient(host=host, api_key=key, **kwargs)
    return None


for line in sys.stdin:
    try:
        answer = {"result": call(**json.loads(line))}
    except Exception as error:
        answer = {"raised": type(error).__name__, "message": str(error)}
    print(json.dumps(answer), flush=True)
