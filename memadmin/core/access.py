"""Who acts, with which permissions, in which tenants. Every service takes an `Access` first."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum, auto

from memadmin.core.errors import Forbidden

# (org, project, app) slugs, or a prefix of them. The empty path is the whole installation.
TenantPath = tuple[str, ...]


class Permission(StrEnum):
    READ = auto()
    WRITE = auto()
    DELETE = auto()
    PURGE = auto()
    WIPE = auto()
    EXPORT = auto()
    IMPORT = auto()
    AUDIT = auto()
    REQUEST = auto()
    PRIVACY = auto()
    MANAGE = auto()


_DOING = {
    Permission.READ: "read memories",
    Permission.WRITE: "add or change memories",
    Permission.DELETE: "delete or restore memories",
    Permission.PURGE: "delete memories for good",
    Permission.WIPE: "delete by wildcard, or delete a whole entity",
    Permission.EXPORT: "export memories",
    Permission.IMPORT: "import memories",
    Permission.AUDIT: "read the audit log",
    Permission.REQUEST: "raise privacy requests",
    Permission.PRIVACY: "work on privacy requests, erasure, holds or retention",
    Permission.MANAGE: "manage tenants, staff or keys",
}


@dataclass(frozen=True)
class Actor:
    ref: str  # For the audit log: "staff:3", "key:12", "command" or "system".
    label: str  # For people: an email address, or an agent's name.

    @property
    def is_agent(self) -> bool:
        return self.ref.startswith("key:")


@dataclass(frozen=True)
class Grant:
    path: TenantPath
    permissions: frozenset[Permission]
    narrowed_by: int = field(default=0, compare=False)  # How many levels above `path` it was given.

    def narrowed_to(self, path: TenantPath) -> "Grant":
        if len(path) <= len(self.path):
            return self
        return Grant(path, self.permissions, self.narrowed_by + len(path) - len(self.path))


@dataclass(frozen=True)
class Access:
    actor: Actor
    grants: tuple[Grant, ...]
    authorised_earlier: bool = field(default=False, kw_only=True)  # See `on_behalf`.
    previews_key: bool = field(default=False, kw_only=True)  # See `as_preview`.
    # When a key's call began. The id of an app that was deleted after that still means the deleted app.
    since: datetime | None = field(default=None, kw_only=True, compare=False)

    @property
    def is_key(self) -> bool:
        """Whether an agent's key acts, as opposed to memadmin finishing some work in a key's name."""
        return self.actor.is_agent and not self.authorised_earlier

    def allows(self, permission: Permission, path: TenantPath | None = None) -> bool:
        """Whether the permission is held at `path`, or anywhere if no path is given."""
        return any(path is None or _contains(held, path) for held in self.paths(permission))

    def require(self, permission: Permission, path: TenantPath | None = None) -> None:
        if not self.allows(permission, path):
            raise Forbidden(f"You may not {_DOING[permission]} here.", code=f"needs_{permission}")

    def paths(self, permission: Permission | None = None) -> list[TenantPath]:
        return [grant.path for grant in self.grants if permission is None or permission in grant.permissions]

    def depth(self, permission: Permission, path: TenantPath) -> int:
        """Return how far down the tree the highest role that allows this was given: 0 for an operator, 3 at an app."""
        self.require(permission, path)
        grants = (grant for grant in self.grants if permission in grant.permissions and _contains(grant.path, path))
        return min(len(grant.path) - grant.narrowed_by for grant in grants)

    def within(self, path: TenantPath) -> "Access":
        """The part of this access that lies at or below `path`."""
        overlapping = (grant for grant in self.grants if _contains(grant.path, path) or _contains(path, grant.path))
        return replace(self, grants=tuple(grant.narrowed_to(path) for grant in overlapping))

    def as_preview(self) -> "Access":
        """Return this access, to one project, without the apps that no key reaches. It shows what an agent gets."""
        return replace(self, previews_key=True)


def _contains(outer: TenantPath, inner: TenantPath) -> bool:
    return inner[: len(outer)] == outer


_EVERYTHING = (Grant((), frozenset(Permission)),)
# Whoever can run a command can already read the database.
COMMAND = Access(Actor("command", "Command line"), _EVERYTHING)
SYSTEM = Access(Actor("system", "The system"), _EVERYTHING)
STRANGER = Access(Actor("stranger", "Not signed in"), ())


def on_behalf(ref: str, label: str) -> Access:
    """For work that was authorised when it began: it goes on whatever becomes of that role, in that actor's name."""
    return replace(SYSTEM, actor=Actor(ref, label), authorised_earlier=True)
