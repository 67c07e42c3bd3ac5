"""Tells a client its project, and serves the one project setting of Mem0's that memadmin has: custom instructions."""

from ninja import Query
from pydantic import Field

from memadmin.agents.extraction import configuration
from memadmin.agents.filters.filter_parser import check_tenant_id
from memadmin.agents.mem0_options import Operation
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn, Names, String, with_example
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.schemas import DoneOut, PingOut, ProjectOut
from memadmin.tenants.models import Tenant


class GetProjectIn(ArgumentsIn):
    operation = Operation.READ_PROJECT

    fields: Names | None = Field(None, description="Which of the settings to answer with.")


class UpdateProjectIn(ArgumentsIn):
    operation = Operation.UPDATE_PROJECT
    refuses_unknown = True

    custom_instructions: String = Field(description="Blank clears them.")

    model_config = with_example(custom_instructions="Keep only dietary needs.")


def ping(request: AgentRequest) -> PingOut:
    """Check a key, and learn its org, project and app. Mem0's clients call this when they are made."""
    tenant = request.tenant
    org = tenant.org.slug
    return PingOut(status="ok", org_id=org, project_id=tenant.project.slug, app_id=tenant.app_id, user_email=None)


def get_project(request: AgentRequest, org: str, project: str, arguments: Query[GetProjectIn]) -> ProjectOut:
    """The project, with the instructions that its extractor is given. It needs a project's key."""
    tenant = _get_own_project(request, org, project)
    extractor = configuration.get_extractor(request.access, tenant)
    configuration.require_local_project(tenant)
    instructions = extractor.instructions or None
    out = ProjectOut(project_id=tenant.slug, name=tenant.name, custom_instructions=instructions, custom_categories=None)
    return serializers.select_fields(out, arguments.fields)


def update_project(request: AgentRequest, org: str, project: str, settings: UpdateProjectIn) -> DoneOut:
    """Set the instructions that the project's extractor is given. It needs a project's key."""
    tenant = _get_own_project(request, org, project)
    configuration.save_instructions(request.access, tenant, settings.custom_instructions or "")
    message = "Updated the custom instructions."
    if settings.custom_instructions and not configuration.get_extractor(request.access, tenant).url:
        reason = "Until an admin sets up an extractor for the project, messages are stored as they are."
        request.unapplied["custom_instructions"] = reason
        message += f" {reason}"
    return DoneOut(message=message)


def _get_own_project(request: AgentRequest, org: str, project: str) -> Tenant:
    check_tenant_id(request.tenant, "org_id", org)
    check_tenant_id(request.tenant, "project_id", project)
    return request.tenant.project
