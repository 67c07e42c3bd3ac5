"""How much memadmin takes at once. Past a limit it refuses, and names it."""

KIB = 1024

TEXT_BYTES = 64 * KIB
QUERY_END = 400  # Characters. A query this long may be a whole chat, so its end is searched too.
JSON_BYTES = 256 * KIB
JSON_DEPTH = 20
BODY_BYTES = 5 * KIB * KIB
UPLOAD_BYTES = 100 * KIB * KIB
ITEMS = 1_000
FILTER_DEPTH = 10
FILTER_CONDITIONS = 200
FILTER_VALUES = 10_000
ID_LENGTH = 255
ALIASES = 50
BULK_MEMORIES = 100_000

# Rows to a transaction in long work, so that SQLite's one writer is never busy for long.
CHUNK = 200
# These many memories keep a transaction open for about 20 ms. On SQLite, every other writer waits for it.
WRITE_CHUNK = 40
PURGE_CHUNK = 10
REMOTE_CHUNK = 10  # At Mem0, each takes a few calls.
DEFAULT_TOP_K = 10  # The hits of a search that does not say how many.
