"""The base classes of the routes' arguments, and their cursor paging."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from django.db.models import Model, QuerySet
from ninja import Path
from pydantic import ConfigDict, Field, ValidationInfo, model_validator
from typing_extensions import TypedDict

from memadmin.api.inputs import Id, Label, RequestModel, clean_with
from memadmin.api.manage.auth import TokenRequest
from memadmin.core import limits, validation
from memadmin.core.access import Access, Permission
from memadmin.core.errors import Invalid
from memadmin.core.times import to_iso
from memadmin.core.web.links import is_row_number
from memadmin.core.web.pagination import take_page
from memadmin.tenants.models import Tenant
from memadmin.tenants.permissions import get_tenant

T = TypeVar("T")
M = TypeVar("M", bound=Model)

RowId = Annotated[int, Path(ge=1, lt=2**63)]
Email = Annotated[str, clean_with(validation.clean_email)]


class FieldsIn(RequestModel):
    """A route's arguments, from its query and its body. One that it does not know is refused."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _collect(cls, data: Any, info: ValidationInfo) -> Any:
        assert info.context
        return info.context["request"].arguments

    def get_sent(self, *names: str) -> dict[str, Any]:
        """Return those of the named fields that were sent, as null or not."""
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}


class InTenantIn(FieldsIn):
    tenant: Label = Field(None, description="org, org/project or org/project/app. By default the token's own.")

    def find_tenant(self, request: TokenRequest, permission: Permission) -> Tenant | None:
        """Return the tenant, or None for the whole installation. A null one never stands for the default."""
        if "tenant" in self.model_fields_set and not self.tenant:
            raise Invalid("`tenant` is null. Name one, or leave it out to mean the token's own.", field="tenant")
        path = self.tenant or (request.token.tenant and request.token.tenant.path)
        return get_tenant(request.access, path, permission) if path else None

    def get_tenant(self, request: TokenRequest, permission: Permission) -> Tenant:
        tenant = self.find_tenant(request, permission)
        if not tenant:
            raise Invalid("`tenant` is missing.", field="tenant")
        return tenant

    def narrow(self, request: TokenRequest, permission: Permission) -> Access:
        tenant = self.find_tenant(request, permission)
        return request.access.within(tenant.parts) if tenant else request.access


class OfPersonIn(InTenantIn):
    user_id: Id | None = Field(None, description="Their id, or one of their aliases.")
    email: Email | None = Field(None, description="In place of `user_id`.")

    @property
    def person(self) -> str:
        if bool(self.user_id) == bool(self.email):
            raise Invalid("Send either `user_id` or `email`.", field="user_id")
        return self.user_id or self.email or ""


class CursorIn(FieldsIn):
    after: Annotated[str, clean_with(validation.clean_string)] = Field("", description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=limits.ITEMS)

    def get_page(self, rows: QuerySet[M]) -> tuple[list[M], str | None]:
        """Return a page of rows, oldest first, and the cursor of the next."""
        if self.after and not is_row_number(self.after):
            raise self.make_cursor_error()
        page, cursor = take_page(
            rows.filter(pk__gt=int(self.after or 0)).order_by("pk"), lambda row: row.pk, self.limit
        )
        return page, cursor or None

    def dump_page(self, rows: QuerySet[M], dump: Callable[[M], T]) -> "CursorPageOut[T]":
        page, cursor = self.get_page(rows)
        return CursorPageOut(results=list(map(dump, page)), next=cursor)

    def make_cursor_error(self) -> Invalid:
        return Invalid("`after` is not a cursor that this route gave.", field="after")


class ListingIn(InTenantIn, CursorIn):
    pass


class CursorPageOut(TypedDict, Generic[T]):
    """To get the next page, send `next` as `after`. It is null on the last."""

    results: list[T]
    next: str | None


def dump_time(moment: datetime | None) -> str | None:
    return to_iso(moment) if moment else None
