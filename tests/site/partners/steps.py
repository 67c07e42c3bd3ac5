"""What these tests do again and again."""

from django.test import Client

from memadmin.core.access import COMMAND
from memadmin.privacy.erasure import starting
from memadmin.site.partners import census, deleting
from memadmin.site.partners.census import CensusCounter
from memadmin.tenants.models import Tenant
from tests.worker import run_surveys


def call(token):
    return Client().get("/v1/ping/", headers={"Authorization": f"Token {token}"})


def count_all():
    census.ask_again(COMMAND)
    run_surveys()
    while CensusCounter.count_due():
        pass


def fresh(tenant):
    return Tenant.objects.get(pk=tenant.pk)


def work_off(tenant):
    """Do the worker's part of a deletion that has begun, and return its receipt."""
    receipt = starting.finish(deleting.erasure_of(fresh(tenant)))
    deleting.finish_due()
    return receipt


def delete(tenant):
    deleting.delete(COMMAND, tenant, typed=tenant.name)
    return work_off(tenant)
