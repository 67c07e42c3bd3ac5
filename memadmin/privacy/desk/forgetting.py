"""What an erasure does to a person's requests: it leaves their dates, codes and keyed hashes."""

from django.db.models import QuerySet

from memadmin.people.holdings import Subject
from memadmin.people.models import Person
from memadmin.privacy.desk.models import Request

_BLANK = dict.fromkeys(Request.PERSONAL, "")


def digests_of(who: Subject) -> set[str]:
    return {*who.digests, *who.rows(Person, "digest").values_list("digest", flat=True)}


def naming(who: Subject) -> QuerySet[Request]:
    """The requests that still hold an id or a note of these people."""
    named = Request.objects.exclude(**_BLANK).select_related("tenant__parent__parent").defer("note", "plan")
    digests = digests_of(who)
    found = [each.pk for each in named.iterator() if not digests.isdisjoint(each.people) or _is_about(each, who)]
    return Request.objects.filter(pk__in=found)


def blank(requests: QuerySet[Request]) -> None:
    requests.update(**_BLANK)


def _is_about(request: Request, who: Subject) -> bool:
    tenant = request.tenant
    if tenant.parent and any(scope.holds(tenant.project.pk, tenant.app_id) for scope in who.scopes):
        return True
    # They may have come to this app since it was raised. One that has run knows exactly whom it was about.
    return request.state not in (Request.State.RUNNING, Request.State.CLOSED) and any(
        tenant.scope.holds(each.project_id, each.app_id) if tenant.parent else each.project.parent_id == tenant.pk
        for each in who.people
        if each.user_id == request.user_id
    )
