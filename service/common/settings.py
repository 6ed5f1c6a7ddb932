"""The ARMWISE_* environment variables, and the files in the data directory."""

import secrets
import tempfile
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from service.common.errors import SetupError

MIN_ADMIN_KEY_LENGTH = 16


class Settings(BaseSettings):
    """Each field is read from the environment variable ARMWISE_<FIELD NAME>."""

    model_config = SettingsConfigDict(
        env_prefix="ARMWISE_", env_ignore_empty=True, str_strip_whitespace=True
    )

    data_dir: Path = Field(default_factory=lambda: user_data_path("armwise", appauthor=False))
    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    webhooks_allow_private: bool = False
    url: str | None = None
    key: SecretStr | None = None

    @field_validator("admin_key")
    @classmethod
    def _validate_key_length(cls, key: SecretStr | None) -> SecretStr | None:
        if key and len(key.get_secret_value().strip()) < MIN_ADMIN_KEY_LENGTH:
            raise ValueError(
                f"expected at least {MIN_ADMIN_KEY_LENGTH} characters; generate a key with "
                "`openssl rand -hex 24`"
            )
        return key

    @property
    def data_directory(self) -> Path:
        """`data_dir` as an absolute path."""
        return self.data_dir.expanduser().resolve()

    @property
    def key_file(self) -> Path:
        """The file that stores a generated admin key."""
        return self.data_directory / "admin.key"

    @property
    def address_file(self) -> Path:
        """The file in which a server stores its URL, for CLI commands on the same machine."""
        return self.data_directory / "address"

    @property
    def resolved_database_url(self) -> str:
        """`database_url`, or by default the URL of a SQLite file in the data directory."""
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_directory / 'armwise.db'}"

    def get_admin_key(self) -> str | None:
        """Return `admin_key` if it is set, and otherwise the key in `key_file`, if any."""
        if self.admin_key:
            return self.admin_key.get_secret_value().strip()
        return self.read_key_file()

    def read_key_file(self) -> str | None:
        """Return the key in `key_file`, or None if the file does not exist."""
        return self.key_file.read_text().strip() if self.key_file.exists() else None

    def create_key_file(self) -> str:
        """Generate a key, write it atomically to `key_file` with mode 0600, and return it."""
        key = generate_api_key()
        self.data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            "w", dir=self.data_directory, delete=False
        ) as temporary_file:
            temporary_file.write(key + "\n")
        Path(temporary_file.name).replace(self.key_file)
        return key


def generate_api_key() -> str:
    """Return a new API key with 256 random bits."""
    return "aw_" + secrets.token_urlsafe(32)


def load_settings() -> Settings:
    """Read the settings from the environment. Raises `SetupError` for an invalid variable."""
    try:
        return Settings()
    except ValidationError as error:
        field_error = error.errors()[0]
        message = field_error["msg"].removeprefix("Value error, ")
        raise SetupError(f"ARMWISE_{str(field_error['loc'][0]).upper()}: {message}.") from None
