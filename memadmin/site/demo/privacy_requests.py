"""The demo's privacy requests, one at each stage, and its legal holds."""

from datetime import timedelta

from memadmin.core.access import Access
from memadmin.people import legal_holds
from memadmin.privacy.requests import fulfilment, intake, plans, records
from memadmin.privacy.requests.models import PrivacyRequest, get_utc_today
from memadmin.site.demo.content import FIRNBAHN, TRIPS
from memadmin.tenants.permissions import get_access, get_tenant
from memadmin.tenants.team.members import get_staff

Kind = PrivacyRequest.Kind


def add_requests(access: Access) -> None:
    support = get_access(get_staff(access, "sam.support@example.com"))
    officer = get_access(get_staff(access, "petra.privacy@example.com"))

    def receive(kind: str, path: str, user_id: str, days_ago: int, law: str = "gdpr", note: str = "") -> int:
        day = get_utc_today() - timedelta(days=days_ago)
        tenant = get_tenant(access, path)
        return intake.raise_request(support, tenant, user_id, kind=kind, law=law, received_on=day, note=note).pk

    def carry_out(pk: int) -> None:
        intake.verify_identity(officer, pk)
        plans.save_plan(officer, pk, records.get_request(officer, pk).people)
        request = records.get_request(officer, pk)
        fulfilment.carry_out(officer, pk, seen=plans.compute_fingerprint(request), typed=request.confirmation)

    # The worker makes this erasure's receipt, and the export, as soon as the demo is served.
    carry_out(receive(Kind.ERASURE, TRIPS, "cus_0977", 12))
    carry_out(receive(Kind.ACCESS, TRIPS, "cus_1187", 9, "ccpa"))
    carry_out(receive(Kind.STOP, FIRNBAHN, "fb-21777", 20))
    intake.verify_identity(
        officer, receive(Kind.ERASURE, "larkspur", "alex", 26, note="Wrote from alex.whitfield@example.com.")
    )
    receive(Kind.CORRECTION, TRIPS, "cus_1042", 48, "ccpa", "She lives in Denver now, and not in Austin.")
    intake.deny_request(
        officer, receive(Kind.ACCESS, FIRNBAHN, "fb-20988", 15), reason=PrivacyRequest.Denial.UNVERIFIED
    )

    firnbahn = get_tenant(access, FIRNBAHN)
    legal_holds.release_hold(officer, legal_holds.place_on_id(officer, firnbahn, "fb-21340", reference="CASE-0311").pk)
    legal_holds.place_on_id(officer, firnbahn, "fb-21502", reference="CASE-0412")
    plans.set_approval(access, get_tenant(access, "tinderbox"), required=True)
