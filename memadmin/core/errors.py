"""The failures that users are told about. A message never quotes memory text or a key."""


class Problem(Exception):
    """A failure that the caller can understand. `code` is for programs and the audit log, the message for people."""

    status = 400
    code = "invalid"
    retry_after: int | None = None  # Seconds.
    changed = 0  # How many memories the act had changed when this stopped it.

    def __init__(self, message: str, *, code: str | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.field = field

    def extend_message(self, sentences: str) -> None:
        """Add to the message what only a caller further up knows, such as what was done before the failure."""
        self.args = (f"{self} {sentences}",)


class Invalid(Problem):
    pass


class TooLarge(Invalid):
    status = 413
    code = "too_large"


class Forbidden(Problem):
    status = 403
    code = "forbidden"


class NotFound(Problem):
    """The object is missing, or is another tenant's. The two look the same."""

    status = 404
    code = "not_found"


class Conflict(Problem):
    status = 409
    code = "conflict"


class Unavailable(Problem):
    """A service that memadmin calls has failed. That is never the same as an empty result."""

    def __init__(
        self,
        message: str,
        *,
        code: str,
        status: int = 502,
        retry_after: int | None = None,
        is_transient: bool = False,
        in_doubt: bool = False,
    ) -> None:
        super().__init__(message, code=code)
        self.status = status
        self.retry_after = retry_after
        self.is_transient = is_transient  # Whether trying again soon may help.
        self.in_doubt = in_doubt  # Whether the service may have done what was asked, all the same.
        self.event = ""  # The id under which the service has queued it, if it gave one.
