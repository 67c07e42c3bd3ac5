"""Django's settings, read from the environment. `docs/settings.md` describes each variable."""

import re
from pathlib import Path

import environ
import platformdirs
from csp.constants import NONCE, NONE, SELF
from django.core.exceptions import ImproperlyConfigured

from memadmin.core import limits
from memadmin.core.daily_window import DailyWindow
from memadmin.core.secrets import load_secret, make_private_folder
from memadmin.core.storage.files import build_storage_settings

PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout keeps them beside it.
ROOT_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

env = environ.Env()
# Never the working folder's .env: another project's DATABASE_URL would get our tables.
env_file = env.str("MEMADMIN_ENV_FILE", default=str(ROOT_DIR / ".env"))
if env_file:
    if "MEMADMIN_ENV_FILE" in env and not Path(env_file).is_file():
        raise ImproperlyConfigured(f"MEMADMIN_ENV_FILE names {env_file}, which is not a file.")
    env.read_env(env_file)

# memadmin

_wants_demo = env.bool("MEMADMIN_DEMO", default=False)
_default_folder = platformdirs.user_data_dir("memadmin-demo" if _wants_demo else "memadmin")
DATA_DIR = make_private_folder(env.str("MEMADMIN_DATA_DIR", default="") or _default_folder)
DEMO_FLAG_FILE = DATA_DIR / "demo"
DEMO = _wants_demo or DEMO_FLAG_FILE.is_file()
# Unset, the dashboard chooses. Blank turns search by meaning off.
EMBEDDING_MODEL: str | None = env.str("MEMADMIN_EMBEDDING_MODEL") if "MEMADMIN_EMBEDDING_MODEL" in env else None

PRIVATE_HOSTS = [host.strip().lower() for host in env.list("MEMADMIN_PRIVATE_HOSTS", default=[])]
OUTBOUND_SECONDS = env.float("MEMADMIN_OUTBOUND_SECONDS", default=15)
EXTRACTOR_SECONDS = env.float("MEMADMIN_EXTRACTOR_SECONDS", default=60)
JOB_THREADS = env.int("MEMADMIN_JOB_THREADS", default=4)
if JOB_THREADS < 2:
    raise ImproperlyConfigured("MEMADMIN_JOB_THREADS must be at least 2, or one tenant's job would stop all others.")
try:
    REWRITE_WINDOW = DailyWindow.parse(env.str("MEMADMIN_REWRITE_WINDOW", default="") or "03:00-05:00")
except ValueError:
    raise ImproperlyConfigured("Write MEMADMIN_REWRITE_WINDOW like 03:00-05:00, in UTC.") from None
SOURCE_DAYS = env.int("MEMADMIN_SOURCE_DAYS", default=90)
if not 0 <= SOURCE_DAYS <= 3650:
    raise ImproperlyConfigured("MEMADMIN_SOURCE_DAYS must be from 0 to 3650.")
BASE_URL = env.str("MEMADMIN_BASE_URL", default="").strip().rstrip("/").lower()
if BASE_URL and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?", BASE_URL):
    raise ImproperlyConfigured("Write MEMADMIN_BASE_URL like https://memadmin.example.com, with no path.")


def _read_unless_demo(variable: str) -> str:
    """Return a variable, or "" in the demo, which must never use a real installation's database or secrets."""
    return "" if DEMO else env.str(variable, default="")


# Mem0's own variables, for `connect` and the first-run page.
_mem0_names = ("API_KEY", "BASE_URL", "ORG_ID", "PROJECT_ID", "APP_ID")
MEM0 = {name: _read_unless_demo(f"MEM0_{name}").strip() for name in _mem0_names}

SECRET_KEY = _read_unless_demo("MEMADMIN_SESSION_SECRET") or load_secret(DATA_DIR, "session")
HASH_SECRET = _read_unless_demo("MEMADMIN_HASH_SECRET") or load_secret(DATA_DIR, "hash")
ENCRYPTION_SECRET = _read_unless_demo("MEMADMIN_ENCRYPTION_SECRET") or load_secret(DATA_DIR, "encryption")
SIGNING_SECRET = _read_unless_demo("MEMADMIN_SIGNING_SECRET") or load_secret(DATA_DIR, "signing")

# Django

DEBUG = env.bool("MEMADMIN_DEBUG", default=False)
ROOT_URLCONF = "memadmin.urls"
WSGI_APPLICATION = "memadmin.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
APPEND_SLASH = False  # Mem0's clients break on a redirect.
TIME_ZONE = "UTC"
# Only the portal is translated.
LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "Deutsch"), ("es", "Español"), ("fr", "Français"), ("ja", "日本語")]
LOCALE_PATHS = [PACKAGE_DIR / "locale"]
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.BODY_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2 * limits.ITEMS  # An erasure's form has a field for each mention.

INSTALLED_APPS = [
    "memadmin.site",
    "memadmin.notifications",
    "memadmin.insights",
    "memadmin.privacy",
    "memadmin.audit",
    "memadmin.agents",
    "memadmin.memories",
    "memadmin.people",
    "memadmin.tenants",
    "memadmin.backends.local",
    "memadmin.trail",
    "memadmin.core",
    "django_htmx",
    "django_tasks",
    "django_tasks_db",
    "django_typer",
    "lucide",
    "ninja",
    "template_partials",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
]

MIDDLEWARE = [
    "memadmin.site.monitoring.middleware.monitor_middleware",
    "memadmin.tenants.brands.hosts.host_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "memadmin.error_views.refusal_middleware",
    "memadmin.api.middleware.api_middleware",
    "memadmin.tenants.middleware.source_middleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "memadmin.core.web.middleware.page_middleware",
    "memadmin.tenants.middleware.AccessMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ROOT_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "template_partials.templatetags.partials",
                "memadmin.core.templatetags.ui",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
                "memadmin.site.context_processors.page_layout",
            ],
        },
    }
]
FORM_RENDERER = "memadmin.core.web.forms.FormRenderer"
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"

STATIC_URL = "/static/"
STATICFILES_DIRS = [ROOT_DIR / "static"]
WHITENOISE_USE_FINDERS = True  # No collectstatic step.

FILES = _read_unless_demo("MEMADMIN_FILES").strip()
STORAGES = {
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    **{name: build_storage_settings(FILES or str(DATA_DIR), name) for name in ("exports", "uploads")},
}

# Database

if _database_url := _read_unless_demo("DATABASE_URL"):
    DATABASES = {"default": env.db_url_config(_database_url)}
else:
    _database_file = DATA_DIR / "memadmin.sqlite3"
    if not _database_file.exists():
        _database_file.touch(0o600)  # SQLite would let everyone read it, and a named folder may be open to all.
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": _database_file}}
DATABASES["default"] |= {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
if DATABASES["default"]["ENGINE"] == "django.db.backends.sqlite3":
    if FILES:  # A restore puts the files back in the data folder.
        raise ImproperlyConfigured("MEMADMIN_FILES is for PostgreSQL. On SQLite, files are kept in the data folder.")
    DATABASES["default"]["ENGINE"] = "memadmin.core.db.engines.sqlite"
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "cached_statements": 40,  # Every thread keeps its own, at about 20 kB a statement.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;",
    }
elif DATABASES["default"]["ENGINE"] == "django.db.backends.postgresql":
    DATABASES["default"]["ENGINE"] = "memadmin.core.db.engines.postgresql"
else:
    raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://.")

TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}
DT_MANAGE_SCRIPT = "memadmin"  # For usage lines, which would say ./memadmin when it is not on the PATH.
DT_RICH_TRACEBACK_CONFIG = False  # django-typer would restyle every traceback in the process.

# Mail

_email_url = _read_unless_demo("MEMADMIN_EMAIL_URL").strip()
SENDS_MAIL = bool(_email_url)
if SENDS_MAIL:
    if not re.fullmatch(r"smtp(\+tls|\+ssl)?://([^/?#]*@)?([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}/?", _email_url):
        raise ImproperlyConfigured("Write MEMADMIN_EMAIL_URL like smtp+tls://user:password@mail.example.com:587.")
    vars().update(env.email_url_config(_email_url))
DEFAULT_FROM_EMAIL = env.str("MEMADMIN_EMAIL_FROM", default="") or "memadmin@localhost"
EMAIL_TIMEOUT = 15

# Sign-in

AUTH_USER_MODEL = "tenants.Staff"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "signin:account_login"
SESSION_COOKIE_AGE = 12 * 60 * 60
PROXY_COUNT = env.int("MEMADMIN_PROXY_COUNT", default=0)
REQUIRE_OPERATOR_TOTP = not DEMO and env.bool("MEMADMIN_REQUIRE_OPERATOR_TOTP", default=False)

OIDC_ISSUER = _read_unless_demo("MEMADMIN_OIDC_ISSUER").strip()
OIDC_CLIENT_ID = _read_unless_demo("MEMADMIN_OIDC_CLIENT_ID").strip()
OIDC_CLIENT_SECRET = _read_unless_demo("MEMADMIN_OIDC_CLIENT_SECRET").strip()
_issuer_pattern = r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d+)?(/[^\s?#]*)?"
if OIDC_ISSUER and not re.fullmatch(_issuer_pattern, OIDC_ISSUER):
    raise ImproperlyConfigured("Write MEMADMIN_OIDC_ISSUER like https://id.example.com. Only loopback may use http.")
if OIDC_ISSUER and not (OIDC_CLIENT_ID and OIDC_CLIENT_SECRET):
    raise ImproperlyConfigured("MEMADMIN_OIDC_ISSUER needs MEMADMIN_OIDC_CLIENT_ID and MEMADMIN_OIDC_CLIENT_SECRET.")

# Security

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *map(str.strip, env.list("MEMADMIN_ALLOWED_HOSTS", default=[]))]
if BASE_URL:
    ALLOWED_HOSTS.append(re.sub(r"^https?://|:\d+$", "", BASE_URL))
    CSRF_TRUSTED_ORIGINS = [BASE_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = BASE_URL.startswith("https://")
if SESSION_COOKIE_SECURE:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 60 * 60
# Cookies ignore ports, so the demo and a real installation on one machine need different names.
SESSION_COOKIE_NAME = "memadmin_demo_session" if DEMO else "memadmin_session"
CSRF_FAILURE_VIEW = "memadmin.error_views.csrf_failure"
SILENCED_SYSTEM_CHECKS = [
    "auth.E003",  # An address can have several accounts: see `Staff.home`.
    "security.W008",  # The proxy redirects to HTTPS. Probes reach this server without it.
    *("security.W005", "security.W021"),  # HSTS for subdomains, and preloading, are for the domain's owner to choose.
]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [NONE],
        "script-src": [SELF],
        "style-src": [SELF, NONCE],
        "img-src": [SELF, "data:"],
        "connect-src": [SELF],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "base-uri": [NONE],
    }
}

# Monitoring

METRICS_TOKEN = env.str("MEMADMIN_METRICS_TOKEN", default="").strip()
if 0 < len(METRICS_TOKEN) < 16:
    raise ImproperlyConfigured("MEMADMIN_METRICS_TOKEN needs at least 16 characters.")

_formatters = {"text": "memadmin.core.logs.TextFormatter", "json": "memadmin.core.logs.JsonFormatter"}
_log_format = env.str("MEMADMIN_LOG_FORMAT", default="").strip().lower() or "text"
if _log_format not in _formatters:
    raise ImproperlyConfigured("MEMADMIN_LOG_FORMAT must be text or json.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"discreet": {"()": _formatters[_log_format]}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        "memadmin.requests": {"level": "INFO" if env.bool("MEMADMIN_LOG_REQUESTS", default=False) else "WARNING"},
    },
}
