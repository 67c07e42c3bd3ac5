"""Speaks to Mem0's self-hosted server, which has no apps, no paging, and a cap on every listing."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from memadmin.backends.contract import Account, Capabilities, Hit
from memadmin.backends.filters import Filter
from memadmin.backends.memory import Memory
from memadmin.backends.options import AddOptions, SearchOptions
from memadmin.backends.remote import wire
from memadmin.backends.remote.client import Client, Fetched, Messages, Receipt
from memadmin.backends.remote.leads import Lead, respell
from memadmin.core.errors import Invalid, Unavailable

CAP = 1_000
COUNTED_ROWS = 10_000  # Its list of entities looks at no more than this.
FEW_LEADS = 4
EXTRACTION_SECONDS = 120
_IDS = ("user_id", "agent_id", "run_id")
# It keeps metadata beside its own fields, so a key named like one of those could change a memory's owner.
_OWN_KEYS = (
    *(*_IDS, "id", "data", "hash", "created_at", "updated_at", "expiration_date"),
    *("role", "actor_id", "attributed_to", "text_lemmatized"),
)


class Server(Client):
    title = "The Mem0 server"
    # Its extraction reads all that a `user_id` has said, and the same id in another app is someone else.
    capabilities = Capabilities(
        title,
        remote=True,
        keeps_ids=False,
        extracts=True,
        listing_cap=CAP,
        add_options=frozenset({"custom_instructions", "includes", "excludes"}),
    )
    dialect = wire.Dialect(
        has_apps=False, has_categories=False, keeps_times=False, own_keys=frozenset(_OWN_KEYS), keeps_nulls=False
    )
    memory_path, history_path, history_time = "/memories/{}", "/memories/{}/history", "updated_at"

    def auth_header(self, key: str) -> tuple[str, str]:
        return "X-API-Key", key

    def ping(self) -> Account:
        self._list({"user_id": "memadmin-ping"})  # It has no route for health, and this one also needs its database.
        return Account()

    def listing(self, leads: list[Lead], hints: Sequence[Filter], *, hidden: bool = False) -> Iterator[Fetched]:
        # Only its search can filter by metadata, and an index can make that miss. A small store is read whole instead.
        if len(leads) > FEW_LEADS or not all(map(_ids if hidden else _is_narrow, leads)):
            everything = self._everything()
            yield Fetched(everything or [], last=everything is not None and len(everything) < CAP)
            if everything is not None and len(everything) < CAP:
                return
        if not all(map(_is_narrow, leads)):
            yield from self._by_entity()
            return
        searched = False
        for lead in leads:
            answers = [self._list(ids)] if (ids := _ids(lead)) else []
            yield from map(Fetched, answers)
            if lead != ids and (not ids or len(answers[0]) >= CAP):  # Other apps' memories may have filled the cap.
                answers, searched = self._sweep(lead), True
                yield Fetched([memory for answer in answers for memory in answer])
            if max(map(len, answers)) >= CAP:
                yield from self._by_entity()
                return
        if hidden and searched and not self._scans():
            yield from self._by_entity()
        else:
            yield Fetched([], last=True)

    def search(
        self, leads: list[Lead], hints: Sequence[Filter], text: str, limit: int, options: SearchOptions
    ) -> Iterator[list[Hit]]:
        for lead in leads if len(leads) <= FEW_LEADS or all(map(_ids, leads)) else [{}]:
            marks = {wire.APP if name == "app_id" else name: value for name, value in lead.items() if name not in _IDS}
            owners = _IDS[2:] if wire.ID in lead else _IDS[1:] if wire.SUBJECT in lead else _IDS  # A record has a run.
            for ids in [_ids(lead)] if _ids(lead) else [{name: "*"} for name in owners]:
                body = {"query": text, "filters": ids | marks, "top_k": limit, "threshold": 0, "show_expired": True}
                yield self.hits(self.ask("POST", "/search", body=body | {"explain": True}) if _takes(ids) else [])

    def score(self, item: Mapping[str, Any]) -> float:
        """It halves every score once any memory shares a word with the query. Here, shared words only add."""
        if not (details := item.get("score_details")):
            return super().score(item)
        meaning = float(details["semantic_score"])
        return meaning + (1 - meaning) * (float(details["raw_score"]) - meaning)

    def like(self, memory: Memory) -> list[Memory]:
        spellings = respell(wire.owners_of(memory, self.dialect))
        return [found for owners in spellings for found in self._find_like(memory, owners)]

    def _find_like(self, memory: Memory, owners: Lead) -> list[Memory]:
        if len(listed := self._list(owners)) < CAP:
            return listed
        lead = owners | ({wire.ID: memory.origin} if memory.origin else {})
        return [hit.memory for hits in self.search([lead], (), wire.text_of(memory), 50, {}) for hit in hits]

    def add_body(self, memory: Memory, messages: Messages | None, options: AddOptions | None = None) -> dict[str, Any]:
        if not _takes(wire.owners_of(memory, self.dialect)):
            raise Invalid("The Mem0 server takes no `user_id`, `agent_id` or `run_id` with a space in it.")
        return super().add_body(memory, messages, options)

    def add(self, memory: Memory, messages: Messages | None = None, options: AddOptions | None = None) -> Receipt:
        body = self.add_body(memory, messages, options)
        if options:
            body["prompt"] = self._build_prompt(options)
        seconds = EXTRACTION_SECONDS if messages else None
        return Receipt(self.added(self.ask("POST", "/memories", body=body, safe=False, seconds=seconds)))

    def update(self, before: Memory, after: Memory) -> None:
        was, now = (wire.metadata_of(each, self.dialect) for each in (before, after))
        # It merges metadata, so a key is removed by making it null.
        body: dict[str, Any] = {"text": wire.text_of(after), "metadata": dict.fromkeys(was) | now}
        if after.expiration_date != before.expiration_date:
            body["expiration_date"] = after.expiration_date and str(after.expiration_date)
        self.ask("PUT", self.memory_path.format(before.key), body=body, missing=True)

    def _build_prompt(self, options: AddOptions) -> str:
        """Return the options as instructions. A prompt replaces the server's own, so by default it repeats them."""
        if not (instructions := options.get("custom_instructions")):
            configuration = self.ask("GET", "/configure")
            with self.expecting():
                instructions = str(configuration.get("custom_instructions") or "")
        lines = [instructions]
        if includes := options.get("includes"):
            lines.append(f"Extract only facts about: {includes}")
        if excludes := options.get("excludes"):
            lines.append(f"Never extract facts about: {excludes}")
        return "\n".join(filter(None, lines))

    def _list(self, ids: Lead) -> list[Memory]:
        params = ids | {"top_k": str(CAP), "show_expired": "true"}
        return self.memories(self.ask("GET", "/memories", params=params)) if _takes(ids) else []

    def _sweep(self, lead: Lead) -> list[list[Memory]]:
        return [[hit.memory for hit in hits] for hits in self.search([lead], (), "memory", CAP, {})]

    def _scans(self) -> bool:
        """Whether its search reads every row. Through its index, even the widest gives only a few dozen."""
        return any(len(hits) > CAP // 4 for hits in self.search([{}], (), "memory", CAP, {}))

    def _everything(self) -> list[Memory] | None:
        """None if the key is not an admin's, which may list only by an id."""
        try:
            return self._list({})
        except Unavailable as failure:
            if failure.code != "backend_key":
                raise
            return None

    def _by_entity(self) -> Iterator[Fetched]:
        """Past the cap, list each user, run and agent apart, and prove by their counts that nothing is missing."""
        with self.expecting():
            entities = self.results(self.ask("GET", "/entities"))
            totals = {(f"{each['type']}_id", str(each["id"])): int(each["total_memories"]) for each in entities}
        keys: set[str] = set()
        seen: Counter[tuple[str, str | None]] = Counter()
        for (name, value), total in sorted(totals.items(), key=lambda item: item[0][0] != "user_id"):
            if seen[name, value] < total and name in _IDS and value != "*":
                fresh = [memory for memory in self._list({name: value}) if memory.key not in keys]
                keys.update(memory.key for memory in fresh)
                seen.update(owner for memory in fresh for owner in wire.owners_of(memory, self.dialect).items())
                yield Fetched(fresh)
        yield Fetched([], last=len(keys) < COUNTED_ROWS and all(seen[owner] >= n for owner, n in totals.items()))


def _ids(lead: Lead) -> Lead:
    return {name: lead[name] for name in _IDS if name in lead}


def _is_narrow(lead: Lead) -> bool:
    return bool(set(lead) - {"app_id"})


def _takes(ids: Lead) -> bool:
    """It stores no id with a space in it, and answers 502 when it is asked for one."""
    return not any(character.isspace() for value in ids.values() for character in value)
