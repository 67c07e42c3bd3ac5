"""Calls Mem0's self-hosted server, which has no apps, no paging, and a cap on every listing."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from memadmin.backends.contract import Account, AddOptions, Capabilities, Hit, Search
from memadmin.backends.memory import Memory
from memadmin.backends.remote import wire
from memadmin.backends.remote.client import AddReceipt, ListedBatch, Mem0Client, Messages
from memadmin.backends.remote.pushdown import Hints, Lookup, spell_lookup
from memadmin.backends.remote.wire import Body
from memadmin.core.errors import Invalid, Unavailable

LISTING_CAP = 1_000
COUNTED_ROWS = 10_000  # Its list of entities looks at no more than this.
FEW_LOOKUPS = 4
EXTRACTION_SECONDS = 120
_IDS = ("user_id", "agent_id", "run_id")
_METADATA_KEYS = {"app_id": wire.APP}
_SEARCH_SETTINGS = {"threshold": 0, "show_expired": True, "explain": True}
# It keeps metadata beside its own fields, so a key named like one of those could change a memory's owner.
_OWN_KEYS = frozenset({*_IDS, "id", "data", "hash", "created_at", "updated_at", "expiration_date"})
_OWN_KEYS |= {"role", "actor_id", "attributed_to", "text_lemmatized"}


class ServerClient(Mem0Client):
    title = "The Mem0 server"
    # Its extraction reads all that a `user_id` has said, and the same id in another app is someone else.
    capabilities = Capabilities(
        title,
        remote=True,
        extracts=True,
        listing_cap=LISTING_CAP,
        add_options=frozenset({"custom_instructions", "includes", "excludes"}),
    )
    dialect = wire.Dialect(
        has_apps=False, has_categories=False, keeps_times=False, own_keys=_OWN_KEYS, keeps_nulls=False
    )
    memory_path = "/memories/{}"
    history_path = "/memories/{}/history"
    history_time = "updated_at"
    auth_header = "X-API-Key"

    def ping(self) -> Account:
        # It has no route for health, and this one also needs its database.
        self._list_by_ids({"user_id": "memadmin-ping"})
        return Account()

    def list_memories(self, lookups: list[Lookup], hints: Hints, *, hidden: bool = False) -> Iterator[ListedBatch]:
        # Only its search can filter by metadata, and an index can make that miss. A small store is read whole instead.
        if len(lookups) > FEW_LOOKUPS or not all(map(_pick_ids if hidden else _is_narrow, lookups)):
            everything = self._list_everything()
            is_complete = everything is not None and len(everything) < LISTING_CAP
            yield ListedBatch(everything or [], last=is_complete)
            if is_complete:
                return
        if not all(map(_is_narrow, lookups)):
            yield from self._list_by_entity()
            return
        searched = False
        for lookup in lookups:
            ids = _pick_ids(lookup)
            answers = [self._list_by_ids(ids)] if ids else []
            yield from map(ListedBatch, answers)
            # Other apps' memories may have filled the cap.
            if lookup != ids and (not ids or len(answers[0]) >= LISTING_CAP):
                answers = self._list_by_search(lookup)
                searched = True
                yield ListedBatch([memory for answer in answers for memory in answer])
            if max(map(len, answers)) >= LISTING_CAP:
                yield from self._list_by_entity()
                return
        # A search may miss rows if it goes through the index, where even the widest gives only a few dozen.
        if hidden and searched and all(len(answer) <= LISTING_CAP // 4 for answer in self._list_by_search({})):
            yield from self._list_by_entity()
        else:
            yield ListedBatch([], last=True)

    def search(self, lookups: list[Lookup], hints: Hints, search: Search) -> Iterator[list[Hit]]:
        if len(lookups) > FEW_LOOKUPS and not all(map(_pick_ids, lookups)):
            lookups = [{}]
        for lookup in lookups:
            metadata = {_METADATA_KEYS.get(name, name): value for name, value in lookup.items() if name not in _IDS}
            for ids in _list_search_owners(lookup):
                body = {"query": search.text, "filters": ids | metadata, "top_k": search.limit, **_SEARCH_SETTINGS}
                yield self.parse_hits(self.ask("POST", "/search", body=body)) if _accepts_ids(ids) else []

    def parse_score(self, item: Mapping[str, Any]) -> float:
        """Return a score to which shared words only add. The server halves all scores if any memory shares a word."""
        details = item.get("score_details")
        if not details:
            return super().parse_score(item)
        semantic = float(details["semantic_score"])
        return semantic + (1 - semantic) * (float(details["raw_score"]) - semantic)

    def find_copies(self, memory: Memory) -> list[Memory]:
        copies = []
        for owners in spell_lookup(wire.encode_owners(memory, self.dialect)):
            listed = self._list_by_ids(owners)
            if len(listed) >= LISTING_CAP:
                lookup = owners | ({wire.ID: memory.origin} if memory.origin else {})
                answers = self.search([lookup], (), Search(wire.encode_text(memory), 50))
                listed = [hit.memory for hits in answers for hit in hits]
            copies += listed
        return copies

    def build_add_body(self, memory: Memory, messages: Messages | None, options: AddOptions | None = None) -> Body:
        if not _accepts_ids(wire.encode_owners(memory, self.dialect)):
            raise Invalid("The Mem0 server takes no `user_id`, `agent_id` or `run_id` with a space in it.")
        return super().build_add_body(memory, messages, options)

    def add(self, memory: Memory, messages: Messages | None = None, options: AddOptions | None = None) -> AddReceipt:
        body = self.build_add_body(memory, messages, options)
        if options:
            body["prompt"] = self._build_prompt(options)
        seconds = EXTRACTION_SECONDS if messages else None
        return AddReceipt(self.parse_added_keys(self.ask("POST", "/memories", body=body, safe=False, seconds=seconds)))

    def update(self, before: Memory, after: Memory) -> None:
        old_metadata = wire.encode_metadata(before, self.dialect)
        metadata = wire.encode_metadata(after, self.dialect)
        # It merges metadata, so a key is removed by making it null.
        body = wire.encode_update(before, after) | {"metadata": dict.fromkeys(old_metadata) | metadata}
        self.ask("PUT", self.memory_path.format(before.key), body=body, missing=True)

    def _build_prompt(self, options: AddOptions) -> str:
        """Return the options as instructions. A prompt replaces the server's own, so by default it repeats them."""
        instructions = options.get("custom_instructions")
        if not instructions:
            configuration = self.ask("GET", "/configure")
            with self.expect_shape():
                instructions = str(configuration.get("custom_instructions") or "")
        lines = [instructions]
        if options.get("includes"):
            lines.append(f"Extract only facts about: {options['includes']}")
        if options.get("excludes"):
            lines.append(f"Never extract facts about: {options['excludes']}")
        return "\n".join(filter(None, lines))

    def _list_by_ids(self, ids: Lookup) -> list[Memory]:
        params = ids | {"top_k": str(LISTING_CAP), "show_expired": "true"}
        return self.parse_memories(self.ask("GET", "/memories", params=params)) if _accepts_ids(ids) else []

    def _list_by_search(self, lookup: Lookup) -> list[list[Memory]]:
        return [[hit.memory for hit in hits] for hits in self.search([lookup], (), Search("memory", LISTING_CAP))]

    def _list_everything(self) -> list[Memory] | None:
        """List the whole store, or return None if the key is not an admin's, and may list only by an id."""
        try:
            return self._list_by_ids({})
        except Unavailable as failure:
            if failure.code != "backend_key":
                raise
            return None

    def _list_by_entity(self) -> Iterator[ListedBatch]:
        """Past the cap, list each user, run and agent apart, and prove by their counts that nothing is missing."""
        with self.expect_shape():
            entities = self.read_results(self.ask("GET", "/entities"))
            totals = {(f"{entity['type']}_id", str(entity["id"])): int(entity["total_memories"]) for entity in entities}
        keys: set[str] = set()
        seen: Counter[tuple[str, str | None]] = Counter()
        for (name, value), total in sorted(totals.items(), key=lambda item: item[0][0] != "user_id"):
            if seen[name, value] < total and name in _IDS and value != "*":
                new_memories = [memory for memory in self._list_by_ids({name: value}) if memory.key not in keys]
                keys.update(memory.key for memory in new_memories)
                for memory in new_memories:
                    seen.update(wire.encode_owners(memory, self.dialect).items())
                yield ListedBatch(new_memories)
        has_all = all(seen[owner] >= total for owner, total in totals.items())
        yield ListedBatch([], last=has_all and len(keys) < COUNTED_ROWS)


def _pick_ids(lookup: Lookup) -> Lookup:
    return {name: lookup[name] for name in _IDS if name in lookup}


def _list_search_owners(lookup: Lookup) -> list[Lookup]:
    """Return the lookup's owner ids or, since a search needs an owner, a wildcard for each that a match may have."""
    if _pick_ids(lookup):
        return [_pick_ids(lookup)]
    if wire.ID in lookup:
        return [{"run_id": "*"}]  # A record has a run.
    names = ("agent_id", "run_id") if wire.SUBJECT in lookup else _IDS
    return [{name: "*"} for name in names]


def _is_narrow(lookup: Lookup) -> bool:
    return bool(set(lookup) - {"app_id"})


def _accepts_ids(ids: Lookup) -> bool:
    """Return whether the server accepts these ids. It stores none with a space in it, and answers 502 to one."""
    return not any(character.isspace() for value in ids.values() for character in value)
