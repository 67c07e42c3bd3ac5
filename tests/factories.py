"""Factories for tenants, staff and memories."""

import factory

from memadmin.core.access import COMMAND
from memadmin.memories.write import edits
from memadmin.tenants import tree
from memadmin.tenants.models import Staff, Tenant
from memadmin.tenants.roles import Role
from memadmin.tenants.team import members


class TenantFactory(factory.Factory):
    """`TenantFactory(path="acme/bot/web", accent="#0f766e")` creates what is missing of the path."""

    path = factory.Sequence(lambda n: f"org{n}/project")

    class Meta:
        model = Tenant

    @classmethod
    def _create(cls, model, path, **settings):
        tenant = tree.add_tenant(COMMAND, path)
        tree.configure(COMMAND, tenant, settings)
        return tenant


class StaffFactory(factory.Factory):
    """`StaffFactory(role="support", tenant=app)`; with no arguments, an operator."""

    email = factory.Sequence(lambda n: f"staff{n}@example.com")
    role = Role.OPERATOR
    tenant = None

    class Meta:
        model = Staff

    @classmethod
    def _create(cls, model, email, role, tenant):
        return members.grant_role(COMMAND, email, role=Role(role), tenant=tenant)


class MemoryFactory(factory.DictFactory):
    """`MemoryFactory(tenant=app, memory="Likes tea")` stores a memory, and takes the fields of an export."""

    memory = factory.Sequence(lambda n: f"Fact number {n}")
    user_id = "alice"

    class Meta:
        strategy = factory.CREATE_STRATEGY

    @classmethod
    def _create(cls, model, tenant, **row):
        [outcome] = edits.add_memories(COMMAND, tenant, [row])
        return outcome.memory
