import smtplib
from datetime import timedelta
from unittest.mock import patch

import pytest

from memadmin.privacy.requests.models import PrivacyRequest, get_utc_today
from memadmin.site.periodic_tasks import PERIODIC_TASKS
from memadmin.tenants.models import Staff
from tests.factories import TenantFactory
from tests.privacy.requests.steps import act, raised

remind = PERIODIC_TASKS["remind_owners"].work


@pytest.fixture
def due(settings, officer, app):
    settings.SENDS_MAIL = True
    *waiting, denied, _ = (
        raised(app, law="ccpa", received_on=get_utc_today() - timedelta(n)) for n in (50, 38, 50, 37)
    )
    act(officer, denied, "deny", reason="duplicate")
    return waiting


def test_an_owner_gets_one_mail_a_day_that_names_nobody(due, officer, mailoutbox):
    remind()
    remind()
    [mail] = mailoutbox
    assert (mail.to, mail.subject) == ([officer.staff.email], "Privacy requests: 1 overdue, 1 due soon")
    assert all(request.reference in mail.body for request in due)
    assert "alice" not in mail.body

    PrivacyRequest.objects.update(reminded_on=get_utc_today() - timedelta(1))
    remind()
    assert len(mailoutbox) == 2


def test_an_owner_who_lost_the_role_is_passed_over(due, officer, sign_in, app, mailoutbox):
    admin = sign_in("admin", app.org)
    officer.staff.memberships.all().delete()
    remind()
    assert [mail.to for mail in mailoutbox] == [[admin.staff.email]]


def test_a_mail_that_failed_is_tried_again(due, mailoutbox):
    with patch("django.core.mail.EmailMessage.send", side_effect=smtplib.SMTPServerDisconnected):
        remind()
    remind()
    assert len(mailoutbox) == 1


def test_nothing_is_sent_unless_mail_is_set_up(due, settings, mailoutbox):
    settings.SENDS_MAIL = False
    remind()
    assert mailoutbox == []


@pytest.mark.parametrize("confined", [False, True])
def test_only_a_partners_own_account_is_sent_to_its_host(due, officer, app, mailoutbox, confined):
    TenantFactory(path=app.path, host="memory.globex.test")
    Staff.objects.filter(pk=officer.staff.pk).update(home=app if confined else None)
    remind()
    assert ("memory.globex.test" in mailoutbox[0].body) == confined
