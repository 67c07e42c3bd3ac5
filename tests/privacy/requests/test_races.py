"""A privacy request, beside an erasure or another officer's uncommitted act."""

import pytest

from memadmin.core.access import COMMAND
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict
from memadmin.people.models import Person
from memadmin.privacy.access import exports
from memadmin.privacy.access.models import AccessExport
from memadmin.privacy.erasure import jobs
from memadmin.privacy.requests import fulfilment, intake, plans, subjects
from memadmin.site.tenant_admin import deletion
from memadmin.tenants.row_locks import lock_project_rows
from tests.barriers import would_wait
from tests.factories import MemoryFactory, TenantFactory
from tests.overlap import overlap
from tests.privacy.requests.steps import exported, planned, raised

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


def carry_out(request):
    fulfilment.carry_out(COMMAND, request.pk, seen=plans.compute_fingerprint(request))


def test_no_export_starts_behind_an_erasure(app, alice):
    request = planned(app.org, "access")
    with pytest.raises(Conflict):
        overlap(lambda: jobs.erase_people(COMMAND, app, [Person.objects.get()]), lambda: carry_out(request))
    assert not AccessExport.objects.exists()


def test_a_request_is_carried_out_once(app, alice):
    request = planned(app, "access")
    with pytest.raises(Conflict, match="already being carried out"):
        overlap(*[lambda: carry_out(request)] * 2)


def test_a_deletion_finds_a_request_that_is_being_raised(app):
    with pytest.raises(Conflict, match="still open"):
        overlap(lambda: raised(app), lambda: deletion.start_deletion(COMMAND, app.org, typed=app.org.name))


def test_an_unlink_locks_no_other_persons_request(app, alice):
    others = [raised(app.org, user_id="bob"), raised(TenantFactory())]
    with locked(app.lock_path):
        subjects.follow_unlink([Person.objects.get().digest])
        for request in others:
            assert not would_wait(lambda pk=request.pk: intake.verify_identity(COMMAND, pk))


def test_a_purge_locks_the_projects_row_before_an_export_as_a_redaction_does(app, other_app, alice):
    MemoryFactory(tenant=other_app)
    exported(app.project)
    with locked(other_app.lock_path):
        lock_project_rows([app.project.pk])
        assert would_wait(locked(app.lock_path)(lambda: exports.delete_containing([alice.handle])))
