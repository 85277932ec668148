"""The initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "resources",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("bundle", sa.Text, nullable=False),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text),
        sa.Column("announced", sa.Boolean, nullable=False),
        sa.Column("retries", sa.Integer, nullable=False),
        sa.Column("request", sa.LargeBinary),
        sa.Column("error", sa.LargeBinary),
        sa.Column("result", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("kind", "name", "version"),
        sa.Index("ix_resources_kind", "kind", "position"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "names",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("has_succeeded", sa.Boolean, nullable=False),
    )
    op.create_table(
        "aliases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("alias", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, sa.ForeignKey("resources.id"), nullable=False, index=True),
    )
    op.create_table(
        "uses",
        sa.Column("user_id", sa.Text, sa.ForeignKey("resources.id"), primary_key=True),
        sa.Column("used_id", sa.Text, sa.ForeignKey("resources.id"), primary_key=True, index=True),
    )
    op.create_table(
        "parts",
        sa.Column("bundle", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("segment", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "loose_bundles",
        sa.Column("bundle", sa.Text, primary_key=True),
        sa.Column("touched_at", sa.Double, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("beats", sa.BigInteger, nullable=False),
    )
    changes = op.create_table("changes", sa.Column("count", sa.BigInteger, nullable=False))
    op.bulk_insert(changes, [{"count": 0}])
    if op.get_bind().dialect.name == "postgresql":
        # Parts are mostly compressed already, and trying again is slow.
        op.execute("ALTER TABLE parts ALTER COLUMN data SET STORAGE EXTERNAL")
