"""What these tests do again and again."""

from django.test import Client

from memadmin.core.access import COMMAND
from memadmin.privacy.erasure import jobs
from memadmin.site.tenant_admin import counts, deletion
from memadmin.site.tenant_admin.counts import TenantCounter
from memadmin.tenants.models import Tenant
from tests.worker import run_surveys


def call(token):
    return Client().get("/v1/ping/", headers={"Authorization": f"Token {token}"})


def count_all():
    counts.request_recount(COMMAND)
    run_surveys()
    while TenantCounter.count_due():
        pass


def fresh(tenant):
    return Tenant.objects.get(pk=tenant.pk)


def work_off(tenant):
    """Do the worker's part of a deletion that has begun, and return its receipt."""
    receipt = jobs.run_to_receipt(deletion.get_erasure(fresh(tenant)))
    deletion.finish_due_deletions()
    return receipt


def delete(tenant):
    deletion.start_deletion(COMMAND, tenant, typed=tenant.name)
    return work_off(tenant)
