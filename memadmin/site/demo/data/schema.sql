-- What the migrations make of an empty SQLite database. Written by `python -m tests.demo_schema`.
CREATE TABLE "agents_agent" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(255) NOT NULL, "read_only" bool NOT NULL, "allow_wipe" bool NOT NULL, "created_at" datetime NOT NULL, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "agent_id" varchar(255) NOT NULL, "auto_capture" bool NOT NULL, "auto_save" bool NOT NULL, "capture_patterns" text NOT NULL CHECK ((JSON_VALID("capture_patterns") OR "capture_patterns" IS NULL)), "capture_rules" text NOT NULL CHECK ((JSON_VALID("capture_rules") OR "capture_rules" IS NULL)), "context_limit" smallint unsigned NOT NULL CHECK ("context_limit" >= 0), "namespace_mode" varchar(9) NOT NULL, "room_as_run" bool NOT NULL, "scope_mode" varchar(5) NOT NULL, "shared_namespace" varchar(248) NOT NULL, "user_id" varchar(255) NOT NULL, "deleted_at" datetime NULL, "kept_id" varchar(255) NOT NULL, "context_dates" bool NOT NULL, "context_heading" varchar(255) NOT NULL, "allow_webhooks" bool NOT NULL);
CREATE TABLE "agents_appinstructions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "text" text NOT NULL, "app_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "agents_backendusage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "month" date NOT NULL, "adds" bigint unsigned NOT NULL CHECK ("adds" >= 0), "retrievals" bigint unsigned NOT NULL CHECK ("retrievals" >= 0), "others" bigint unsigned NOT NULL CHECK ("others" >= 0), "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_backend_usage_per_month" UNIQUE ("project_id", "month"));
CREATE TABLE "agents_call" ("id" char(32) NOT NULL PRIMARY KEY, "app_id" varchar(255) NOT NULL, "kind" varchar(12) NOT NULL, "results" text NOT NULL CHECK ((JSON_VALID("results") OR "results" IS NULL)), "count" integer unsigned NOT NULL CHECK ("count" >= 0), "started_at" datetime NOT NULL, "completed_at" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "pending_id" bigint NULL REFERENCES "memories_pending" ("id") DEFERRABLE INITIALLY DEFERRED, "extraction_id" bigint NULL REFERENCES "agents_extraction" ("id") DEFERRABLE INITIALLY DEFERRED, "skipped_suspended" bool NOT NULL, "actor" varchar(40) NOT NULL);
CREATE TABLE "agents_call_deletes" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "call_id" char(32) NOT NULL REFERENCES "agents_call" ("id") DEFERRABLE INITIALLY DEFERRED, "pendingchange_id" bigint NOT NULL REFERENCES "memories_pending" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "agents_dailyerrors" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "day" date NOT NULL, "count" bigint unsigned NOT NULL CHECK ("count" >= 0), "agent_id" bigint NOT NULL REFERENCES "agents_agent" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_error_count_per_day" UNIQUE ("agent_id", "day"));
CREATE TABLE "agents_dailyread" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "day" date NOT NULL, "count" bigint unsigned NOT NULL CHECK ("count" >= 0), "key_id" bigint NOT NULL REFERENCES "agents_key" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_read_count_per_day" UNIQUE ("person", "day", "key_id"));
CREATE TABLE "agents_extraction" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "fault" text NOT NULL, "key_id" bigint NOT NULL REFERENCES "agents_key" ("id") DEFERRABLE INITIALLY DEFERRED, "instructed" bool NOT NULL, "retryable" bool NOT NULL, "waits" smallint unsigned NOT NULL CHECK ("waits" >= 0), "only_adds" bool NOT NULL);
CREATE TABLE "agents_extractor" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "url" varchar(500) NOT NULL, "model" varchar(255) NOT NULL, "encrypted_key" text NOT NULL, "instructions" text NOT NULL, "used_at" datetime NULL, "fault" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "categories" text NOT NULL CHECK ((JSON_VALID("categories") OR "categories" IS NULL)));
CREATE TABLE "agents_key" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "prefix" varchar(20) NOT NULL UNIQUE, "digest" varchar(64) NOT NULL UNIQUE, "created_at" datetime NOT NULL, "revoked_at" datetime NULL, "agent_id" bigint NOT NULL REFERENCES "agents_agent" ("id") DEFERRABLE INITIALLY DEFERRED, "last_used_at" datetime NULL, "expires_at" datetime NULL, "rate_limit" integer unsigned NULL CHECK ("rate_limit" >= 0), "window_at" datetime NULL, "window_calls" integer unsigned NOT NULL CHECK ("window_calls" >= 0), "rotated" bool NOT NULL, "listed_entities_at" datetime NULL, "deleted_first_at" datetime NULL, "first_entity" varchar(16) NOT NULL, "person" varchar(32) NOT NULL, "user_id" varchar(255) NOT NULL);
CREATE TABLE "agents_refusal" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "route" varchar(100) NOT NULL, "status" smallint unsigned NOT NULL CHECK ("status" >= 0), "message" text NOT NULL, "count" integer unsigned NOT NULL CHECK ("count" >= 0), "at" datetime NOT NULL, "key_id" bigint NOT NULL REFERENCES "agents_key" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "agents_sourcemessage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "place" smallint unsigned NOT NULL CHECK ("place" >= 0), "role" varchar(10) NOT NULL, "text" text NOT NULL, "fields" text NULL CHECK ((JSON_VALID("fields") OR "fields" IS NULL)), "at" datetime NOT NULL, "drop_at" datetime NULL, "extraction_id" bigint NULL REFERENCES "agents_extraction" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "guidance" text NULL CHECK ((JSON_VALID("guidance") OR "guidance" IS NULL)), "is_named" bool NOT NULL);
CREATE TABLE "agents_sourcemessage_facts" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "sourcemessage_id" bigint NOT NULL REFERENCES "agents_sourcemessage" ("id") DEFERRABLE INITIALLY DEFERRED, "revision_id" bigint NOT NULL REFERENCES "memories_revision" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "agents_traffic" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "start" datetime NOT NULL, "calls" integer unsigned NOT NULL CHECK ("calls" >= 0), "errors" integer unsigned NOT NULL CHECK ("errors" >= 0), "outages" integer unsigned NOT NULL CHECK ("outages" >= 0), "recalls" integer unsigned NOT NULL CHECK ("recalls" >= 0), "empty_recalls" integer unsigned NOT NULL CHECK ("empty_recalls" >= 0), "junk" integer unsigned NOT NULL CHECK ("junk" >= 0), "deletes" integer unsigned NOT NULL CHECK ("deletes" >= 0), "agent_id" bigint NOT NULL REFERENCES "agents_agent" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_traffic_per_span" UNIQUE ("agent_id", "start"));
CREATE TABLE "agents_usage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "month" date NOT NULL, "calls" bigint unsigned NOT NULL CHECK ("calls" >= 0), "writes" bigint unsigned NOT NULL CHECK ("writes" >= 0), "errors" bigint unsigned NOT NULL CHECK ("errors" >= 0), "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_usage_per_month" UNIQUE ("tenant_id", "month"));
CREATE TABLE "audit_inspection" ("chain" varchar(40) NOT NULL PRIMARY KEY, "whole" bigint unsigned NOT NULL CHECK ("whole" >= 0), "head" varchar(64) NOT NULL, "fault" varchar(200) NOT NULL, "stopped" bool NOT NULL, "checked_at" datetime NOT NULL, "begun_at" datetime NOT NULL);
CREATE TABLE "auth_group" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(150) NOT NULL UNIQUE);
CREATE TABLE "auth_group_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "auth_permission" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "content_type_id" integer NOT NULL REFERENCES "django_content_type" ("id") DEFERRABLE INITIALLY DEFERRED, "codename" varchar(100) NOT NULL, "name" varchar(255) NOT NULL);
CREATE TABLE "core_outboxmessage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "consumer" varchar(20) NOT NULL, "tenant_id" bigint unsigned NOT NULL CHECK ("tenant_id" >= 0), "topic" varchar(40) NOT NULL, "refs" text NOT NULL CHECK ((JSON_VALID("refs") OR "refs" IS NULL)), "created_at" datetime NOT NULL, "attempts" integer unsigned NOT NULL CHECK ("attempts" >= 0), "due_at" datetime NULL);
CREATE TABLE "core_queuedjob" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "model" varchar(100) NOT NULL, "job_id" bigint unsigned NOT NULL CHECK ("job_id" >= 0), "lane" varchar(10) NOT NULL, "owner" text NOT NULL, "one_at_a_time" bool NOT NULL, "queued_at" datetime NOT NULL, "leased_until" datetime NULL, "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "alive_until" datetime NULL, CONSTRAINT "one_queue_entry_per_job" UNIQUE ("model", "job_id"));
CREATE TABLE "core_secretmark" ("name" varchar(20) NOT NULL PRIMARY KEY, "mark" varchar(16) NOT NULL);
CREATE TABLE "django_content_type" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_label" varchar(100) NOT NULL, "model" varchar(100) NOT NULL);
CREATE TABLE "django_migrations" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app" varchar(255) NOT NULL, "name" varchar(255) NOT NULL, "applied" datetime NOT NULL);
CREATE TABLE "django_session" ("session_key" varchar(40) NOT NULL PRIMARY KEY, "session_data" text NOT NULL, "expire_date" datetime NOT NULL);
CREATE TABLE "django_tasks_database_dbtaskresult" ("id" char(32) NOT NULL PRIMARY KEY, "args_kwargs" text NOT NULL CHECK ((JSON_VALID("args_kwargs") OR "args_kwargs" IS NULL)), "priority" integer NOT NULL, "task_path" text NOT NULL, "queue_name" varchar(32) NOT NULL, "backend_name" varchar(32) NOT NULL, "run_after" datetime NOT NULL, "enqueued_at" datetime NOT NULL, "finished_at" datetime NULL, "started_at" datetime NULL, "return_value" text NULL CHECK ((JSON_VALID("return_value") OR "return_value" IS NULL)), "exception_class_path" text NOT NULL, "traceback" text NOT NULL, "worker_ids" text NOT NULL CHECK ((JSON_VALID("worker_ids") OR "worker_ids" IS NULL)), "status" varchar(10) NOT NULL, CONSTRAINT "priority_range" CHECK ("priority" BETWEEN -100 AND 100));
CREATE TABLE "insights_entry" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "place" integer unsigned NOT NULL CHECK ("place" >= 0), "handle" varchar(80) NOT NULL, "verdict" varchar(10) NOT NULL, "rollback_id" bigint NOT NULL REFERENCES "insights_rollback" ("id") DEFERRABLE INITIALLY DEFERRED, "doubtful" bool NOT NULL, "revisions" text NULL CHECK ((JSON_VALID("revisions") OR "revisions" IS NULL)), CONSTRAINT "one_entry_per_place" UNIQUE ("rollback_id", "place"));
CREATE TABLE "insights_figure" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "by" varchar(8) NOT NULL, "value" text NOT NULL, "count" bigint unsigned NOT NULL CHECK ("count" >= 0), "handle" varchar(80) NOT NULL, "person" varchar(32) NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "insights_item" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(32) NOT NULL UNIQUE, "kind" varchar(10) NOT NULL, "detector" varchar(12) NOT NULL, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "handle" varchar(80) NOT NULL, "other" varchar(80) NOT NULL, "at" datetime NOT NULL, "dismissed" bool NOT NULL, "snapshot" text NULL CHECK ((JSON_VALID("snapshot") OR "snapshot" IS NULL)), "writer" varchar(255) NOT NULL, "times" integer unsigned NOT NULL CHECK ("times" >= 0), "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "retraction_id" bigint NULL REFERENCES "insights_retraction" ("id") DEFERRABLE INITIALLY DEFERRED, "recheck" bool NOT NULL);
CREATE TABLE "insights_retraction" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "handle" varchar(80) NOT NULL, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "text" text NOT NULL, "correction" text NOT NULL, "errors" text NOT NULL CHECK ((JSON_VALID("errors") OR "errors" IS NULL)), "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "allowed" text NOT NULL CHECK ((JSON_VALID("allowed") OR "allowed" IS NULL)), "copies" text NULL CHECK ((JSON_VALID("copies") OR "copies" IS NULL)), "due_at" datetime NULL, "reread" bool NOT NULL, "rival" varchar(80) NOT NULL, "scope" varchar(32) NOT NULL, "standing" text NOT NULL CHECK ((JSON_VALID("standing") OR "standing" IS NULL)), "undone" bool NOT NULL, "wordings" text NOT NULL CHECK ((JSON_VALID("wordings") OR "wordings" IS NULL)));
CREATE TABLE "insights_rollback" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "actors" text NOT NULL CHECK ((JSON_VALID("actors") OR "actors" IS NULL)), "since" datetime NOT NULL, "before" datetime NOT NULL, "confirmed" bool NOT NULL, "ticket" varchar(40) NOT NULL, "staff_id" bigint NOT NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "of_a_run" bool NOT NULL, "retract" bool NOT NULL, "reach" text NOT NULL CHECK ((JSON_VALID("reach") OR "reach" IS NULL)));
CREATE TABLE "insights_scan" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "after" bigint unsigned NOT NULL CHECK ("after" >= 0), "cursor" varchar(200) NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "insights_stocktake" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "counted_at" datetime NULL, "due_at" datetime NOT NULL, "whole" bool NOT NULL, "fault" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "events" bigint unsigned NULL CHECK ("events" >= 0));
CREATE TABLE "insights_survey" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "failures" integer unsigned NOT NULL CHECK ("failures" >= 0), "outdated" bool NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "pages" integer unsigned NOT NULL CHECK ("pages" >= 0));
CREATE TABLE "local_facet" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(8) NOT NULL, "name" text NOT NULL, "is_text" bool NOT NULL, "value" text NOT NULL, "number" real NULL, "row_id" bigint NOT NULL REFERENCES "local_row" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "local_row" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(32) NOT NULL UNIQUE, "project_id" bigint unsigned NOT NULL CHECK ("project_id" >= 0), "public_id" varchar(255) NOT NULL, "user_id" varchar(255) NOT NULL, "agent_id" varchar(255) NOT NULL, "run_id" varchar(255) NOT NULL, "app_id" varchar(255) NOT NULL, "subject" varchar(255) NOT NULL, "namespace" varchar(255) NOT NULL, "memory_class" varchar(255) NOT NULL, "kind" varchar(255) NOT NULL, "created_at" datetime NOT NULL, "updated_at" datetime NOT NULL, "observed_at" datetime NULL, "expires_at" datetime NULL, "expiration_date" date NULL, "immutable" bool NOT NULL, "version" integer unsigned NULL CHECK ("version" >= 0), "twin" varchar(32) NOT NULL, "vector_model" varchar(255) NOT NULL, "vector" BLOB NULL, "terms" text NOT NULL, "text" text NOT NULL, "source" text NOT NULL, "categories" text NOT NULL CHECK ((JSON_VALID("categories") OR "categories" IS NULL)), "tags" text NOT NULL CHECK ((JSON_VALID("tags") OR "tags" IS NULL)), "metadata" text NOT NULL CHECK ((JSON_VALID("metadata") OR "metadata" IS NULL)), "content" text NULL CHECK ((JSON_VALID("content") OR "content" IS NULL)), "embedding" text NULL CHECK ((JSON_VALID("embedding") OR "embedding" IS NULL)), "lifecycle_state" varchar(16) NULL, "replaced_by" varchar(255) NULL, "passages" BLOB NULL);
CREATE TABLE "local_searchsettings" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "sources" text NOT NULL CHECK ((JSON_VALID("sources") OR "sources" IS NULL)), "reranks" bool NOT NULL);
CREATE TABLE "local_sketch" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "project_id" bigint unsigned NOT NULL CHECK ("project_id" >= 0), "owners" BLOB NOT NULL, "signs" BLOB NULL, "tokens" text NOT NULL, "row_id" bigint NOT NULL REFERENCES "local_row" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE VIRTUAL TABLE local_tokens USING fts5( tokens, content=local_sketch, content_rowid=id, tokenize=ascii, detail=none, columnsize=0);
CREATE TABLE "memories_batch" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "kind" varchar(10) NOT NULL, "handles" text NOT NULL CHECK ((JSON_VALID("handles") OR "handles" IS NULL)), "tag" varchar(255) NOT NULL, "reason" varchar(10) NOT NULL, "ticket" varchar(40) NOT NULL, "changed" integer unsigned NOT NULL CHECK ("changed" >= 0), "staff_id" bigint NOT NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "held" integer unsigned NOT NULL CHECK ("held" >= 0), "retract" bool NOT NULL, "reach" text NOT NULL CHECK ((JSON_VALID("reach") OR "reach" IS NULL)), "undoes_id" bigint NULL UNIQUE REFERENCES "memories_batch" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "memories_copy" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "assign_app" varchar(255) NOT NULL, "dry_run" bool NOT NULL, "tally" text NOT NULL CHECK ((JSON_VALID("tally") OR "tally" IS NULL)), "comparison" text NOT NULL CHECK ((JSON_VALID("comparison") OR "comparison" IS NULL)), "source_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "staff_id" bigint NOT NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "target_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "copied" integer unsigned NOT NULL CHECK ("copied" >= 0));
CREATE TABLE "memories_dailyrecall" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "day" date NOT NULL, "agent" varchar(255) NOT NULL, "count" bigint unsigned NOT NULL CHECK ("count" >= 0), "empty" bigint unsigned NOT NULL CHECK ("empty" >= 0), "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_recall_count_per_day" UNIQUE ("tenant_id", "day", "agent"));
CREATE TABLE "memories_feedback" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "handle" varchar(80) NOT NULL, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "rating" varchar(13) NOT NULL, "reason" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "memories_forward" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "former" varchar(80) NOT NULL, "handle" varchar(80) NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "former_id" varchar(255) NOT NULL, CONSTRAINT "one_way_forward" UNIQUE ("former", "app_id"));
CREATE TABLE "memories_lock" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "handle" varchar(80) NOT NULL UNIQUE, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "memories_opening" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "actor" varchar(40) NOT NULL, "target" varchar(300) NOT NULL, "lapses_at" datetime NOT NULL, CONSTRAINT "one_opening_per_target" UNIQUE ("actor", "target"));
CREATE TABLE "memories_pending" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "handle" varchar(80) NOT NULL, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "state" varchar(10) NOT NULL, "action" varchar(40) NOT NULL, "check_at" datetime NOT NULL, "event" varchar(255) NOT NULL, "added" text NOT NULL CHECK ((JSON_VALID("added") OR "added" IS NULL)), "snapshot" text NULL CHECK ((JSON_VALID("snapshot") OR "snapshot" IS NULL)), "reason" varchar(10) NOT NULL, "ticket" varchar(40) NOT NULL, "batch_id" bigint NULL REFERENCES "memories_batch" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "partner" varchar(80) NOT NULL, "retract" bool NOT NULL, "forgets" bool NOT NULL, "account" varchar(32) NOT NULL, "after" text NOT NULL CHECK ((JSON_VALID("after") OR "after" IS NULL)), "before" text NOT NULL CHECK ((JSON_VALID("before") OR "before" IS NULL)), "code" varchar(40) NOT NULL, "kind" varchar(10) NOT NULL, "marks" text NOT NULL CHECK ((JSON_VALID("marks") OR "marks" IS NULL)), "note" text NOT NULL, "notice_at" datetime NULL, "once" bool NOT NULL, "resent" bool NOT NULL, "wholesale" bool NOT NULL, "with_copies" bool NOT NULL);
CREATE TABLE "memories_peoplescan" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "clears" bool NOT NULL);
CREATE TABLE "memories_redaction" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "handle" varchar(80) NOT NULL, "marks" text NOT NULL CHECK ((JSON_VALID("marks") OR "marks" IS NULL)), "at" datetime NOT NULL);
CREATE TABLE "memories_revision" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "handle" varchar(80) NOT NULL, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "action" varchar(40) NOT NULL, "before" text NOT NULL CHECK ((JSON_VALID("before") OR "before" IS NULL)), "after" text NOT NULL CHECK ((JSON_VALID("after") OR "after" IS NULL)), "reason" varchar(10) NOT NULL, "ticket" varchar(40) NOT NULL, "note" text NOT NULL, "batch_id" bigint NULL REFERENCES "memories_batch" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "partner" varchar(80) NOT NULL);
CREATE TABLE "memories_supersession" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "handle" varchar(80) NOT NULL UNIQUE, "replacement" varchar(80) NOT NULL, "replacement_person" varchar(32) NOT NULL, "unasked" bool NOT NULL, "own_words" varchar(32) NOT NULL, "replacement_words" varchar(32) NOT NULL, "suspended" bool NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "memories_trace" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "at" datetime NOT NULL, "kind" varchar(7) NOT NULL, "agent" varchar(255) NOT NULL, "key_app" varchar(255) NOT NULL, "app_id" varchar(255) NOT NULL, "count" integer unsigned NOT NULL CHECK ("count" >= 0), "people" text NOT NULL CHECK ((JSON_VALID("people") OR "people" IS NULL)), "served" text NOT NULL CHECK ((JSON_VALID("served") OR "served" IS NULL)), "question" text NOT NULL CHECK ((JSON_VALID("question") OR "question" IS NULL)), "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "askers" text NOT NULL CHECK ((JSON_VALID("askers") OR "askers" IS NULL)), "owners" text NOT NULL CHECK ((JSON_VALID("owners") OR "owners" IS NULL)));
CREATE TABLE "memories_traceref" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "ref" varchar(80) NOT NULL, "trace_id" bigint NOT NULL REFERENCES "memories_trace" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "memories_trashed" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "at" datetime NOT NULL, "handle" varchar(80) NOT NULL UNIQUE, "public_id" varchar(255) NOT NULL, "snapshot" text NOT NULL CHECK ((JSON_VALID("snapshot") OR "snapshot" IS NULL)), "purge_at" datetime NOT NULL, "batch_id" bigint NULL REFERENCES "memories_batch" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "run_id" varchar(255) DEFAULT '' NOT NULL);
CREATE TABLE "memories_upload" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "file" varchar(100) NOT NULL, "report" varchar(100) NOT NULL, "date_order" varchar(3) NOT NULL, "confirmed" bool NOT NULL, "tally" text NOT NULL CHECK ((JSON_VALID("tally") OR "tally" IS NULL)), "staff_id" bigint NOT NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "place" text NOT NULL, "namespaces" text NOT NULL CHECK ((JSON_VALID("namespaces") OR "namespaces" IS NULL)));
CREATE TABLE "notifications_alert" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(20) NOT NULL, "subject" varchar(60) NOT NULL, "summary" text NOT NULL, "since" datetime NOT NULL, "raised_at" datetime NOT NULL, "calm_since" datetime NULL, "cleared_at" datetime NULL, "mail_at" datetime NULL, "agent_id" bigint NULL REFERENCES "agents_agent" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "notifications_delivery" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "message_id" varchar(36) NOT NULL UNIQUE, "event_type" varchar(20) NOT NULL, "ref" varchar(120) NOT NULL, "at" datetime NOT NULL, "state" varchar(10) NOT NULL, "due_at" datetime NULL, "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "attempted_at" datetime NULL, "status" smallint unsigned NULL CHECK ("status" >= 0), "fault" text NOT NULL, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "endpoint_id" bigint NOT NULL REFERENCES "notifications_endpoint" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "notifications_endpoint" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(100) NOT NULL, "encrypted_url" text NOT NULL, "host" varchar(300) NOT NULL, "format" varchar(5) NOT NULL, "event_types" text NOT NULL CHECK ((JSON_VALID("event_types") OR "event_types" IS NULL)), "unmasked" bool NOT NULL, "encrypted_secret" text NOT NULL, "encrypted_old_secret" text NOT NULL, "rotated_at" datetime NULL, "is_active" bool NOT NULL, "failing_since" datetime NULL, "paused_at" datetime NULL, "created_at" datetime NOT NULL, "updated_at" datetime NOT NULL, "deleted_at" datetime NULL, "agent_id" bigint NULL REFERENCES "agents_agent" ("id") DEFERRABLE INITIALLY DEFERRED, "org_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "people_hold" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(32) NOT NULL, "people" text NOT NULL CHECK ((JSON_VALID("people") OR "people" IS NULL)), "reference" varchar(40) NOT NULL, "placed_by" varchar(40) NOT NULL, "placed_at" datetime NOT NULL, "released_by" varchar(40) NOT NULL, "released_at" datetime NULL, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "placed_depth" smallint unsigned NOT NULL CHECK ("placed_depth" >= 0));
CREATE TABLE "people_marker" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(32) NOT NULL UNIQUE, "app_id" varchar(255) NOT NULL, "erased_at" datetime NULL, "erasing" bool NOT NULL, "stopped_at" datetime NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "unserved" bool DEFAULT 0 NOT NULL);
CREATE TABLE "people_person" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(32) NOT NULL UNIQUE, "app_id" varchar(255) NOT NULL, "user_id" varchar(255) NOT NULL, "typed_name" varchar(255) NOT NULL, "typed_email" varchar(255) NOT NULL, "found_name" varchar(255) NOT NULL, "found_email" varchar(255) NOT NULL, "found_name_at" datetime NULL, "found_email_at" datetime NULL, "folded_id" text NOT NULL, "folded_email" text NOT NULL, "folded_label" text NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "plain_label" text NOT NULL, "alias_of_id" bigint NULL REFERENCES "people_person" ("id") DEFERRABLE INITIALLY DEFERRED, "came_with_id" bigint NULL REFERENCES "people_person" ("id") DEFERRABLE INITIALLY DEFERRED, "spelling_of_id" bigint NULL REFERENCES "people_person" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "privacy_accessexport" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "people" text NOT NULL CHECK ((JSON_VALID("people") OR "people" IS NULL)), "handles" text NOT NULL CHECK ((JSON_VALID("handles") OR "handles" IS NULL)), "stem" char(32) NOT NULL, "request_id" bigint NOT NULL REFERENCES "privacy_request" ("id") DEFERRABLE INITIALLY DEFERRED, "place" text NOT NULL);
CREATE TABLE "privacy_approvalrule" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "org_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "privacy_cleanup" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "begun_at" datetime NULL);
CREATE TABLE "privacy_erasure" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "reference" varchar(40) NOT NULL, "everyone" bool NOT NULL, "people" text NOT NULL CHECK ((JSON_VALID("people") OR "people" IS NULL)), "places" text NOT NULL CHECK ((JSON_VALID("places") OR "places" IS NULL)), "to_delete" text NOT NULL CHECK ((JSON_VALID("to_delete") OR "to_delete" IS NULL)), "to_redact" text NOT NULL CHECK ((JSON_VALID("to_redact") OR "to_redact" IS NULL)), "sealed" text NOT NULL, "removed" text NOT NULL CHECK ((JSON_VALID("removed") OR "removed" IS NULL)), "findings" text NOT NULL CHECK ((JSON_VALID("findings") OR "findings" IS NULL)), "rounds" smallint unsigned NOT NULL CHECK ("rounds" >= 0), "again_at" datetime NULL, "clean_up_id" bigint NULL REFERENCES "privacy_cleanup" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "new_from" datetime NULL, "new_handles" text NOT NULL CHECK ((JSON_VALID("new_handles") OR "new_handles" IS NULL)), "unknown" bool NOT NULL, "rewrite_id" bigint NULL REFERENCES "privacy_rewrite" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "privacy_receipt" ("id" char(32) NOT NULL PRIMARY KEY, "issued_at" datetime NOT NULL, "document" text NOT NULL CHECK ((JSON_VALID("document") OR "document" IS NULL)), "erasure_id" bigint NOT NULL REFERENCES "privacy_erasure" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "privacy_request" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(10) NOT NULL, "law" varchar(10) NOT NULL, "state" varchar(10) NOT NULL, "people" text NOT NULL CHECK ((JSON_VALID("people") OR "people" IS NULL)), "user_id" varchar(255) NOT NULL, "note" text NOT NULL, "sealed_terms" text NOT NULL, "received_on" date NOT NULL, "due_on" date NOT NULL, "extended_at" datetime NULL, "reminded_on" date NULL, "raised_by" varchar(40) NOT NULL, "raised_at" datetime NOT NULL, "verified_by" varchar(40) NOT NULL, "verified_at" datetime NULL, "plan" text NOT NULL CHECK ((JSON_VALID("plan") OR "plan" IS NULL)), "planned_by" varchar(40) NOT NULL, "approved_plan" varchar(32) NOT NULL, "approved_by" varchar(40) NOT NULL, "approved_at" datetime NULL, "closed_by" varchar(40) NOT NULL, "closed_at" datetime NULL, "denial" varchar(20) NOT NULL, "erasure_id" bigint NULL REFERENCES "privacy_erasure" ("id") DEFERRABLE INITIALLY DEFERRED, "owner_id" bigint NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "chosen" text NOT NULL CHECK ((JSON_VALID("chosen") OR "chosen" IS NULL)), "from_page" bool NOT NULL, "acknowledged_at" datetime NULL, "check_at" datetime NULL, "personal_reference" varchar(255) NOT NULL, "reference_digest" varchar(32) NOT NULL, "runs_as" varchar(40) NOT NULL, "stalled" text NOT NULL, "terms_digest" varchar(32) NOT NULL, "ticket" varchar(40) NOT NULL);
CREATE TABLE "privacy_retentionrule" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "memory_class" varchar(20) NOT NULL, "category" varchar(255) NOT NULL, "age_days" integer unsigned NULL CHECK ("age_days" >= 0), "idle_days" integer unsigned NULL CHECK ("idle_days" >= 0), "created_at" datetime NOT NULL, "removed_at" datetime NULL, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "special_category" varchar(20) NOT NULL);
CREATE TABLE "privacy_retentionrun" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "actor" varchar(40) NOT NULL, "actor_label" varchar(255) NOT NULL, "deleted" integer unsigned NOT NULL CHECK ("deleted" >= 0), "held" integer unsigned NOT NULL CHECK ("held" >= 0), "flag" varchar(10) NOT NULL, "finished_at" datetime NULL, "rule_id" bigint NOT NULL REFERENCES "privacy_retentionrule" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "privacy_rewrite" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "state" varchar(10) NOT NULL, "position" integer unsigned NOT NULL CHECK ("position" >= 0), "total" integer unsigned NOT NULL CHECK ("total" >= 0), "attempts" smallint unsigned NOT NULL CHECK ("attempts" >= 0), "leased_until" datetime NULL, "error" text NOT NULL, "created_at" datetime NOT NULL, "due_at" datetime NOT NULL, "begun_at" datetime NULL);
CREATE TABLE "privacy_visit" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(64) NOT NULL UNIQUE, "app_id" varchar(255) NOT NULL, "user_id" varchar(255) NOT NULL, "person" varchar(32) NOT NULL, "created_at" datetime NOT NULL, "opened_at" datetime NULL, "expires_at" datetime NOT NULL, "browser" varchar(64) NOT NULL, "key_id" bigint NOT NULL REFERENCES "agents_key" ("id") DEFERRABLE INITIALLY DEFERRED, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "site_census" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "total" text NOT NULL CHECK ((JSON_VALID("total") OR "total" IS NULL)), "apps" text NOT NULL CHECK ((JSON_VALID("apps") OR "apps" IS NULL)), "counted_at" datetime NULL, "due_at" datetime NOT NULL, "fault" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "events" bigint unsigned NULL CHECK ("events" >= 0));
CREATE TABLE "site_decision" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(20) NOT NULL, "name" varchar(120) NOT NULL, "at" datetime NOT NULL, CONSTRAINT "one_decision_per_name" UNIQUE ("kind", "name"));
CREATE TABLE "site_taskschedule" ("name" varchar(60) NOT NULL PRIMARY KEY, "due_at" datetime NOT NULL);
CREATE TABLE "tenants_attempts" ("digest" varchar(32) NOT NULL PRIMARY KEY, "count" integer unsigned NOT NULL CHECK ("count" >= 0), "until" datetime NOT NULL);
CREATE TABLE "tenants_brandimage" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "token" varchar(32) NOT NULL UNIQUE, "png" BLOB NOT NULL, "tenant_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "tenants_connection" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(20) NOT NULL, "url" varchar(500) NOT NULL, "encrypted_key" text NOT NULL, "trusted" bool NOT NULL, "direct" bool NOT NULL, "account" varchar(32) NOT NULL, "connected_at" datetime NOT NULL, "checked_at" datetime NOT NULL, "fault" text NOT NULL, "project_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "tenants_identityprovider" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "slug" varchar(32) NOT NULL UNIQUE, "issuer" varchar(300) NOT NULL, "client_id" varchar(300) NOT NULL, "encrypted_secret" text NOT NULL, "groups_claim" varchar(200) NOT NULL, "group_roles" text NOT NULL CHECK ((JSON_VALID("group_roles") OR "group_roles" IS NULL)), "tested_at" datetime NULL, "encrypted_next_secret" text NOT NULL, "next_groups_claim" varchar(200) NOT NULL, "tenant_id" bigint NOT NULL UNIQUE REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "tenants_invitation" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(64) NOT NULL UNIQUE, "email" varchar(254) NOT NULL, "role" varchar(10) NOT NULL, "mailed" bool NOT NULL, "expires_at" datetime NOT NULL, "home_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "issued_by_id" bigint NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "issued_with_id" bigint NULL REFERENCES "tenants_servicetoken" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "tenants_membership" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "role" varchar(10) NOT NULL, "staff_id" bigint NOT NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "sso_tenant_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_membership_per_role" UNIQUE ("staff_id", "tenant_id", "role"), CONSTRAINT "only_operators_have_no_tenant" CHECK ((("role" = 'operator' AND "tenant_id" IS NULL) OR (NOT ("role" = 'operator') AND "tenant_id" IS NOT NULL))));
CREATE TABLE "tenants_remoteadd" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_id" varchar(255) NOT NULL, "event" text NOT NULL, "until" datetime NOT NULL, "project_id" bigint NOT NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "tenants_servicetoken" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "prefix" varchar(20) NOT NULL UNIQUE, "digest" varchar(64) NOT NULL UNIQUE, "created_at" datetime NOT NULL, "revoked_at" datetime NULL, "last_used_at" datetime NULL, "expires_at" datetime NULL, "name" varchar(100) NOT NULL, "role" varchar(10) NOT NULL, "maker_id" bigint NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "tenant_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "tenants_signinlink" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "digest" varchar(64) NOT NULL UNIQUE, "expires_at" datetime NOT NULL, "staff_id" bigint NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "issued_by_id" bigint NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, "resets" bool NOT NULL);
CREATE TABLE "tenants_ssoidentity" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "subject" varchar(255) NOT NULL, "provider_id" bigint NOT NULL REFERENCES "tenants_identityprovider" ("id") DEFERRABLE INITIALLY DEFERRED, "staff_id" bigint NOT NULL REFERENCES "tenants_staff" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_subject_per_account" UNIQUE ("provider_id", "staff_id"));
CREATE TABLE "tenants_staff" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "password" varchar(128) NOT NULL, "last_login" datetime NULL, "email" varchar(254) NOT NULL, "is_active" bool NOT NULL, "created_at" datetime NOT NULL, "encrypted_totp" text NOT NULL, "home_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED, "recovery_digests" text NOT NULL CHECK ((JSON_VALID("recovery_digests") OR "recovery_digests" IS NULL)), "session_salt" varchar(32) NOT NULL, "totp_step" bigint unsigned NOT NULL CHECK ("totp_step" >= 0), CONSTRAINT "one_account_per_home" UNIQUE ("email", "home_id"));
CREATE TABLE "tenants_tenant" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "path" varchar(255) NOT NULL UNIQUE, "name" varchar(100) NOT NULL, "mem0_id" varchar(255) NOT NULL, "created_at" datetime NOT NULL, "product_name" varchar(60) NOT NULL, "accent" varchar(7) NOT NULL, "undo_days" smallint unsigned NULL CHECK ("undo_days" >= 0), "name_key" varchar(255) NOT NULL, "email_key" varchar(255) NOT NULL, "call_quota" integer unsigned NULL CHECK ("call_quota" >= 0), "memory_quota" integer unsigned NULL CHECK ("memory_quota" >= 0), "rate_limit" integer unsigned NULL CHECK ("rate_limit" >= 0), "require_totp" bool NOT NULL, "closed_at" datetime NULL, "deleted_at" datetime NULL, "suspended_at" datetime NULL, "favicon" varchar(32) NOT NULL, "host" varchar(253) NOT NULL, "logo" varchar(32) NOT NULL, "masking" varchar(3) NOT NULL, "support_url" varchar(300) NOT NULL, "review_rules" text NOT NULL CHECK ((JSON_VALID("review_rules") OR "review_rules" IS NULL)), "trace_days" smallint unsigned NULL CHECK ("trace_days" >= 0), "imposed" text NOT NULL CHECK ((JSON_VALID("imposed") OR "imposed" IS NULL)), "frame_origins" varchar(1000) NOT NULL, "portal_acts" varchar(60) NOT NULL, "require_sso" bool NOT NULL, "parent_id" bigint NULL REFERENCES "tenants_tenant" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "trail_chain" ("name" varchar(40) NOT NULL PRIMARY KEY, "length" bigint unsigned NOT NULL CHECK ("length" >= 0), "head" varchar(64) NOT NULL);
CREATE TABLE "trail_event" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "version" smallint unsigned NOT NULL CHECK ("version" >= 0), "seq" bigint unsigned NOT NULL CHECK ("seq" >= 0), "at" datetime NOT NULL, "actor" varchar(40) NOT NULL, "action" varchar(40) NOT NULL, "outcome" varchar(10) NOT NULL, "people" text NOT NULL CHECK ((JSON_VALID("people") OR "people" IS NULL)), "memories" text NOT NULL CHECK ((JSON_VALID("memories") OR "memories" IS NULL)), "details" text NOT NULL CHECK ((JSON_VALID("details") OR "details" IS NULL)), "prev" varchar(64) NOT NULL, "hash" varchar(64) NOT NULL, "chain_id" varchar(40) NOT NULL REFERENCES "trail_chain" ("name") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "one_event_per_place" UNIQUE ("chain_id", "seq"));
CREATE TABLE "trail_eventsource" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "chain" varchar(40) NOT NULL, "seq" bigint unsigned NOT NULL CHECK ("seq" >= 0), "at" datetime NOT NULL, "request_id" varchar(36) NOT NULL, "address" varchar(64) NOT NULL);
CREATE VIRTUAL TABLE trail_mention_index USING fts5( people, memories, content=trail_event, content_rowid=id, tokenize="ascii tokenchars '_.:#/-'", detail=none, columnsize=0);
CREATE INDEX "agents_agent_tenant_id_3c2b8d1b" ON "agents_agent" ("tenant_id");
CREATE UNIQUE INDEX "one_standing_agent_per_name" ON "agents_agent" ("tenant_id", "name") WHERE "deleted_at" IS NULL;
CREATE INDEX "agents_backendusage_project_id_7332af97" ON "agents_backendusage" ("project_id");
CREATE INDEX "agents_call_completed_at_833d5aca" ON "agents_call" ("completed_at");
CREATE INDEX "agents_call_extraction_id_d32c15fa" ON "agents_call" ("extraction_id");
CREATE INDEX "agents_call_pending_id_2becfe04" ON "agents_call" ("pending_id");
CREATE INDEX "agents_call_project_971a6c_idx" ON "agents_call" ("project_id", "completed_at");
CREATE INDEX "agents_call_project_id_b09d8321" ON "agents_call" ("project_id");
CREATE INDEX "agents_call_deletes_call_id_acfb5e11" ON "agents_call_deletes" ("call_id");
CREATE UNIQUE INDEX "agents_call_deletes_call_id_pending_id_381021aa_uniq" ON "agents_call_deletes" ("call_id", "pendingchange_id");
CREATE INDEX "agents_call_deletes_pending_id_9ec1c077" ON "agents_call_deletes" ("pendingchange_id");
CREATE INDEX "agents_dailyread_key_id_4b2fd8f3" ON "agents_dailyread" ("key_id");
CREATE INDEX "agents_dailyread_project_id_473cdef5" ON "agents_dailyread" ("project_id");
CREATE INDEX "agents_extraction_key_id_fab29afa" ON "agents_extraction" ("key_id");
CREATE INDEX "agents_key_agent_id_e483608d" ON "agents_key" ("agent_id");
CREATE INDEX "agents_key_person_88488eb5" ON "agents_key" ("person");
CREATE INDEX "agents_refusal_key_id_d6157bd2" ON "agents_refusal" ("key_id");
CREATE INDEX "agents_sourcemessage_drop_at_58af1d3a" ON "agents_sourcemessage" ("drop_at");
CREATE INDEX "agents_sourcemessage_extraction_id_d0881e80" ON "agents_sourcemessage" ("extraction_id");
CREATE INDEX "agents_sourcemessage_person_91da9b60" ON "agents_sourcemessage" ("person");
CREATE INDEX "agents_sourcemessage_project_id_c976bed0" ON "agents_sourcemessage" ("project_id");
CREATE INDEX "agents_sourcemessage_facts_revision_id_9feafd52" ON "agents_sourcemessage_facts" ("revision_id");
CREATE INDEX "agents_sourcemessage_facts_sourcemessage_id_43e39814" ON "agents_sourcemessage_facts" ("sourcemessage_id");
CREATE UNIQUE INDEX "agents_sourcemessage_facts_sourcemessage_id_revision_id_3ad03e4b_uniq" ON "agents_sourcemessage_facts" ("sourcemessage_id", "revision_id");
CREATE INDEX "agents_traffic_start_884ebd8c" ON "agents_traffic" ("start");
CREATE INDEX "agents_usage_tenant_id_8dfedb85" ON "agents_usage" ("tenant_id");
CREATE INDEX "audit_inspection_begun_at_dfdeef4f" ON "audit_inspection" ("begun_at");
CREATE INDEX "auth_group_permissions_group_id_b120cbf9" ON "auth_group_permissions" ("group_id");
CREATE UNIQUE INDEX "auth_group_permissions_group_id_permission_id_0cd325b0_uniq" ON "auth_group_permissions" ("group_id", "permission_id");
CREATE INDEX "auth_group_permissions_permission_id_84c5c92e" ON "auth_group_permissions" ("permission_id");
CREATE INDEX "auth_permission_content_type_id_2f476e4b" ON "auth_permission" ("content_type_id");
CREATE UNIQUE INDEX "auth_permission_content_type_id_codename_01ab375a_uniq" ON "auth_permission" ("content_type_id", "codename");
CREATE INDEX "outbox_by_tenant" ON "core_outboxmessage" ("consumer", "tenant_id", "id");
CREATE UNIQUE INDEX "django_content_type_app_label_model_76bd3d3b_uniq" ON "django_content_type" ("app_label", "model");
CREATE INDEX "django_session_expire_date_a5c62663" ON "django_session" ("expire_date");
CREATE INDEX "django_task_backend_071754_idx" ON "django_tasks_database_dbtaskresult" ("backend_name");
CREATE INDEX "django_task_queue_n_99c321_idx" ON "django_tasks_database_dbtaskresult" ("queue_name");
CREATE INDEX "tasks_db_new_ordering_idx" ON "django_tasks_database_dbtaskresult" ("status", "priority" DESC, "run_after" ASC, "enqueued_at" ASC) WHERE "status" = 'READY';
CREATE INDEX "insights_figure_handle_63eb4050" ON "insights_figure" ("handle");
CREATE INDEX "insights_figure_person_e49dd6d9" ON "insights_figure" ("person");
CREATE INDEX "insights_figure_project_id_a19e34c2" ON "insights_figure" ("project_id");
CREATE INDEX "held_writes" ON "insights_item" ("project_id", "at") WHERE "snapshot" IS NOT NULL;
CREATE INDEX "insights_item_handle_f45bccce" ON "insights_item" ("handle");
CREATE INDEX "insights_item_other_78816783" ON "insights_item" ("other");
CREATE INDEX "insights_item_person_397a3c3a" ON "insights_item" ("person");
CREATE INDEX "insights_item_retraction_id_08080b46" ON "insights_item" ("retraction_id");
CREATE INDEX "open_review_by_app" ON "insights_item" ("project_id", "app_id", "kind") WHERE NOT "dismissed";
CREATE INDEX "open_review_by_project" ON "insights_item" ("project_id", "kind") WHERE NOT "dismissed";
CREATE INDEX "insights_retraction_due_at_275170c8" ON "insights_retraction" ("due_at");
CREATE INDEX "insights_retraction_handle_4e5ba6d1" ON "insights_retraction" ("handle");
CREATE INDEX "insights_retraction_person_2ae24a3f" ON "insights_retraction" ("person");
CREATE INDEX "insights_retraction_project_id_e9f30b5f" ON "insights_retraction" ("project_id");
CREATE INDEX "insights_retraction_scope_dddeb05a" ON "insights_retraction" ("scope");
CREATE INDEX "insights_rollback_staff_id_573fa863" ON "insights_rollback" ("staff_id");
CREATE INDEX "insights_scan_project_id_f69e8171" ON "insights_scan" ("project_id");
CREATE INDEX "facet_by_name" ON "local_facet" ((substr("name", 1, 60))) WHERE NOT ("name" = '');
CREATE INDEX "facet_by_start" ON "local_facet" ((substr("value", 1, 60)));
CREATE INDEX "local_facet_row_id_1d7a742c" ON "local_facet" ("row_id");
CREATE INDEX "local_row_twin_5d6ab980" ON "local_row" ("twin");
CREATE INDEX "local_row_vector_model_65467ca2" ON "local_row" ("vector_model");
CREATE INDEX "row_by_agent" ON "local_row" ("project_id", "agent_id", "created_at");
CREATE INDEX "row_by_app" ON "local_row" ("project_id", "app_id", "created_at");
CREATE INDEX "row_by_expiry" ON "local_row" ("project_id", "expires_at") WHERE "expires_at" IS NOT NULL;
CREATE INDEX "row_by_id" ON "local_row" ("project_id", "public_id");
CREATE INDEX "row_by_namespace" ON "local_row" ("project_id", "app_id", "namespace", "observed_at", "public_id") WHERE "observed_at" IS NOT NULL;
CREATE INDEX "row_by_run" ON "local_row" ("project_id", "run_id", "created_at");
CREATE INDEX "row_by_subject" ON "local_row" ("project_id", "subject", "created_at");
CREATE INDEX "row_by_time" ON "local_row" ("project_id", "created_at");
CREATE INDEX "row_by_user" ON "local_row" ("project_id", "user_id", "created_at");
CREATE INDEX "row_of_class" ON "local_row" ("memory_class") WHERE NOT ("memory_class" = '');
CREATE INDEX "row_of_kind" ON "local_row" ("kind") WHERE NOT ("kind" = '');
CREATE INDEX "row_of_last_day" ON "local_row" ("expiration_date") WHERE "expiration_date" IS NOT NULL;
CREATE INDEX "row_of_namespace" ON "local_row" ("namespace") WHERE NOT ("namespace" = '');
CREATE INDEX "row_of_update" ON "local_row" ("updated_at");
CREATE TRIGGER local_sketch_added AFTER INSERT ON local_sketch BEGIN INSERT INTO local_tokens(rowid, tokens) VALUES (new.id, new.tokens); END;
CREATE INDEX "local_sketch_project_id_c9d2459b" ON "local_sketch" ("project_id");
CREATE TRIGGER local_sketch_removed AFTER DELETE ON local_sketch BEGIN INSERT INTO local_tokens(local_tokens, rowid, tokens) VALUES ('delete', old.id, old.tokens); END;
CREATE INDEX "local_sketch_row_id_d0340c61" ON "local_sketch" ("row_id");
CREATE INDEX "memories_batch_staff_id_8d502d14" ON "memories_batch" ("staff_id");
CREATE INDEX "memories_copy_source_id_65d17352" ON "memories_copy" ("source_id");
CREATE INDEX "memories_copy_staff_id_0299577e" ON "memories_copy" ("staff_id");
CREATE INDEX "memories_copy_target_id_4b58fe6d" ON "memories_copy" ("target_id");
CREATE INDEX "memories_feedback_handle_9bd48ba2" ON "memories_feedback" ("handle");
CREATE INDEX "memories_feedback_person_431d1f7c" ON "memories_feedback" ("person");
CREATE INDEX "memories_feedback_project_id_e973cd9e" ON "memories_feedback" ("project_id");
CREATE INDEX "memories_forward_handle_4256a2d4" ON "memories_forward" ("handle");
CREATE INDEX "memories_forward_project_id_b93a6086" ON "memories_forward" ("project_id");
CREATE INDEX "memories_lock_person_c08dfa58" ON "memories_lock" ("person");
CREATE INDEX "memories_lock_project_id_29656d12" ON "memories_lock" ("project_id");
CREATE INDEX "memories_opening_lapses_at_7dc58e9e" ON "memories_opening" ("lapses_at");
CREATE INDEX "memories_pending_batch_id_163ba32c" ON "memories_pending" ("batch_id");
CREATE INDEX "memories_pending_handle_5352bf53" ON "memories_pending" ("handle");
CREATE INDEX "memories_pending_notice_at_a615d891" ON "memories_pending" ("notice_at");
CREATE INDEX "memories_pending_person_ffa9bf5e" ON "memories_pending" ("person");
CREATE INDEX "memories_pending_project_id_0acf99e2" ON "memories_pending" ("project_id");
CREATE INDEX "memories_pending_state_8a7ae52b" ON "memories_pending" ("state");
CREATE INDEX "memories_peoplescan_tenant_id_48dfae1f" ON "memories_peoplescan" ("tenant_id");
CREATE INDEX "memories_revision_batch_id_0923df8f" ON "memories_revision" ("batch_id");
CREATE INDEX "memories_revision_handle_ab96abf1" ON "memories_revision" ("handle");
CREATE INDEX "memories_revision_person_7f459d2c" ON "memories_revision" ("person");
CREATE INDEX "memories_revision_project_id_a42e1a41" ON "memories_revision" ("project_id");
CREATE INDEX "memories_supersession_person_3b8dee31" ON "memories_supersession" ("person");
CREATE INDEX "memories_supersession_project_id_226d4b81" ON "memories_supersession" ("project_id");
CREATE INDEX "memories_supersession_replacement_a92e2bb8" ON "memories_supersession" ("replacement");
CREATE INDEX "trace_by_agent" ON "memories_trace" ("project_id", "agent", "at");
CREATE INDEX "trace_by_app" ON "memories_trace" ("project_id", "app_id", "at");
CREATE INDEX "trace_by_kind" ON "memories_trace" ("project_id", "kind", "at");
CREATE INDEX "trace_by_time" ON "memories_trace" ("project_id", "at");
CREATE INDEX "trace_if_empty" ON "memories_trace" ("project_id", "at") WHERE "count" = 0;
CREATE INDEX "memories_traceref_ref_925ee1fc" ON "memories_traceref" ("ref");
CREATE INDEX "memories_traceref_trace_id_d6a457e4" ON "memories_traceref" ("trace_id");
CREATE INDEX "memories_trashed_batch_id_cd468109" ON "memories_trashed" ("batch_id");
CREATE INDEX "memories_trashed_person_6525b063" ON "memories_trashed" ("person");
CREATE INDEX "memories_trashed_project_id_d46d4311" ON "memories_trashed" ("project_id");
CREATE INDEX "memories_trashed_public_id_09925e20" ON "memories_trashed" ("public_id");
CREATE INDEX "memories_trashed_purge_at_dbcdc97e" ON "memories_trashed" ("purge_at");
CREATE INDEX "trash_by_run" ON "memories_trashed" ("project_id", "app_id", "run_id");
CREATE INDEX "memories_upload_staff_id_5640275a" ON "memories_upload" ("staff_id");
CREATE INDEX "memories_upload_tenant_id_8848229c" ON "memories_upload" ("tenant_id");
CREATE INDEX "notifications_alert_agent_id_42b93381" ON "notifications_alert" ("agent_id");
CREATE INDEX "notifications_alert_cleared_at_b15a0781" ON "notifications_alert" ("cleared_at");
CREATE INDEX "notifications_alert_mail_at_d97210db" ON "notifications_alert" ("mail_at");
CREATE INDEX "notifications_alert_tenant_id_1815061b" ON "notifications_alert" ("tenant_id");
CREATE UNIQUE INDEX "one_open_alert" ON "notifications_alert" ("kind", "subject") WHERE "cleared_at" IS NULL;
CREATE INDEX "due_deliveries" ON "notifications_delivery" ("endpoint_id", "due_at") WHERE "due_at" IS NOT NULL;
CREATE INDEX "notifications_delivery_at_1683c452" ON "notifications_delivery" ("at");
CREATE INDEX "notifications_delivery_endpoint_id_846da2ab" ON "notifications_delivery" ("endpoint_id");
CREATE INDEX "notifications_endpoint_agent_id_cf1f39cc" ON "notifications_endpoint" ("agent_id");
CREATE INDEX "notifications_endpoint_org_id_e09ce643" ON "notifications_endpoint" ("org_id");
CREATE INDEX "notifications_endpoint_tenant_id_29544278" ON "notifications_endpoint" ("tenant_id");
CREATE INDEX "people_hold_released_at_e533f6ec" ON "people_hold" ("released_at");
CREATE INDEX "people_hold_tenant_id_0aa335e4" ON "people_hold" ("tenant_id");
CREATE INDEX "people_marker_project_id_6b59e83b" ON "people_marker" ("project_id");
CREATE INDEX "unfinished_erasures" ON "people_marker" ("project_id") WHERE ("erasing" OR "unserved");
CREATE INDEX "people_person_alias_of_id_685b7e30" ON "people_person" ("alias_of_id");
CREATE INDEX "people_person_came_with_id_5072b1e9" ON "people_person" ("came_with_id");
CREATE INDEX "people_person_folded_email_119ebcc3" ON "people_person" ("folded_email");
CREATE INDEX "people_person_folded_id_75f0e24c" ON "people_person" ("folded_id");
CREATE INDEX "people_person_folded_label_fd2b2a00" ON "people_person" ("folded_label");
CREATE INDEX "people_person_project_id_f637bbde" ON "people_person" ("project_id");
CREATE INDEX "people_person_spelling_of_id_6ece2ab3" ON "people_person" ("spelling_of_id");
CREATE INDEX "privacy_accessexport_request_id_7412f730" ON "privacy_accessexport" ("request_id");
CREATE INDEX "erasure_by_state" ON "privacy_erasure" ("state");
CREATE INDEX "privacy_erasure_again_at_f69772bd" ON "privacy_erasure" ("again_at");
CREATE INDEX "privacy_erasure_clean_up_id_3499ff19" ON "privacy_erasure" ("clean_up_id");
CREATE INDEX "privacy_erasure_rewrite_id_4fbb06d9" ON "privacy_erasure" ("rewrite_id");
CREATE INDEX "privacy_erasure_tenant_id_232135d4" ON "privacy_erasure" ("tenant_id");
CREATE INDEX "privacy_receipt_erasure_id_45ea45f6" ON "privacy_receipt" ("erasure_id");
CREATE INDEX "privacy_request_check_at_1653d54b" ON "privacy_request" ("check_at");
CREATE INDEX "privacy_request_due_on_1959d6fb" ON "privacy_request" ("due_on");
CREATE INDEX "privacy_request_erasure_id_fd210fbc" ON "privacy_request" ("erasure_id");
CREATE INDEX "privacy_request_owner_id_c2935080" ON "privacy_request" ("owner_id");
CREATE INDEX "privacy_request_reference_digest_155adad2" ON "privacy_request" ("reference_digest");
CREATE INDEX "privacy_request_tenant_id_2ad1e524" ON "privacy_request" ("tenant_id");
CREATE INDEX "privacy_retentionrule_tenant_id_4e6a0d6e" ON "privacy_retentionrule" ("tenant_id");
CREATE INDEX "privacy_retentionrun_rule_id_706cbb7c" ON "privacy_retentionrun" ("rule_id");
CREATE INDEX "privacy_visit_expires_at_fafbd7c6" ON "privacy_visit" ("expires_at");
CREATE INDEX "privacy_visit_key_id_937dd5e3" ON "privacy_visit" ("key_id");
CREATE INDEX "privacy_visit_person_2ba2d89f" ON "privacy_visit" ("person");
CREATE INDEX "privacy_visit_project_id_67ab3582" ON "privacy_visit" ("project_id");
CREATE INDEX "tenants_attempts_until_00e2cfc9" ON "tenants_attempts" ("until");
CREATE INDEX "tenants_brandimage_tenant_id_fcc651b6" ON "tenants_brandimage" ("tenant_id");
CREATE INDEX "tenants_connection_account_9f71181a" ON "tenants_connection" ("account");
CREATE INDEX "tenants_invitation_email_003b00f0" ON "tenants_invitation" ("email");
CREATE INDEX "tenants_invitation_home_id_3d374634" ON "tenants_invitation" ("home_id");
CREATE INDEX "tenants_invitation_issued_by_id_0680421b" ON "tenants_invitation" ("issued_by_id");
CREATE INDEX "tenants_invitation_issued_with_id_975e498e" ON "tenants_invitation" ("issued_with_id");
CREATE INDEX "tenants_invitation_tenant_id_1e73354a" ON "tenants_invitation" ("tenant_id");
CREATE INDEX "tenants_membership_sso_tenant_id_2b3b108c" ON "tenants_membership" ("sso_tenant_id");
CREATE INDEX "tenants_membership_staff_id_5d7da959" ON "tenants_membership" ("staff_id");
CREATE INDEX "tenants_membership_tenant_id_55f75d05" ON "tenants_membership" ("tenant_id");
CREATE INDEX "tenants_remoteadd_event_737f516a" ON "tenants_remoteadd" ("event");
CREATE INDEX "tenants_remoteadd_project_id_f384570b" ON "tenants_remoteadd" ("project_id");
CREATE INDEX "tenants_remoteadd_until_fac82ed6" ON "tenants_remoteadd" ("until");
CREATE INDEX "tenants_servicetoken_maker_id_7c2ed598" ON "tenants_servicetoken" ("maker_id");
CREATE INDEX "tenants_servicetoken_tenant_id_91c7b4f7" ON "tenants_servicetoken" ("tenant_id");
CREATE INDEX "tenants_signinlink_issued_by_id_d4f3d0c3" ON "tenants_signinlink" ("issued_by_id");
CREATE INDEX "tenants_signinlink_staff_id_74e1e173" ON "tenants_signinlink" ("staff_id");
CREATE INDEX "identity_by_subject" ON "tenants_ssoidentity" ("provider_id", "subject");
CREATE INDEX "tenants_ssoidentity_provider_id_1e4ad82b" ON "tenants_ssoidentity" ("provider_id");
CREATE INDEX "tenants_ssoidentity_staff_id_8d39ad70" ON "tenants_ssoidentity" ("staff_id");
CREATE UNIQUE INDEX "one_proven_account" ON "tenants_staff" ("email") WHERE "home_id" IS NULL;
CREATE INDEX "tenants_staff_home_id_1b0c4178" ON "tenants_staff" ("home_id");
CREATE UNIQUE INDEX "one_tenant_per_host" ON "tenants_tenant" ("host") WHERE NOT ("host" = '');
CREATE INDEX "tenants_tenant_host_05d40f50" ON "tenants_tenant" ("host");
CREATE INDEX "tenants_tenant_parent_id_299427c9" ON "tenants_tenant" ("parent_id");
CREATE INDEX "event_not_done" ON "trail_event" ("chain_id", "outcome") WHERE NOT ("outcome" = 'done');
CREATE INDEX "trail_event_action_59027299" ON "trail_event" ("action");
CREATE INDEX "trail_event_actor_031767_idx" ON "trail_event" ("actor", "chain_id");
CREATE INDEX "trail_event_actor_f4cb1528" ON "trail_event" ("actor");
CREATE TRIGGER trail_event_added AFTER INSERT ON trail_event BEGIN INSERT INTO trail_mention_index (rowid, people, memories) VALUES (new.id, new.people, new.memories); END;
CREATE INDEX "trail_event_at_ee253380" ON "trail_event" ("at");
CREATE INDEX "trail_event_chain_i_be9907_idx" ON "trail_event" ("chain_id", "action");
CREATE INDEX "trail_event_chain_i_e40271_idx" ON "trail_event" ("chain_id", "at");
CREATE INDEX "trail_event_chain_id_b41b9d1c" ON "trail_event" ("chain_id");
CREATE INDEX "trail_eventsource_at_f6a13169" ON "trail_eventsource" ("at");
ANALYZE sqlite_master;
INSERT INTO sqlite_stat1 VALUES
('local_row', 'row_by_agent', '1000000000 500000 50000 1'),
('local_row', 'row_by_app', '1000000000 500000 200000 1'),
('local_row', 'row_by_expiry', '1000000 500 1'),
('local_row', 'row_by_id', '1000000000 500000 1'),
('local_row', 'row_by_namespace', '100000000 50000 20000 1000 1 1'),
('local_row', 'row_by_run', '1000000000 500000 100 1'),
('local_row', 'row_by_subject', '1000000000 500000 50 1'),
('local_row', 'row_by_time', '1000000000 500000 1'),
('local_row', 'row_by_user', '1000000000 500000 40 1'),
('local_row', 'row_of_class', '500000000 5000000'),
('local_row', 'row_of_kind', '500000000 5000000'),
('local_row', 'row_of_last_day', '500000000 5000000'),
('local_row', 'row_of_namespace', '500000000 5000000'),
('local_row', 'row_of_update', '1000000000 1'),
('memories_trace', 'trace_by_agent', '1000000000 500000 50000 1'),
('memories_trace', 'trace_by_app', '1000000000 500000 200000 1'),
('memories_trace', 'trace_by_kind', '1000000000 500000 100000 1'),
('memories_trace', 'trace_by_time', '1000000000 500000 1'),
('memories_trace', 'trace_if_empty', '20000000 10000 1');
INSERT INTO django_migrations (app, name, applied) VALUES
('agents', '0001_initial', CURRENT_TIMESTAMP),
('agents', '0002_mem0', CURRENT_TIMESTAMP),
('agents', '0003_call_deletes', CURRENT_TIMESTAMP),
('agents', '0004_profiles', CURRENT_TIMESTAMP),
('agents', '0005_activity', CURRENT_TIMESTAMP),
('agents', '0006_extractor', CURRENT_TIMESTAMP),
('agents', '0007_limits', CURRENT_TIMESTAMP),
('agents', '0008_rotation', CURRENT_TIMESTAMP),
('agents', '0009_daily_reads', CURRENT_TIMESTAMP),
('agents', '0010_renaming_and_deleting', CURRENT_TIMESTAMP),
('agents', '0011_skipped_suspended', CURRENT_TIMESTAMP),
('agents', '0012_extraction_retries', CURRENT_TIMESTAMP),
('agents', '0013_backend_usage', CURRENT_TIMESTAMP),
('agents', '0014_options', CURRENT_TIMESTAMP),
('agents', '0015_reset_guard', CURRENT_TIMESTAMP),
('agents', '0016_instructions_and_context', CURRENT_TIMESTAMP),
('agents', '0017_confined_keys_and_traffic', CURRENT_TIMESTAMP),
('agents', '0018_daily_errors', CURRENT_TIMESTAMP),
('audit', '0001_initial', CURRENT_TIMESTAMP),
('audit', '0002_model_names', CURRENT_TIMESTAMP),
('audit', '0003_index_of_passes', CURRENT_TIMESTAMP),
('auth', '0001_initial', CURRENT_TIMESTAMP),
('auth', '0002_alter_permission_name_max_length', CURRENT_TIMESTAMP),
('auth', '0003_alter_user_email_max_length', CURRENT_TIMESTAMP),
('auth', '0004_alter_user_username_opts', CURRENT_TIMESTAMP),
('auth', '0005_alter_user_last_login_null', CURRENT_TIMESTAMP),
('auth', '0006_require_contenttypes_0002', CURRENT_TIMESTAMP),
('auth', '0007_alter_validators_add_error_messages', CURRENT_TIMESTAMP),
('auth', '0008_alter_user_username_max_length', CURRENT_TIMESTAMP),
('auth', '0009_alter_user_last_name_max_length', CURRENT_TIMESTAMP),
('auth', '0010_alter_group_name_max_length', CURRENT_TIMESTAMP),
('auth', '0011_update_proxy_permissions', CURRENT_TIMESTAMP),
('auth', '0012_alter_user_first_name_max_length', CURRENT_TIMESTAMP),
('contenttypes', '0001_initial', CURRENT_TIMESTAMP),
('contenttypes', '0002_remove_content_type_name', CURRENT_TIMESTAMP),
('core', '0001_initial', CURRENT_TIMESTAMP),
('core', '0002_json_as_text', CURRENT_TIMESTAMP),
('core', '0003_outbox', CURRENT_TIMESTAMP),
('core', '0004_job_queue', CURRENT_TIMESTAMP),
('django_tasks_database', '0001_initial', CURRENT_TIMESTAMP),
('django_tasks_database', '0002_alter_dbtaskresult_options', CURRENT_TIMESTAMP),
('django_tasks_database', '0003_dbtaskresult_enqueued_at_dbtaskresult_finished_at', CURRENT_TIMESTAMP),
('django_tasks_database', '0004_dbtaskresult_started_at', CURRENT_TIMESTAMP),
('django_tasks_database', '0005_alter_dbtaskresult_priority_and_more', CURRENT_TIMESTAMP),
('django_tasks_database', '0006_alter_dbtaskresult_args_kwargs_and_more', CURRENT_TIMESTAMP),
('django_tasks_database', '0007_add_separate_results_fields', CURRENT_TIMESTAMP),
('django_tasks_database', '0008_separate_results_field', CURRENT_TIMESTAMP),
('django_tasks_database', '0009_remove_results_field', CURRENT_TIMESTAMP),
('django_tasks_database', '0010_alter_dbtaskresult_status', CURRENT_TIMESTAMP),
('django_tasks_database', '0011_rename_complete_status', CURRENT_TIMESTAMP),
('django_tasks_database', '0012_add_separate_exception_fields', CURRENT_TIMESTAMP),
('django_tasks_database', '0013_separate_exception_fields', CURRENT_TIMESTAMP),
('django_tasks_database', '0014_remove_dbtaskresult_exception_data', CURRENT_TIMESTAMP),
('django_tasks_database', '0015_correctly_order_run_after', CURRENT_TIMESTAMP),
('django_tasks_database', '0016_remove_dbtaskresult_django_task_new_ordering_idx_and_more', CURRENT_TIMESTAMP),
('django_tasks_database', '0017_dbtaskresult_metadata', CURRENT_TIMESTAMP),
('django_tasks_database', '0018_rename_succeeded_status', CURRENT_TIMESTAMP),
('django_tasks_database', '0019_rename_django_task_new_ordering_idx_tasks_db_new_ordering_idx_and_more', CURRENT_TIMESTAMP),
('django_tasks_database', '0020_update_db_task_result_ordering', CURRENT_TIMESTAMP),
('django_tasks_database', '0021_conditional_partial_index_ordering', CURRENT_TIMESTAMP),
('insights', '0001_review', CURRENT_TIMESTAMP),
('insights', '0002_undo', CURRENT_TIMESTAMP),
('insights', '0003_overview', CURRENT_TIMESTAMP),
('insights', '0004_open_reviews', CURRENT_TIMESTAMP),
('insights', '0005_undo_by_run', CURRENT_TIMESTAMP),
('insights', '0006_retracted_wordings', CURRENT_TIMESTAMP),
('insights', '0007_mend_retractions', CURRENT_TIMESTAMP),
('insights', '0008_survey', CURRENT_TIMESTAMP),
('insights', '0009_survey_pages', CURRENT_TIMESTAMP),
('insights', '0010_model_names', CURRENT_TIMESTAMP),
('insights', '0011_bookmarks_to_outbox', CURRENT_TIMESTAMP),
('insights', '0012_counted_events', CURRENT_TIMESTAMP),
('insights', '0013_guard_kinds', CURRENT_TIMESTAMP),
('insights', '0014_reach_of_rollbacks', CURRENT_TIMESTAMP),
('local', '0001_initial', CURRENT_TIMESTAMP),
('local', '0002_planner_statistics', CURRENT_TIMESTAMP),
('local', '0003_record_indexes', CURRENT_TIMESTAMP),
('local', '0004_sketches', CURRENT_TIMESTAMP),
('local', '0005_sketch_stored_rows', CURRENT_TIMESTAMP),
('local', '0006_facets_by_start', CURRENT_TIMESTAMP),
('local', '0007_narrowing_indexes', CURRENT_TIMESTAMP),
('local', '0008_lifecycle', CURRENT_TIMESTAMP),
('local', '0009_composed_twins', CURRENT_TIMESTAMP),
('local', '0010_stored_memory', CURRENT_TIMESTAMP),
('local', '0011_passages', CURRENT_TIMESTAMP),
('local', '0012_special_categories', CURRENT_TIMESTAMP),
('memories', '0001_initial', CURRENT_TIMESTAMP),
('memories', '0002_mem0', CURRENT_TIMESTAMP),
('memories', '0003_copies', CURRENT_TIMESTAMP),
('memories', '0004_uploads', CURRENT_TIMESTAMP),
('memories', '0005_redactions', CURRENT_TIMESTAMP),
('memories', '0006_openings', CURRENT_TIMESTAMP),
('memories', '0007_locks', CURRENT_TIMESTAMP),
('memories', '0008_traces', CURRENT_TIMESTAMP),
('memories', '0009_trace_indexes', CURRENT_TIMESTAMP),
('memories', '0010_places_of_files', CURRENT_TIMESTAMP),
('memories', '0011_choice_to_retract', CURRENT_TIMESTAMP),
('memories', '0012_trace_roles', CURRENT_TIMESTAMP),
('memories', '0013_roles_in_stored_traces', CURRENT_TIMESTAMP),
('memories', '0014_writes_in_doubt', CURRENT_TIMESTAMP),
('memories', '0015_upload_namespaces', CURRENT_TIMESTAMP),
('memories', '0016_model_names', CURRENT_TIMESTAMP),
('memories', '0017_run_refs', CURRENT_TIMESTAMP),
('memories', '0018_trash_by_run', CURRENT_TIMESTAMP),
('memories', '0019_fill_trash_runs', CURRENT_TIMESTAMP),
('memories', '0020_supersessions', CURRENT_TIMESTAMP),
('memories', '0021_reach_of_batches', CURRENT_TIMESTAMP),
('notifications', '0001_initial', CURRENT_TIMESTAMP),
('people', '0001_initial', CURRENT_TIMESTAMP),
('people', '0002_aliases_holds_markers', CURRENT_TIMESTAMP),
('people', '0003_came_with', CURRENT_TIMESTAMP),
('people', '0004_hold_depth', CURRENT_TIMESTAMP),
('people', '0005_spellings', CURRENT_TIMESTAMP),
('people', '0006_link_spellings', CURRENT_TIMESTAMP),
('people', '0007_model_names', CURRENT_TIMESTAMP),
('people', '0008_unserved', CURRENT_TIMESTAMP),
('people', '0009_hide_unfinished_erasures', CURRENT_TIMESTAMP),
('people', '0010_plain_labels', CURRENT_TIMESTAMP),
('privacy', '0001_initial', CURRENT_TIMESTAMP),
('privacy', '0002_requests', CURRENT_TIMESTAMP),
('privacy', '0003_retention', CURRENT_TIMESTAMP),
('privacy', '0004_rechecks', CURRENT_TIMESTAMP),
('privacy', '0005_places_of_files', CURRENT_TIMESTAMP),
('privacy', '0006_erasure_of_nobody', CURRENT_TIMESTAMP),
('privacy', '0007_chosen_people', CURRENT_TIMESTAMP),
('privacy', '0008_model_names', CURRENT_TIMESTAMP),
('privacy', '0009_rewrites', CURRENT_TIMESTAMP),
('privacy', '0010_special_category', CURRENT_TIMESTAMP),
('privacy', '0011_references_and_automation', CURRENT_TIMESTAMP),
('privacy', '0012_visits', CURRENT_TIMESTAMP),
('sessions', '0001_initial', CURRENT_TIMESTAMP),
('site', '0001_initial', CURRENT_TIMESTAMP),
('site', '0002_decisions', CURRENT_TIMESTAMP),
('site', '0003_periodic_task_path', CURRENT_TIMESTAMP),
('site', '0004_task_schedule', CURRENT_TIMESTAMP),
('site', '0005_model_names', CURRENT_TIMESTAMP),
('site', '0006_counted_events', CURRENT_TIMESTAMP),
('site', '0007_job_queue', CURRENT_TIMESTAMP),
('site', '0008_keep_english_model', CURRENT_TIMESTAMP),
('tenants', '0001_initial', CURRENT_TIMESTAMP),
('tenants', '0002_mem0', CURRENT_TIMESTAMP),
('tenants', '0003_limits', CURRENT_TIMESTAMP),
('tenants', '0004_staff', CURRENT_TIMESTAMP),
('tenants', '0005_suspension', CURRENT_TIMESTAMP),
('tenants', '0006_brands', CURRENT_TIMESTAMP),
('tenants', '0007_review_rules', CURRENT_TIMESTAMP),
('tenants', '0008_traces', CURRENT_TIMESTAMP),
('tenants', '0009_protections_and_remote_adds', CURRENT_TIMESTAMP),
('tenants', '0010_who_set_protections', CURRENT_TIMESTAMP),
('tenants', '0011_drop_allauth', CURRENT_TIMESTAMP),
('tenants', '0012_service_tokens', CURRENT_TIMESTAMP),
('tenants', '0013_sso_and_portal', CURRENT_TIMESTAMP),
('trail', '0001_initial', CURRENT_TIMESTAMP),
('trail', '0002_actor_index', CURRENT_TIMESTAMP),
('trail', '0003_filter_indexes', CURRENT_TIMESTAMP),
('trail', '0004_outcome_index', CURRENT_TIMESTAMP),
('trail', '0005_compact_mentions', CURRENT_TIMESTAMP),
('trail', '0006_event_sources', CURRENT_TIMESTAMP);
