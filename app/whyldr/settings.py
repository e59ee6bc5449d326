"""Settings from the environment, and the secrets that are generated where none is set."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WHYLDR_", env_ignore_empty=True, hide_input_in_errors=True)

    home: Path = platformdirs.user_data_path("whyldr")
    cache: Path = platformdirs.user_cache_path("whyldr")
    admin_key: SecretStr | None = None
    api_key: SecretStr | None = None
    host: str = "127.0.0.1"
    public: bool = False  # lists of items that show no personal data need no key
    demo: bool = False  # the data is the synthetic sample
    allowed_hosts: str = ""  # more names for the Host header, with commas between
    path_prefix: str = ""  # the URL path under which a reverse proxy serves whyldr
    maven_mirror: str | None = None  # a repository URL for Neo4j's jars
    idle_seconds: float = Field(600, ge=0, allow_inf_nan=False)  # the managed Neo4j's lifetime after its last command
    retrain_after: int = Field(10_000, ge=0)  # changed rows; 0 for never
    retrain_hours: float = Field(24, gt=0)  # since the last training, if anything has changed
    retrain_share: float = Field(0.2, gt=0, le=1)  # of the time, at most, that retraining after changed rows takes
    keep_versions: int = Field(5, ge=1)
    keep_days: float = Field(7, ge=0)  # since a newer version replaced it
    keep_impression_days: float = Field(90, gt=0, allow_inf_nan=False)  # the log of lists that were shown
    neo4j_uri: str | None = Field(None, validation_alias="NEO4J_URI")
    neo4j_username: str = Field("neo4j", validation_alias="NEO4J_USERNAME")
    neo4j_password: SecretStr | None = Field(None, validation_alias="NEO4J_PASSWORD")
    neo4j_database: str | None = Field(None, validation_alias="NEO4J_DATABASE")  # None: the login's home database

    @property
    def models(self) -> Path:
        return self.home.expanduser() / "models"

    def get_key(self, role: Literal["admin", "api"]) -> str:
        given = self.admin_key if role == "admin" else self.api_key
        return given.get_secret_value() if given else ensure_secret(self.home.expanduser() / f"{role}-key")


def ensure_secret(path: Path) -> str:
    """The secret in a file of mode 0600, generated on first use. Racing callers get the same one."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_hex(24))
            draft.flush()
            os.link(draft.name, path)
    return path.read_text().strip()
