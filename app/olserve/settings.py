"""What an operator can set, each as an `OLSERVE_*` environment variable."""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Keys = Annotated[tuple[str, ...], NoDecode, Field(repr=False)]


def _default_database_url() -> str:
    return f"sqlite:///{platformdirs.user_data_path('olserve') / 'olserve.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="OLSERVE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    database_url: str = Field(default_factory=_default_database_url, repr=False)
    admin_keys: Keys = ()
    predict_keys: Keys = ()
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("olserve"))
    dataset_cache_bytes: PositiveInt = 8 << 30
    model_cache_bytes: PositiveInt = 1 << 30
    max_upload_bytes: PositiveInt = 2 << 30
    max_buffered_bytes: PositiveInt = 512 << 20
    stall_seconds: PositiveFloat = 30
    max_columns: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 1000
    worker_jobs: PositiveInt = 3
    sources: dict[str, str] = Field(default={}, repr=False)
    dask_scheduler: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("sources")
    @classmethod
    def _check_sources(cls, sources: dict[str, str]) -> dict[str, str]:
        for name, root in sources.items():
            if not (root.startswith("s3://") or Path(root).is_absolute()):
                raise ValueError(f"the source '{name}' must be an absolute path or an s3:// URL")
        return sources

    @field_validator("admin_keys", "predict_keys", mode="before")
    @classmethod
    def _split(cls, keys: object) -> object:
        return [key.strip() for key in keys.split(",") if key.strip()] if isinstance(keys, str) else keys
