"""Keeps service tokens and webhooks as they last were: none that was revoked or deleted works again."""

from memadmin.agents.models import Agent
from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.notifications.webhooks.endpoints import retire_endpoints
from memadmin.notifications.webhooks.models import Endpoint
from memadmin.site.backup.ledger import rows
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.replay import Replay
from memadmin.tenants.models import ServiceToken, Staff
from memadmin.tenants.permissions import get_chain

_ENDPOINT_SETTINGS = rows.list_columns(Endpoint, without=("id", "tenant_id", "org_id", "agent_id", "deleted_at"))


@locked(EVERYTHING)
def keep_tokens(replay: Replay) -> None:
    makers = {values["id"]: values for values in replay.get_rows(Staff)}
    for values in replay.get_rows(ServiceToken):
        token = ServiceToken.objects.filter(prefix=values["prefix"]).first()
        if token:
            if not token.revoked_at and rows.update(token, values, ["revoked_at"]):
                replay.record(get_chain(token.tenant), "token_revocation", token=token.actor.ref)
            continue
        maker = makers.get(values["maker_id"])
        has_maker = (
            not maker or Staff.objects.filter(pk=maker["id"], email=maker["email"], home=maker["home_id"]).exists()
        )
        if has_maker and (not values["tenant_id"] or replay.find_tenant(values["tenant_id"])):
            token = rows.create(ServiceToken, values)
            replay.record(get_chain(token.tenant), "token", token=token.actor.ref)


@locked(EVERYTHING)
def keep_endpoints(replay: Replay) -> None:
    makers = {values["id"]: values for values in replay.get_rows(Agent)}
    for values in replay.get_rows(Endpoint):
        stored = Endpoint.objects.filter(tenant=values["tenant_id"], created_at=values["created_at"])
        endpoint = stored.first()
        if not endpoint:
            maker = makers.get(values["agent_id"])
            agent = maker and Agent.objects.filter(tenant=maker["tenant_id"], created_at=maker["created_at"]).first()
            if replay.find_tenant(values["tenant_id"]) and (agent or not maker):
                endpoint = rows.create(Endpoint, values | {"agent_id": agent.pk if agent else None})
                if not endpoint.deleted_at:
                    replay.record(endpoint.tenant.chain, "webhook", webhook=endpoint.pk)
        elif values["deleted_at"]:
            if retire_endpoints(stored):
                replay.record(endpoint.tenant.chain, "webhook_deletion", webhook=endpoint.pk)
        else:
            may_change = not endpoint.deleted_at and replay.has_last_word(DecisionKind.WEBHOOK, values["id"])
            if may_change and rows.update(endpoint, values, _ENDPOINT_SETTINGS):
                replay.record(endpoint.tenant.chain, "webhook", webhook=endpoint.pk)
