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
    DEVELOP = auto()
    SUBSCRIBE = auto()
    MONITOR = auto()
    MANAGE = auto()


_DESCRIPTIONS = {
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
    Permission.DEVELOP: "manage agents or keys",
    Permission.SUBSCRIBE: "manage webhooks",
    Permission.MONITOR: "see alerts",
    Permission.MANAGE: "manage tenants, staff or settings",
}


@dataclass(frozen=True)
class Actor:
    ref: str  # For the audit log: "staff:3", "token:5", "key:12", "person", "command" or "system".
    label: str  # For people: an email address, or an agent's name.

    @property
    def is_agent(self) -> bool:
        return self.ref.startswith("key:")

    @property
    def is_person(self) -> bool:
        """Whether it is the person whom the memories are about. An event's `people` say who that is."""
        return self.ref == "person"

    @property
    def is_outsider(self) -> bool:
        """Whether it must never learn of a legal hold. Its deletes pass one, since the trash then keeps the memory."""
        return self.is_agent or self.is_person

    @property
    def number(self) -> int:
        """The primary key of a member of staff, a token or a key."""
        return int(self.ref.partition(":")[2])


@dataclass(frozen=True)
class Grant:
    path: TenantPath
    permissions: frozenset[Permission]
    narrowed_by: int = field(default=0, compare=False)  # How many levels above `path` it was given.

    def narrowed_to(self, path: TenantPath) -> "Grant":
        if len(path) <= len(self.path):
            return self
        return Grant(path, self.permissions, self.narrowed_by + len(path) - len(self.path))


@dataclass(frozen=True, repr=False)
class Confinement:
    """Keeps an access to one person. A key may also read, but not change, what its agent remembers about nobody."""

    user_id: str
    app_id: str | None
    agent_id: str | None = None


@dataclass(frozen=True)
class Access:
    actor: Actor
    grants: tuple[Grant, ...]
    authorised_earlier: bool = field(default=False, kw_only=True)  # See `on_behalf_of`.
    previews_key: bool = field(default=False, kw_only=True)  # See `as_preview`.
    confinement: Confinement | None = field(default=None, kw_only=True)
    # When a key's call began. The id of an app that was deleted after that still means the deleted app.
    since: datetime | None = field(default=None, kw_only=True, compare=False)

    @property
    def is_key(self) -> bool:
        """Whether an agent's key is acting, and not memadmin finishing some work in a key's name."""
        return self.actor.is_agent and not self.authorised_earlier

    @property
    def stops_at_suspension(self) -> bool:
        return self.actor.is_outsider and not self.authorised_earlier

    def allows(self, permission: Permission, path: TenantPath | None = None) -> bool:
        """Return whether the actor has the permission at `path`, or anywhere if no path is given."""
        return any(path is None or path_contains(granted, path) for granted in self.paths(permission))

    def require(self, permission: Permission, path: TenantPath | None = None) -> None:
        if not self.allows(permission, path):
            raise Forbidden(f"You may not {_DESCRIPTIONS[permission]} here.", code=f"needs_{permission}")

    def paths(self, permission: Permission | None = None) -> list[TenantPath]:
        return [grant.path for grant in self.grants if permission is None or permission in grant.permissions]

    def depth(self, permission: Permission, path: TenantPath) -> int:
        """Return how far down the tree the highest role that allows this was given: 0 for an operator, 3 at an app."""
        self.require(permission, path)
        grants = (grant for grant in self.grants if permission in grant.permissions and path_contains(grant.path, path))
        return min(len(grant.path) - grant.narrowed_by for grant in grants)

    def within(self, path: TenantPath) -> "Access":
        """Return the part of this access that lies at or below `path`."""
        overlapping = (grant for grant in self.grants if paths_overlap(grant.path, path))
        return replace(self, grants=tuple(grant.narrowed_to(path) for grant in overlapping))

    def as_preview(self) -> "Access":
        """Return this access to one project without its inactive apps, which shows what an agent would get."""
        return replace(self, previews_key=True)


def path_contains(outer: TenantPath, inner: TenantPath) -> bool:
    return inner[: len(outer)] == outer


def paths_overlap(first: TenantPath, second: TenantPath) -> bool:
    return path_contains(first, second) or path_contains(second, first)


_EVERYTHING = (Grant((), frozenset(Permission)),)
# Whoever can run a command can already read the database.
COMMAND = Access(Actor("command", "Command line"), _EVERYTHING)
SYSTEM = Access(Actor("system", "The system"), _EVERYTHING)
ANONYMOUS = Access(Actor("stranger", "Not signed in"), ())
THE_PERSON = Actor("person", "The person themselves")


def on_behalf_of(ref: str, label: str) -> Access:
    """Return the access for work that was authorised when it began. It goes on even if the actor loses their role."""
    return replace(SYSTEM, actor=Actor(ref, label), authorised_earlier=True)
