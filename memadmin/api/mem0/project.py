"""Tells a client its project, and serves the settings of Mem0's that memadmin has: instructions and categories."""

from typing import Annotated

from ninja import Query
from pydantic import Field

from memadmin.agents.extraction import configuration
from memadmin.agents.extraction.endpoint import clean_categories, clean_instructions
from memadmin.agents.filters.filter_parser import check_tenant_id
from memadmin.agents.mem0_options import Operation
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import ArgumentsIn, Names, String, clean_with, with_example
from memadmin.api.mem0 import serializers
from memadmin.api.mem0.schemas import DoneOut, PingOut, ProjectOut
from memadmin.core.errors import Invalid
from memadmin.memories.confinement import require_unconfined
from memadmin.tenants.models import Tenant


class GetProjectIn(ArgumentsIn):
    operation = Operation.READ_PROJECT

    fields: Names | None = Field(None, description="Which of the settings to answer with.")


class UpdateProjectIn(ArgumentsIn):
    operation = Operation.UPDATE_PROJECT
    refuses_unknown = True

    custom_instructions: String | None = Field(None, description="Blank clears them. An app's key sets the app's own.")
    custom_categories: Annotated[list[dict[str, str]] | None, clean_with(clean_categories)] = Field(
        None, description="Each a name and its description. An empty list brings back Mem0's default ones."
    )

    model_config = with_example(custom_instructions="Keep only dietary needs.")


def ping(request: AgentRequest) -> PingOut:
    """Check a key, and learn its org, project and app. Mem0's clients call this when they are made."""
    tenant = request.tenant
    org = tenant.org.slug
    return PingOut(status="ok", org_id=org, project_id=tenant.project.slug, app_id=tenant.app_id, user_email=None)


def get_project(request: AgentRequest, org: str, project: str, arguments: Query[GetProjectIn]) -> ProjectOut:
    """The project, with what its extractor is given. An app's key gets only the app's own instructions."""
    tenant = _get_own_project(request, org, project)
    instructions = configuration.get_instructions(request.access, request.tenant)
    configuration.require_local_project(tenant)
    categories = None if request.tenant.app_id else configuration.get_extractor(request.access, tenant).categories
    out = ProjectOut(project_id=tenant.slug, name=tenant.name)
    out |= ProjectOut(custom_instructions=instructions or None, custom_categories=categories or None)
    return serializers.select_fields(out, arguments.fields)


def update_project(request: AgentRequest, org: str, project: str, settings: UpdateProjectIn) -> DoneOut:
    """Set what the extractor is given. An app's key can set only the app's own instructions."""
    tenant = _get_own_project(request, org, project)
    require_unconfined(request.access, "change the project's settings")
    names = [name for name in ("custom_instructions", "custom_categories") if name in settings.model_fields_set]
    if not names:
        raise Invalid("Send `custom_instructions`, `custom_categories` or both.", field="custom_instructions")
    instructions = clean_instructions(settings.custom_instructions or "", "custom_instructions")
    if "custom_categories" in names:
        configuration.save_categories(request.access, tenant, settings.custom_categories or [])
    if "custom_instructions" in names:
        configuration.save_instructions(request.access, request.tenant, instructions)
    message = f"Updated the {' and the '.join(names).replace('_', ' ')}."
    unapplied = [name for name in names if getattr(settings, name) and not configuration.is_on(tenant)]
    if unapplied:
        reason = "Until an admin sets up an extractor for the project, messages are stored as they are."
        request.unapplied |= dict.fromkeys(unapplied, reason)
        message += f" {reason}"
    return DoneOut(message=message)


def _get_own_project(request: AgentRequest, org: str, project: str) -> Tenant:
    check_tenant_id(request.tenant, "org_id", org)
    check_tenant_id(request.tenant, "project_id", project)
    return request.tenant.project
