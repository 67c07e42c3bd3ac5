"""The local store's tables."""

from django.db import models
from django.db.models import Index, Q

from memadmin.core.limits import ID_LENGTH

# A whole value can be too long for an index. SQLite matches the expression only if its numbers are not parameters.
START_LENGTH = 60
FACET_START = models.Func("value", template=f"substr(%(expressions)s, 1, {START_LENGTH})")
FACET_NAME = models.Func("name", template=f"substr(%(expressions)s, 1, {START_LENGTH})")
SEARCH_COLUMNS = ("terms", "vector", "passages")  # A `Memory` has no use for them.


def _label_field() -> models.CharField:
    return models.CharField(max_length=ID_LENGTH, blank=True)


class StoredMemory(models.Model):
    """A `Memory`, with "" for a missing id or label, and with the terms and vector that search needs."""

    key = models.CharField(max_length=32, unique=True)
    project_id = models.PositiveBigIntegerField()
    public_id = _label_field()
    user_id = _label_field()
    agent_id = _label_field()
    run_id = _label_field()
    app_id = _label_field()
    subject = _label_field()
    namespace = _label_field()
    memory_class = _label_field()
    kind = _label_field()
    created_at = models.DateTimeField()
    updated_at = models.DateTimeField()
    observed_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    expiration_date = models.DateField(null=True)
    immutable = models.BooleanField(default=False)
    version = models.PositiveIntegerField(null=True)

    # Shared by memories with the same text and scope.
    content_hash = models.CharField(max_length=32, db_index=True, db_column="twin")
    vector_model = models.CharField(max_length=ID_LENGTH, blank=True, db_index=True)
    vector = models.BinaryField(null=True)
    terms = models.TextField()

    # SQLite reads a row from the front, so what can be large and is not scanned comes last.
    text = models.TextField(blank=True)
    source = models.TextField(blank=True)
    categories = models.JSONField(default=list)
    tags = models.JSONField(default=list)
    metadata = models.JSONField(default=dict)
    content = models.JSONField(null=True)
    embedding = models.JSONField(null=True)

    # These are null for a current memory, which SQLite sees from the row's header alone.
    lifecycle_state = models.CharField(max_length=16, null=True)  # noqa: DJ001
    replaced_by = models.CharField(max_length=ID_LENGTH, null=True)  # noqa: DJ001
    passages = models.BinaryField(null=True)  # A long text has a vector for each passage too.

    class Meta:
        db_table = "local_row"
        # The migration `planner_statistics` tells SQLite how narrow each of these is.
        indexes = [
            Index(fields=["project_id", "created_at"], name="row_by_time"),
            Index(fields=["project_id", "app_id", "created_at"], name="row_by_app"),
            Index(fields=["project_id", "user_id", "created_at"], name="row_by_user"),
            Index(fields=["project_id", "subject", "created_at"], name="row_by_subject"),
            Index(fields=["project_id", "agent_id", "created_at"], name="row_by_agent"),
            Index(fields=["project_id", "run_id", "created_at"], name="row_by_run"),
            Index(fields=["project_id", "public_id"], name="row_by_id"),
            # These two index only records, and the migration `record_indexes` describes them.
            Index(
                fields=["project_id", "app_id", "namespace", "observed_at", "public_id"],
                name="row_by_namespace",
                condition=Q(observed_at__isnull=False),
            ),
            Index(fields=["project_id", "expires_at"], name="row_by_expiry", condition=Q(expires_at__isnull=False)),
            # These are for `build_index_condition`. The migration `narrowing_indexes` keeps other queries off them.
            Index(fields=["updated_at"], name="row_of_update"),
            Index(fields=["expiration_date"], name="row_of_last_day", condition=Q(expiration_date__isnull=False)),
            Index(fields=["kind"], name="row_of_kind", condition=~Q(kind="")),
            Index(fields=["memory_class"], name="row_of_class", condition=~Q(memory_class="")),
            Index(fields=["namespace"], name="row_of_namespace", condition=~Q(namespace="")),
        ]


class Facet(models.Model):
    """One tag, category or top-level metadata value, typed, so that it filters alike on every database."""

    class Kind(models.TextChoices):
        TAG = "tag"
        CATEGORY = "category"
        SPECIAL = "special"  # A special category of personal data.
        VALUE = "value"
        ITEM = "item"  # Of a list in the metadata.

    row = models.ForeignKey(StoredMemory, models.CASCADE, related_name="facets")
    kind = models.CharField(max_length=8, choices=Kind)
    name = models.TextField(blank=True)
    is_text = models.BooleanField()
    value = models.TextField()  # Text as it is; anything else as canonical JSON.
    number = models.FloatField(null=True)

    class Meta:
        indexes = [
            Index(FACET_START, name="facet_by_start"),
            Index(FACET_NAME, name="facet_by_name", condition=~Q(name="")),
        ]


class Sketch(models.Model):
    """A memory's entry in the approximate index. It is replaced whenever the memory changes, and never updated.

    A long memory has one more for each passage, with no tokens. The migration `sketches` indexes them: on SQLite with
    triggers, which a migration that rebuilds the table would drop.
    """

    row = models.ForeignKey(StoredMemory, models.CASCADE, related_name="+", related_query_name="sketch")
    project_id = models.PositiveBigIntegerField(db_index=True)
    owners = models.BinaryField()
    signs = models.BinaryField(null=True)
    tokens = models.TextField()


class SearchSettings(models.Model):
    """The operator's choice of models, in at most one row. `backends.inference.choices` reads it."""

    sources = models.JSONField(default=list)
    reranks = models.BooleanField(default=False)
