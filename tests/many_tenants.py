"""Fills an installation with many orgs, straight through SQL."""

from django.utils import timezone

from memadmin.audit.models import ChainCheck
from memadmin.insights.overview.models import Figure, OverviewCount
from memadmin.site.tenant_admin.models import TenantCount
from memadmin.tenants.models import Tenant
from memadmin.trail.models import Chain


def add_orgs(numbers: range) -> list[Tenant]:
    """Add an org for each number, with a project that has one app or two. Return the apps."""
    orgs = Tenant.objects.bulk_create(Tenant(path=f"org{n:03}", name=f"Partner {n:03}") for n in numbers)
    projects = Tenant.objects.bulk_create(Tenant(parent=org, path=f"{org.path}/bot", name="Bot") for org in orgs)
    return Tenant.objects.bulk_create(
        Tenant(parent=project, path=f"{project.path}/{slug}", name=slug.capitalize())
        for n, project in zip(numbers, projects, strict=True)
        for slug in ("web", "mobile")[: 1 + n % 2]
    )


def add_worker_rows(apps: list[Tenant]) -> None:
    """Add what the worker keeps for each of these apps and their parents: counts, and checks of their chains."""
    projects = {app.project for app in apps}
    chains = {tenant.chain for app in apps for tenant in app.lineage}
    now = timezone.now()
    total = {"memories": 2, "people": 1, "exact": True}
    TenantCount.objects.bulk_create(TenantCount(project=project, total=total, counted_at=now) for project in projects)
    OverviewCount.objects.bulk_create(OverviewCount(project=project, counted_at=now) for project in projects)
    Figure.objects.bulk_create(Figure(project=project, by="class", count=2) for project in projects)
    Chain.objects.bulk_create((Chain(name=name) for name in chains), ignore_conflicts=True)
    ChainCheck.objects.bulk_create(ChainCheck(chain=name) for name in chains)
