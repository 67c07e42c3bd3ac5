"""Two-step sign-in: time-based codes (RFC 6238), and recovery codes."""

import base64
import hmac
import secrets

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from memadmin.core.access import Access
from memadmin.core.db.locking import locked
from memadmin.core.errors import Conflict, Invalid, Unavailable
from memadmin.core.secrets import decrypt, encrypt, keyed_hash
from memadmin.tenants import security_events
from memadmin.tenants.models import Staff
from memadmin.tenants.permissions import get_access
from memadmin.tenants.signin import throttle
from memadmin.tenants.team.members import end_sessions, require_may_reset
from memadmin.trail.actions import Action

PERIOD = 30
DIGITS = 6
RECOVERY_CODES = 10
_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"  # Without those that look alike.


def generate_secret() -> str:
    return base64.b32encode(secrets.token_bytes(20)).decode()


def get_provisioning_uri(secret: str, *, email: str, issuer: str) -> str:
    """Return what the QR code says to an authenticator app."""
    return _make_generator(secret).get_provisioning_uri(email, issuer.replace(":", " "))


def is_required(staff: Staff) -> bool:
    """Return whether any of their roles is at or below a tenant that requires it, or is an operator's who must."""
    of_operators = Q(tenant=None) if settings.REQUIRE_OPERATOR_TOTP else Q()
    required_above = Q(tenant__parent__require_totp=True) | Q(tenant__parent__parent__require_totp=True)
    return staff.memberships.filter(Q(tenant__require_totp=True) | required_above | of_operators).exists()


@locked()
def turn_on(staff: Staff, secret: str, code: str) -> list[str]:
    """Turn on two-step sign-in, and return the recovery codes. Sessions that never gave a code end."""
    step = _find_step(secret, _normalize_code(code))
    if not step:
        raise Invalid("That code is wrong. Check that your phone's clock is right.", field="code")
    staff.encrypted_totp = encrypt(secret)
    staff.totp_step = step
    staff.save(update_fields=["encrypted_totp", "totp_step"])
    end_sessions(staff)
    security_events.record_event(get_access(staff), Action.STAFF_TOTP_ADDED)
    return _issue_codes(staff)


def verify(staff: Staff, code: str) -> None:
    """Spend a time-based code or a recovery code."""
    throttle.CODES.take(staff.pk, audit=lambda error_code: security_events.record_failed_sign_in(staff, error_code))
    if not _spend_code(staff.pk, _normalize_code(code)):
        security_events.record_failed_sign_in(staff, "bad_code")
        raise Invalid("That code is wrong, or has been used.", field="code")
    throttle.CODES.give_back(staff.pk)


def renew_codes(staff: Staff, code: str) -> list[str]:
    verify(staff, code)
    with locked():
        security_events.record_event(get_access(staff), Action.STAFF_CODES_ISSUED)
        return _issue_codes(staff)


def turn_off(staff: Staff, code: str) -> None:
    """Turn it off. Where a tenant requires it, the next page sets it up again, which is how one changes phones."""
    verify(staff, code)
    _clear_totp(get_access(staff), staff)


@locked()
def reset(access: Access, staff: Staff) -> None:
    """Turn off two-step sign-in for someone who has lost both their phone and their recovery codes."""
    require_may_reset(access, staff)
    if access.actor.ref == staff.actor.ref:
        raise Conflict("Turn off your own under Account security, which asks for a code.")
    _clear_totp(access, staff)
    end_sessions(staff)


@locked()
def _clear_totp(access: Access, staff: Staff) -> None:
    staff.encrypted_totp = ""
    staff.recovery_digests = []
    staff.save(update_fields=["encrypted_totp", "recovery_digests"])
    security_events.record_account_event(access, Action.STAFF_TOTP_REMOVED, staff)


@locked()
def _spend_code(pk: int, code: str) -> bool:
    staff = Staff.objects.select_for_update(no_key=True).get(pk=pk)
    digest = keyed_hash("recovery", pk, code)
    if digest in staff.recovery_digests:
        staff.recovery_digests.remove(digest)
        security_events.record_event(get_access(staff), Action.STAFF_CODE_USED, left=len(staff.recovery_digests))
    else:
        step = _find_step(_decrypt_secret(staff), code) if staff.encrypted_totp else 0
        if step <= staff.totp_step:
            return False
        staff.totp_step = step
    staff.save(update_fields=["recovery_digests", "totp_step"])
    return True


def _decrypt_secret(staff: Staff) -> str:
    try:
        return decrypt(staff.encrypted_totp)
    except Unavailable:
        message = "Your app's codes cannot be checked, since the encryption secret has changed. Use a recovery code."
        raise Invalid(message, field="code") from None


def _issue_codes(staff: Staff) -> list[str]:
    codes = ["".join(secrets.choice(_ALPHABET) for _ in range(12)) for _ in range(RECOVERY_CODES)]
    staff.recovery_digests = [keyed_hash("recovery", staff.pk, code) for code in codes]
    staff.save(update_fields=["recovery_digests"])
    return [f"{code[:4]}-{code[4:8]}-{code[8:]}" for code in codes]


def _find_step(secret: str, code: str) -> int:
    """Return the half-minute that the code is for, or 0. A clock may be one step out."""
    now = int(timezone.now().timestamp()) // PERIOD
    generator = _make_generator(secret)
    steps = (now + 1, now, now - 1)
    return next((step for step in steps if hmac.compare_digest(generator.generate(step * PERIOD), code.encode())), 0)


def _make_generator(secret: str) -> TOTP:
    return TOTP(base64.b32decode(secret), DIGITS, SHA1(), PERIOD)


def _normalize_code(code: str) -> str:
    return "".join(code.lower().replace("-", " ").split())
