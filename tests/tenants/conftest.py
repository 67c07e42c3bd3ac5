import pytest


@pytest.fixture
def admin(sign_in, app):
    """A partner's admin, who manages one app."""
    return sign_in("admin", app)


@pytest.fixture
def rival(sign_in, other_app):
    return sign_in("admin", other_app)


@pytest.fixture
def outbox(settings, mailoutbox):
    settings.SENDS_MAIL = True
    return mailoutbox
