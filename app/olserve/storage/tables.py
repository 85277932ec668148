"""The schema. A change here needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

resources = sa.Table(
    "resources",
    metadata,
    sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("version", sa.Integer),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("progress", sa.Double, nullable=False),
    sa.Column("created_at", sa.Text, nullable=False),
    sa.Column("bundle", sa.Text, nullable=False),  # owns its parts
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("fingerprint", sa.Text),
    sa.Column("announced", sa.Boolean, nullable=False),  # a client was told of it, so it stays if it fails
    sa.Column("retries", sa.Integer, nullable=False),  # since the job last advanced
    sa.Column("request", sa.LargeBinary),
    sa.Column("error", sa.LargeBinary),
    sa.Column("result", sa.LargeBinary, nullable=False),  # a JSON object, ready to send
    sa.UniqueConstraint("kind", "name", "version"),
    sa.Index("ix_resources_kind", "kind", "position"),
    sqlite_autoincrement=True,
)

# A row outlives its resources, so that no version number is used twice.
names = sa.Table(
    "names",
    metadata,
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("has_succeeded", sa.Boolean, nullable=False),
)

aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("alias", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, sa.ForeignKey("resources.id"), nullable=False, index=True),
)

uses = sa.Table(
    "uses",
    metadata,
    sa.Column("user_id", sa.Text, sa.ForeignKey("resources.id"), primary_key=True),
    sa.Column("used_id", sa.Text, sa.ForeignKey("resources.id"), primary_key=True, index=True),
)

parts = sa.Table(
    "parts",
    metadata,
    sa.Column("bundle", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("segment", sa.Integer, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# Bundles that no resource owns: still being written, or given up (`touched_at` is 0).
loose_bundles = sa.Table(
    "loose_bundles",
    metadata,
    sa.Column("bundle", sa.Text, primary_key=True),
    sa.Column("touched_at", sa.Double, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("beats", sa.BigInteger, nullable=False),
)

changes = sa.Table("changes", metadata, sa.Column("count", sa.BigInteger, nullable=False))
