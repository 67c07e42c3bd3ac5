"""Says who is in a trace and who of them is under a legal hold, and takes people out of a trace."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from memadmin.backends.filters import EVERYTHING, Condition, Field, Filter, Op, iter_conditions
from memadmin.core.db.chunks import chunks
from memadmin.core.secrets import keyed_hash
from memadmin.core.unicode import compose, list_spellings
from memadmin.memories.terms import REDACTED
from memadmin.memories.traces.models import Trace
from memadmin.memories.traces.queries import Question, map_conditions
from memadmin.people import directory, legal_holds
from memadmin.people.data_registry import DataSubject
from memadmin.people.models import Person, fold_text, person_digest, person_digests

_PERSON_FIELDS = (Field.USER_ID, Field.SUBJECT)


def find_named_ids(where: Filter, *, with_excluded: bool = True) -> set[str]:
    """Return the people's ids in a filter, composed. Those that it excludes stand under a NOT."""
    return {
        compose(user_id)
        for condition, negated in iter_conditions(where)
        if _names_people(condition) and (with_excluded or not negated)
        for user_id in condition.value
    }


def find_named_runs(where: Filter) -> set[str]:
    """Return the ids of the runs that a filter asks for, composed."""
    return {
        compose(run_id)
        for condition, negated in iter_conditions(where)
        if condition.field is Field.RUN_ID and condition.op is Op.IN and not negated
        for run_id in condition.value
    }


def make_run_ref(project_id: int, run_id: str) -> str:
    """Return the ref that leads from a run, by its composed id, to the traces whose asker is not known."""
    return f"{get_run_ref_prefix(project_id)}{keyed_hash('run', project_id, run_id)}"


def get_run_ref_prefix(project_id: int) -> str:
    return f"run.{project_id}."


def list_run_refs(trace: Trace) -> set[str]:
    run_ids = () if trace.askers else find_named_runs(Question.load(trace.question).where)
    return {make_run_ref(trace.project_id, run_id) for run_id in run_ids}


def find_digests(subject: DataSubject) -> set[str]:
    """Return these people's digests, with those that stood for their ids before they were known in any app."""
    drafts = {person_digest(person.project_id, "", person.user_id) for person in subject.people}
    known = set(Person.objects.filter(digest__in=drafts).values_list("digest", flat=True))
    return {*subject.digests, *(drafts - known)}


def find_held(traces: Sequence[Trace]) -> set[str]:
    """Return the digests of those in these traces who are under a legal hold. Some may have nothing but traces."""
    holds = list(legal_holds.select_active_holds())
    if not holds:
        return set()
    digests = {digest for trace in traces for digest in trace.people}
    people = [person for chunk in chunks(digests) for person in Person.objects.filter(digest__in=chunk)]
    unlisted = _draft_unlisted(traces, digests - {person.digest for person in people})
    found = {digest for chunk in chunks([*people, *unlisted]) for digest in legal_holds.find_holds(chunk)}
    found.update(digest for hold in holds for digest in hold.people)
    for draft in (person for person in unlisted if not person.app_id):
        same_id = {"project": draft.project_id, "folded_id": fold_text(draft.user_id), "user_id": draft.user_id}
        if legal_holds.find_holds(list(Person.objects.filter(**same_id))):
            found.add(draft.digest)
    return found & digests


def is_text_held(trace: Trace, held_digests: set[str]) -> bool:
    """Say whether the question may be a held person's words. Where nobody knows who asked, it may be anyone's."""
    return not held_digests.isdisjoint(trace.askers or trace.people)


def keeps_text(trace: Trace, removed: Collection[str], held_digests: set[str]) -> bool:
    """Say whether the question is someone else's, and so stays when these people are taken out."""
    others_asked = bool(trace.askers) and not any(digest in removed for digest in trace.askers)
    return others_asked or is_text_held(trace, held_digests.difference(removed))


def remove_people(trace: Trace, removed: Collection[str], held_digests: set[str]) -> bool:
    """Take people out of a trace, in memory, and say whether what is left is worth keeping for someone else."""
    remaining = {digest: app_id for digest, app_id in trace.people.items() if digest not in removed}
    question = Question.load(trace.question)
    if keeps_text(trace, removed, held_digests):
        question = replace(question, where=_blank_ids(question.where, trace.project_id, remaining))
    elif any(digest in held_digests or digest in trace.askers for digest in remaining):
        question = Question(REDACTED, EVERYTHING, question.limit)
    else:
        return False
    blanked = {position for digest, positions in trace.owners.items() if digest in removed for position in positions}
    trace.served = [["", hit[1], None] if position in blanked else hit for position, hit in enumerate(trace.served)]
    trace.owners = {digest: positions for digest, positions in trace.owners.items() if digest in remaining}
    trace.askers = [digest for digest in trace.askers if digest in remaining]
    trace.people = remaining
    trace.question = question.dump()
    return True


def _names_people(condition: Condition) -> bool:
    return condition.field in _PERSON_FIELDS and condition.op is Op.IN


def _draft_unlisted(traces: Iterable[Trace], digests: set[str]) -> list[Person]:
    """Return drafts of those who have no row, as far as a filter gives their ids."""
    drafts = {}
    for trace in (trace for trace in traces if not digests.isdisjoint(trace.people)):
        for user_id in list_spellings(*find_named_ids(Question.load(trace.question).where)):
            for app_id in set(trace.people.values()):
                draft = directory.draft_person(trace.project_id, app_id, user_id)
                drafts[draft.digest] = draft
    return [draft for digest, draft in drafts.items() if digest in digests]


def _blank_ids(where: Filter, project_id: int, remaining: dict[str, str]) -> Filter:
    """Blank each id in a filter that belongs to none of those who are left."""

    def remains(user_id: str) -> bool:
        app_ids = set(remaining.values())
        return any(digest in remaining for app_id in app_ids for digest in person_digests(project_id, app_id, user_id))

    def blank(condition: Condition, negated: bool) -> Filter:
        if not _names_people(condition):
            return condition
        return replace(condition, value=tuple(user_id if remains(user_id) else REDACTED for user_id in condition.value))

    return map_conditions(where, blank)
