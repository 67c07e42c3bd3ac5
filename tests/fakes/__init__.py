"""Stand-ins for Mem0 Platform and the self-hosted Mem0 server, on loopback, with the quirks of the real ones.

The fixtures are `platform`, `mem0_server`, `mem0` (each in turn), and `connect`:

    def test_an_outage_is_shown(project, mem0, connect):
        connect(project, mem0)                  # Also takes direct=True. Forgets the requests made so far.
        row = mem0.seed("Likes tea", user_id="alice", app_id="web")  # As if an agent had called Mem0 itself.
        mem0.fail(429, retry_after=60, method="DELETE", times=ALWAYS)

A fake has `url`, `key` and `kind`. `rows` is what it holds, by id, and `texts()` their texts, sorted. `requests` is all
that it was sent, and `sent(method, path)` picks from them.

A fault takes `method` and `path` (a regular expression to search for), skips the first `after` requests that match,
and strikes the next `times` (1, or `ALWAYS`). `mend()` clears them all.

    fail(status, body=, retry_after=, headers=)   Answers so. With done=True, it does the work first.
    drop()                                        Closes the connection with no answer. Also takes done=True.
    delay(seconds)                                Answers late, or as soon as it is mended.
    before(action)                                Calls a function, and then answers as usual.
    fail(500, path=fake.LISTING, after=1)         Fails in the middle of paging. There are `ADDING` and `SEARCHING` too.

Switches:

    lingering = True    What is deleted from now on leaves the listings, but stays in search until `ghosts.clear()`.
    leaky = True        Listings and searches ignore their filters.
    extract = function  Turns a message's text into facts. By default, each sentence is one.
    platform.hold()     Inferred adds and all deletes stay pending until `release()`, or `release(failed=True)`.
    platform.page_cap   The most rows on a page. Also `newest_first` and `merges_metadata`, which Mem0 leaves open.
    mem0_server.admin   Whether the key is an admin's. With `neighbours = 40`, search filters only the nearest 40.
"""

from tests.fakes.platform import FakePlatform
from tests.fakes.server import FakeServer
from tests.fakes.service import ALWAYS, FakeService

__all__ = ["ALWAYS", "FakePlatform", "FakeServer", "FakeService"]
