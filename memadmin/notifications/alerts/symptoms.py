"""Looks, in a few queries, for all that deserves an alert now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial, reduce
from operator import or_

from django.db.models import F, Max, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from memadmin.agents.extraction.models import Extractor
from memadmin.agents.keys.rate_limits import count_stored
from memadmin.agents.models import Agent, Key, Traffic, Usage
from memadmin.agents.usage.monthly_usage import get_month
from memadmin.audit.models import ChainCheck
from memadmin.core.access import SYSTEM
from memadmin.insights.surveys.models import Survey
from memadmin.memories import hooks
from memadmin.memories.stores import Stores
from memadmin.notifications.alerts import traffic_rules
from memadmin.notifications.alerts.models import Alert, AlertKind, Symptom
from memadmin.notifications.alerts.traffic_rules import HOUR, Span, TrafficHistory
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.privacy.requests.models import SOON, Law, PrivacyRequest, get_utc_today
from memadmin.tenants.models import ServiceToken, Tenant

NEARLY_SPENT = 0.9
EXPIRY_NOTICE = timedelta(days=7)
ACKNOWLEDGEMENT_NOTICE = timedelta(days=3)
_OUTAGES = 3
_OUTAGE_WINDOW = timedelta(minutes=10)
_LINEAGE = "tenant__parent__parent"

OpenAlerts = Mapping[tuple[str, str], Alert]  # By kind and subject.


def find_symptoms(alerts: OpenAlerts) -> list[Symptom]:
    """Return the symptoms. A suspended tenant is expected to be silent and refused, but its duties go on."""
    of_service = [
        *_judge_traffic(alerts),
        *_find_silent_agents(alerts),
        *_find_spent_quotas(alerts),
        *_find_expiring_credentials(),
        *_find_failing_services(),
    ]
    running = [symptom for symptom in of_service if not (symptom.tenant and symptom.tenant.is_inactive)]
    return [*running, *_find_due_requests(), *_find_broken_chains()]


def _judge_traffic(alerts: OpenAlerts) -> Iterator[Symptom]:
    now = timezone.now()
    recent = defaultdict(list)
    for span in Traffic.objects.filter(start__gt=now - HOUR).order_by("start").values_list(named=True):
        recent[span.agent_id].append(span)
    alerted = {alert.agent_id for alert in alerts.values() if alert.kind in traffic_rules.RULES and alert.agent_id}
    found = []
    for agent_id in {*recent, *alerted}:
        history = TrafficHistory(now, recent[agent_id], partial(_read_traffic, agent_id))
        for kind, rule in traffic_rules.RULES.items():
            alert = alerts.get((kind, str(agent_id)))
            found.append((kind, agent_id, rule(history, alert.since if alert else None)))
    standing = Agent.objects.filter(deleted_at=None).select_related(_LINEAGE)
    agents = standing.in_bulk({agent_id for _, agent_id, anomaly in found if anomaly})
    for kind, agent_id, anomaly in found:
        if anomaly and agent_id in agents:
            yield Symptom(
                kind, str(agent_id), agents[agent_id].tenant, anomaly.summary, agents[agent_id], anomaly.since
            )


def _find_silent_agents(alerts: OpenAlerts) -> Iterator[Symptom]:
    now = timezone.now()
    agents = Agent.objects.filter(pk__in=Key.objects.filter(Key.match_live()).values("agent"))
    agents = agents.annotate(last_call_at=Max("keys__last_used_at")).select_related(_LINEAGE)
    # A silence that began before a weekend shows only after it.
    is_lately = Q(last_call_at__range=(now - timedelta(days=4), now - traffic_rules.SHORTEST_SILENCE))
    was_busy = Traffic.objects.filter(_match_this_time_of_day(now))
    alerted = [alert.agent_id for alert in alerts.values() if alert.kind == AlertKind.SILENCE]
    for agent in agents.filter((is_lately & Q(pk__in=was_busy.values("agent"))) | Q(pk__in=alerted)):
        history = TrafficHistory(now, (), partial(_read_traffic, agent.pk))
        anomaly = traffic_rules.find_silence(history, agent.last_call_at, is_open=agent.pk in alerted)
        if anomaly:
            yield Symptom(AlertKind.SILENCE, str(agent.pk), agent.tenant, anomaly.summary, agent, anomaly.since)


def _match_this_time_of_day(now: datetime) -> Q:
    """Match the last hours, today, yesterday and a week ago. An agent with no calls in those is rightly silent."""
    ends = (now, now - traffic_rules.DAY, now - traffic_rules.WEEK)
    return reduce(or_, (Q(start__range=(end - 2 * HOUR, end)) for end in ends))


def _read_traffic(agent_id: int, start: datetime, end: datetime) -> list[Span]:
    spans = Traffic.objects.filter(agent=agent_id, start__gte=start, start__lt=end).order_by("start")
    return list(spans.values_list(named=True))


def _find_spent_quotas(alerts: OpenAlerts) -> Iterator[Symptom]:
    quota = Coalesce("tenant__call_quota", "tenant__parent__call_quota", "tenant__parent__parent__call_quota")
    usage = Usage.objects.filter(month=get_month(timezone.now())).annotate(quota=quota).select_related(_LINEAGE)
    for row in usage.filter(calls__gte=F("quota") * NEARLY_SPENT):
        summary = f"It has made {row.calls:,} of this month's {row.quota:,} API calls."
        yield Symptom(AlertKind.QUOTA, f"calls:{row.tenant_id}", row.tenant, summary)
    # A store that nobody writes to cannot run out.
    called = Traffic.objects.filter(start__gt=timezone.now() - HOUR).values("agent__tenant")
    in_use = Q(pk__in=called) | Q(parent__in=called)
    in_use |= Q(pk__in=[alert.tenant_id for alert in alerts.values() if alert.kind == AlertKind.QUOTA])
    limited = Tenant.objects.annotate(
        quota=Coalesce("memory_quota", "parent__memory_quota", "parent__parent__memory_quota")
    )
    for tenant in limited.filter(in_use, quota__isnull=False, deleted_at=None):
        if tenant.remote:  # Each page of a listing there would count against its plan.
            stored = hooks.estimate_count(tenant) or 0
        else:
            stored = count_stored(Stores(SYSTEM.within(tenant.parts)), tenant)
        if stored >= tenant.quota * NEARLY_SPENT:
            summary = f"It stores {stored:,} memories, and may store {tenant.quota:,}."
            yield Symptom(AlertKind.QUOTA, f"memories:{tenant.pk}", tenant, summary)


def _find_expiring_credentials() -> Iterator[Symptom]:
    is_expiring = Q(revoked_at=None, expires_at__range=(timezone.now(), timezone.now() + EXPIRY_NOTICE))
    # A key for one person is meant to be short-lived, and there may be thousands.
    for key in Key.objects.filter(is_expiring, rotated=False, person="").select_related(f"agent__{_LINEAGE}"):
        summary = f"{key.prefix} stops working on {key.expires_at:%-d %b %Y at %H:%M} UTC."
        yield Symptom(AlertKind.KEY_EXPIRING, key.prefix, key.agent.tenant, summary, key.agent)
    for token in ServiceToken.objects.filter(is_expiring).select_related(_LINEAGE):
        summary = f"{token.actor.label} stops working on {token.expires_at:%-d %b %Y at %H:%M} UTC."
        yield Symptom(AlertKind.TOKEN_EXPIRING, token.prefix, token.tenant, summary)


def _find_failing_services() -> Iterator[Symptom]:
    summaries = {}
    surveys = Survey.objects.filter(project__connection__isnull=False)
    for survey in surveys.filter(Q(failures__gte=2) | Q(failures=1, state=Survey.State.FAILED)).exclude(
        state=Survey.State.DONE
    ):
        summaries[survey.project_id] = "Listing its memories at Mem0 has failed several times in a row."
    failed = Traffic.objects.filter(start__gt=timezone.now() - _OUTAGE_WINDOW).values("agent__tenant")
    counts = failed.annotate(failures=Sum("outages"), total=Sum("calls")).filter(failures__gte=_OUTAGES)
    tenant_ids = counts.filter(failures__gte=F("total") * 0.1).values_list("agent__tenant", flat=True)
    for tenant in Tenant.objects.filter(pk__in=list(tenant_ids)):
        summaries[tenant.project.pk] = "Agents' calls fail, since Mem0 does not answer or refuses."
    for project in Tenant.objects.filter(pk__in=summaries):
        yield Symptom(AlertKind.BACKEND, str(project.pk), project, summaries[project.pk])
    for extractor in Extractor.objects.exclude(fault="").exclude(url="").select_related("project__parent"):
        yield Symptom(AlertKind.EXTRACTOR, str(extractor.project_id), extractor.project, extractor.fault)
    for endpoint in (
        Endpoint.objects.filter(deleted_at=None, is_active=True).exclude(paused_at=None).select_related(_LINEAGE)
    ):
        summary = f"“{endpoint.name}” kept failing. Its events wait for a week, until someone resumes it."
        yield Symptom(AlertKind.WEBHOOK_PAUSED, str(endpoint.pk), endpoint.tenant, summary)


def _find_due_requests() -> Iterator[Symptom]:
    today = get_utc_today()
    is_unacknowledged = Q(law=Law.CCPA, acknowledged_at=None, received_on__lte=today - SOON)
    waiting = PrivacyRequest.objects.filter(
        Q(due_on__lte=today + SOON) | is_unacknowledged, state__in=PrivacyRequest.OPEN
    )
    for request in waiting.select_related(_LINEAGE):
        if request.due_on <= today + SOON:
            verb = "was due on" if request.due_on < today else "must be answered by"
            summary = f"{request.reference} {verb} {request.due_on:%-d %b %Y}."
            yield Symptom(AlertKind.REQUEST_DUE, f"{request.pk}:answer", request.tenant, summary)
        elif request.acknowledge_by and request.acknowledge_by <= today + ACKNOWLEDGEMENT_NOTICE:
            summary = f"{request.reference} must be acknowledged by {request.acknowledge_by:%-d %b %Y}."
            yield Symptom(AlertKind.REQUEST_DUE, f"{request.pk}:acknowledge", request.tenant, summary)


def _find_broken_chains() -> Iterator[Symptom]:
    for check in ChainCheck.objects.exclude(fault=""):
        number = check.chain.partition(":")[2]
        tenant = Tenant.objects.filter(pk=number).first() if number.isdecimal() else None
        yield Symptom(AlertKind.CHAIN_BROKEN, check.chain, tenant, f"In the chain {check.chain}: {check.fault}")
