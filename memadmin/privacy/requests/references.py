"""A request's name in the system that it came from, by which a repeat of it is known."""

from memadmin.core import validation
from memadmin.core.errors import Conflict
from memadmin.core.secrets import keyed_hash
from memadmin.people.models import Person, fold_text
from memadmin.privacy.requests.models import PrivacyRequest
from memadmin.tenants.models import Tenant


def hash_reference(tenant_id: int, reference: str) -> str:
    return keyed_hash("reference", tenant_id, validation.clean_label(reference, "reference"))


def find_earlier(tenant: Tenant, reference: str, *, kind: str, user_id: str) -> PrivacyRequest | None:
    """Return the request that has this reference. Refuse to answer another person's request with it."""
    if not reference:
        return None
    earlier = PrivacyRequest.objects.filter(reference_digest=hash_reference(tenant.pk, reference)).first()
    if earlier and earlier.terms_digest != _hash_terms(kind, user_id):
        message = f"That reference belongs to {earlier.reference}, which is for another person or of another kind."
        raise Conflict(message, code="reference_taken", field="reference")
    return earlier


def set_reference(request: PrivacyRequest, reference: str) -> None:
    """Put a reference on a new request. Callers often build one from the person's id, which must go with them."""
    if not reference:
        return
    reference = validation.clean_label(reference, "reference")
    request.reference_digest = hash_reference(request.tenant_id, reference)
    request.terms_digest = _hash_terms(request.kind, request.user_id)
    known = Person.objects.filter(digest__in=request.people).values_list("folded_id", flat=True)
    ids = {fold_text(request.user_id).partition("@")[0], *known}
    if validation.REFERENCE.fullmatch(reference) and not any(user_id in reference.casefold() for user_id in ids):
        request.ticket = reference
    else:
        request.personal_reference = reference


def _hash_terms(kind: str, user_id: str) -> str:
    return keyed_hash("request", kind, fold_text(user_id) if "@" in user_id else user_id)
