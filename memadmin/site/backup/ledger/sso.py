"""Keeps tenants' identity providers, and who is bound to them, as they last were."""

from memadmin.core.db.locking import EVERYTHING, locked
from memadmin.site.backup.ledger import rows
from memadmin.site.backup.ledger.decisions import DecisionKind
from memadmin.site.backup.ledger.replay import Replay
from memadmin.site.backup.ledger.rows import LedgerRow
from memadmin.tenants.models import IdentityProvider, SsoIdentity, Staff, Tenant
from memadmin.tenants.sso import providers

_COLUMNS = rows.list_columns(IdentityProvider, without=("id", "tenant_id"))


@locked(EVERYTHING)
def keep_providers(replay: Replay) -> None:
    if IdentityProvider._meta.db_table not in replay.sealed:
        return
    recorded = {values["tenant_id"]: values for values in replay.get_rows(IdentityProvider)}
    for pk in sorted({*recorded, *IdentityProvider.objects.values_list("tenant", flat=True)}):
        tenant = replay.find_tenant(pk)
        if tenant and replay.has_last_word(DecisionKind.SETTING, tenant.chain, providers.SETTING):
            _keep_provider(replay, tenant, recorded.get(pk))
        provider = providers.find_provider(tenant) if tenant else None
        values = recorded.get(pk)
        if provider and values and (values["issuer"], values["client_id"]) == (provider.issuer, provider.client_id):
            _keep_identities(replay, provider, values["id"])


def _keep_provider(replay: Replay, tenant: Tenant, values: LedgerRow | None) -> None:
    provider = providers.find_provider(tenant)
    if provider and values:
        changed = bool(rows.update(provider, values, _COLUMNS))
    elif values:
        changed = bool(rows.create(IdentityProvider, values))
    else:
        changed = bool(IdentityProvider.objects.filter(tenant=tenant).delete()[0])
    if changed:
        replay.record(tenant.chain, "provider")


def _keep_identities(replay: Replay, provider: IdentityProvider, recorded_id: int) -> None:
    identities = (values for values in replay.get_rows(SsoIdentity) if values["provider_id"] == recorded_id)
    subjects = {values["staff_id"]: values["subject"] for values in identities}
    stored = dict(provider.identities.values_list("staff", "subject"))
    chain = provider.tenant.chain
    differing = [
        values
        for values in replay.get_rows(Staff)
        if subjects.get(values["id"]) != stored.get(values["id"])
        and replay.has_last_word(DecisionKind.IDENTITY, chain, f"staff:{values['id']}")
    ]
    for values in differing:
        staff = Staff.objects.filter(pk=values["id"], email=values["email"], home=values["home_id"]).first()
        if not staff:
            continue
        provider.identities.filter(staff=staff).delete()
        if staff.pk in subjects:
            SsoIdentity.objects.create(staff=staff, provider=provider, subject=subjects[staff.pk])
        replay.record(chain, "identity", staff=staff.actor.ref)
