"""Where this installation is reached, for the links that commands print."""

from django.conf import settings


def get_base_url() -> str:
    """Return the configured address, or else the one that `serve` last listened on."""
    if settings.BASE_URL:
        return settings.BASE_URL
    file = settings.DATA_DIR / "address"
    return file.read_text() if file.exists() else "http://127.0.0.1:8000"


def remember_address(url: str) -> None:
    (settings.DATA_DIR / "address").write_text(url)
