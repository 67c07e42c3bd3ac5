"""Reads and sets the one project setting of Mem0's that memadmin has: the extractor's instructions."""

from typing import Annotated

from django.http import HttpResponse
from ninja import Query
from pydantic import ConfigDict, Field

from memadmin.agents.extraction import configuration
from memadmin.agents.filters.tenant_ids import check_tenant_id
from memadmin.agents.mem0_options import Operation
from memadmin.api.auth import AgentRequest
from memadmin.api.inputs import Arguments, Names, cleaned
from memadmin.api.mem0 import schemas, serializers
from memadmin.core import validation
from memadmin.tenants.models import Tenant


class Asked(Arguments):
    operation = Operation.READ_PROJECT

    fields: Names | None = Field(None, description="Which of the settings to answer with.")


class Settings(Arguments):
    operation = Operation.UPDATE_PROJECT
    refuses_unknown = True

    custom_instructions: Annotated[str | None, cleaned(validation.clean_string)] = Field(
        description="Blank clears them."
    )

    model_config = ConfigDict(json_schema_extra={"examples": [{"custom_instructions": "Keep only dietary needs."}]})


def get_project(request: AgentRequest, org: str, project: str, asked: Query[Asked]) -> HttpResponse:
    """The project, with the instructions that its extractor is given. It needs a project's key."""
    own = _own(request, org, project)
    extractor = configuration.get_extractor(request.access, own)
    configuration.require_local(own)
    found = schemas.Project(
        project_id=own.slug, name=own.name, custom_instructions=extractor.instructions or None, custom_categories=None
    )
    return serializers.reply(serializers.only(found, asked.fields))


def update_project(request: AgentRequest, org: str, project: str, settings: Settings) -> HttpResponse:
    """Set the instructions that the project's extractor is given. It needs a project's key."""
    own = _own(request, org, project)
    configuration.instruct(request.access, own, settings.custom_instructions or "")
    message = "Updated the custom instructions."
    if settings.custom_instructions and not configuration.get_extractor(request.access, own).url:
        reason = "Until an admin sets up an extractor for the project, messages are stored as they are."
        request.unapplied["custom_instructions"] = reason
        message += f" {reason}"
    return serializers.reply(schemas.Done(message=message))


def _own(request: AgentRequest, org: str, project: str) -> Tenant:
    check_tenant_id(request.tenant, "org_id", org)
    check_tenant_id(request.tenant, "project_id", project)
    return request.tenant.project
