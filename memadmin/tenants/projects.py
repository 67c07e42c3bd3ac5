"""The projects of the whole installation, loaded as they are asked for."""

from collections.abc import Iterable, Iterator, Mapping

from django.db.models import QuerySet

from memadmin.core.db.chunks import chunks
from memadmin.tenants.models import Tenant, match_levels


def select_projects() -> QuerySet[Tenant]:
    """Return every project that has not been deleted, each with its org and its connection."""
    projects = Tenant.objects.filter(match_levels("project"), deleted_at=None)
    return projects.select_related(None).select_related("parent", "connection")


class AllProjects(Mapping[int, Tenant]):
    """Every project, by its id. A lookup loads one project, and only iterating loads them all."""

    def __init__(self) -> None:
        self._loaded: dict[int, Tenant | None] = {}

    def __getitem__(self, pk: int) -> Tenant:
        self.prefetch([pk])
        project = self._loaded[pk]
        if project is None:
            raise KeyError(pk)
        return project

    def __iter__(self) -> Iterator[int]:
        return iter([project.pk for project in self.load(select_projects())])

    def __len__(self) -> int:
        return select_projects().count()

    def prefetch(self, pks: Iterable[int]) -> None:
        for chunk in chunks({pk for pk in pks if pk not in self._loaded}):
            found = select_projects().order_by().in_bulk(chunk)
            self._loaded |= {pk: found.get(pk) for pk in chunk}

    def load(self, rows: QuerySet[Tenant]) -> list[Tenant]:
        """Return some of `select_projects` in tree order, and keep them for later lookups."""
        projects = sorted(rows.order_by(), key=lambda project: project.parts)
        self._loaded |= {project.pk: project for project in projects}
        return projects
