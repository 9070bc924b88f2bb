"""Settings, from one TOML file, then `READNEXT_*` variables, then the command line."""

import hashlib
import os
import re
import tempfile
import tomllib
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    FilePath,
    IPvAnyNetwork,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from readnext.durations import DAY, MINUTE, Duration
from readnext.errors import UserError, unknown
from readnext.recommenders import registry
from readnext.recommenders.base import Chain
from readnext.recommenders.learner import PUBLISH_EVERY
from readnext.serving.placements import PLAIN, Placement, check_conflicts

FILE_NAME = "readnext.toml"
DAMAGED_SPOOLS = "spool-damaged"
_PREFIX = "READNEXT_"
PATHS = ("dir", "tls_certificate", "tls_key", "filter_background")


def _known_zone(name: str) -> str:
    if name not in available_timezones():
        raise unknown("time zone", name, available_timezones())
    return name


def _listenable(address: str) -> str:
    return str(ip_address("127.0.0.1" if address == "localhost" else address))


def _not_months(text: object) -> Duration:
    if re.fullmatch(r"[\d. ]+m", str(text).strip().lower()):
        raise UserError(f'{text} could be months or minutes: write days, as in "180d", or else "min"')
    return Duration.parse(text)


def _valid_placements(placements: dict[str, Placement]) -> dict[str, Placement]:
    for name, placement in placements.items():
        try:
            placement.check(name)
        except UserError as error:
            raise UserError(f"{name}: {error}") from None
    return placements


Span = Annotated[Duration, PlainValidator(Duration.parse)]
Retention = Annotated[Duration, PlainValidator(_not_months)]


class _Section(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key in cls.model_fields:
                continue
            if key in Settings.model_fields:
                raise UserError(f"{key} is for the whole system: move it above the first [publishers.ID]")
            raise unknown("setting", key, cls.model_fields)
        return values


class PublisherSettings(_Section):
    """These keys set the default at the top of the file, and one publisher's under [publishers.ID]."""

    recommender: str = registry.DEFAULT
    fallback: list[str] | None = None
    max_age: Span | None = None
    language: Annotated[str, Field(pattern="^[a-z]{2}$")] | None = None
    timezone: Annotated[str, AfterValidator(_known_zone)] = "Europe/Berlin"
    click_window: Span = Duration(30 * MINUTE)
    max_showings: Annotated[int, Field(ge=0, le=1000)] = 5
    feeds: list[Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$")]] = Field([], repr=False)
    poll_every: Span = Duration(5 * MINUTE)
    feed_ids: Literal["link", "guid"] = "link"
    erasure_delay: Span = Duration(7 * DAY)
    filter_background: FilePath | None = None
    placements: Annotated[
        dict[str, Annotated[Placement, PlainValidator(Placement.read)]], AfterValidator(_valid_placements)
    ] = {}

    def specs(self, placement: Placement = PLAIN) -> tuple[str, tuple[str, ...] | None]:
        """The recommender, and its fallbacks unless they are its own."""
        fallback = self.fallback if placement.fallback is None else placement.fallback
        return placement.recommender or self.recommender, None if fallback is None else tuple(fallback)

    def chain(self, placement: Placement = PLAIN) -> Chain:
        return registry.chain_for(*self.specs(placement))


class Settings(PublisherSettings):
    dir: Path = Path("readnext-data")
    address: Annotated[str, AfterValidator(_listenable)] = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8070
    public_url: Annotated[str, Field(pattern=r"^https?://[\w.:\[\]-]+/?$")] | None = None
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    feed_secret: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,}$")] | None = Field(None, repr=False)
    dashboard_login: Annotated[str, Field(pattern="^[^:]+:.{8,}$")] | None = Field(None, repr=False)
    gateways: Annotated[int, Field(ge=1, le=256)] = 2
    deadline: Span = Duration(50)
    publish_every: Span = Duration(PUBLISH_EVERY)
    trusted_proxies: list[IPvAnyNetwork] = []
    retention: Retention | None = None
    article_retention: Retention | None = None
    max_backlog_mb: Annotated[float, Field(gt=0)] = 1000
    max_spool_mb: Annotated[float, Field(gt=0)] = 1000
    publishers_per_partition: Annotated[int, Field(ge=1)] = 32
    readers_per_partition: Annotated[int, Field(ge=1)] = 1_000_000
    redis_url: str | None = Field(None, repr=False)
    mongodb_url: str | None = Field(None, repr=False)
    search_url: str | None = Field(None, repr=False)
    search_api_key: Annotated[str, Field(pattern="^[A-Za-z0-9+/_-]+=*$")] | None = Field(None, repr=False)
    publishers: dict[str, PublisherSettings] = {}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.feeds:
            raise UserError("feeds belong to one publisher: put them under [publishers.ID]")
        if self.public_url or not ip_address(self.address).is_loopback:
            self.require_credentials("a public address or URL")
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise UserError("tls_certificate and tls_key must be set together")
        self.dir = self.dir.expanduser().resolve()
        for own in self.publishers.values():
            for key in PublisherSettings.model_fields.keys() - own.model_fields_set:
                setattr(own, key, getattr(self, key))
            own.placements = self.placements | own.placements
            check_conflicts(own.placements)
        check_conflicts(self.placements)
        return self

    def require_credentials(self, reason: str) -> None:
        if not (self.feed_secret and self.dashboard_login):
            raise UserError(f"{reason} needs both feed_secret and dashboard_login to be set")

    def check_recommenders(self) -> None:
        """Creates each recommender named, which finds wrong names and compiles what is slow at first."""
        for publisher in (self, *self.publishers.values()):
            for placement in (PLAIN, *publisher.placements.values()):
                publisher.chain(placement)
            if publisher.filter_background:
                from readnext.recommenders.language_models.filter_protocol import SharedBackground

                SharedBackground.load(publisher.filter_background)

    def of(self, publisher: str) -> PublisherSettings:
        return self.publishers.get(publisher, self)

    def recommenders_of(self, publisher: str) -> list[str]:
        """Its placements' recommenders and their fallbacks by name, without the cost of preparing them."""
        own, names = self.of(publisher), []
        for spec, fallback in map(own.specs, (PLAIN, *own.placements.values())):
            if fallback is None:
                with suppress(UserError):  # such as a plug-in that only the workers' hosts have
                    fallback = registry.create(spec, prepare=False).fallback
            names += [spec, *(fallback or ())]
        return list(dict.fromkeys(names))

    @property
    def url(self) -> str:
        if self.public_url:
            return self.public_url.rstrip("/")
        address = ip_address(self.address)
        host = "localhost" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
        return f"{'https' if self.tls_certificate else 'http'}://{host}:{self.port}"

    @property
    def feed_url(self) -> str:
        """It holds the secret: never print it."""
        return f"{self.url}/orp/{self.feed_secret}" if self.feed_secret else f"{self.url}/orp"

    @property
    def sockets(self) -> Path:
        """The private folder of Unix sockets. Their paths must be short and plain."""
        folder = self.dir / "run"
        if len(str(folder)) <= 80 and quote(str(folder)) == str(folder):
            return folder
        return Path(tempfile.gettempdir(), f"readnext-{hashlib.sha256(bytes(self.dir)).hexdigest()[:16]}")

    @property
    def redis(self) -> str:
        return self.redis_url or f"unix://{self.sockets}/redis.sock"

    @property
    def mongodb(self) -> str:
        return self.mongodb_url or f"mongodb://{quote(f'{self.sockets}/mongodb.sock', safe='')}"


VARIABLES = {_PREFIX + key.upper() for key in Settings.model_fields}
_MODEL_VARIABLES = {"READNEXT_TAGGER", "READNEXT_TRANSLATOR", "READNEXT_EMBEDDER"}  # read by recommenders


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)


def load(folder: Path | None = None, config: Path | None = None, **overrides: Any) -> Settings:
    """Without `config`, the file is the data folder's readnext.toml, if it has one."""
    for name in os.environ:
        if name.startswith(_PREFIX) and name not in VARIABLES | _MODEL_VARIABLES:
            raise unknown("variable", name, VARIABLES | _MODEL_VARIABLES)
    try:
        given = EnvSettingsSource(_Environment)()
        given |= {key: value for key, value in {"dir": folder, **overrides}.items() if value is not None}
        usual = Path(given.get("dir", Settings.model_fields["dir"].default), FILE_NAME)
        config = config or (usual if usual.exists() else None)
        if not config and "dir" not in given and Path(FILE_NAME).exists():
            raise UserError(
                f"./{FILE_NAME} is not read from here: move it to {usual}, or name it with --config"
            )
        return Settings(**(read_file(config) if config else {}) | given)
    except SettingsError as error:
        raise UserError(f"{error}: lists and tables in {_PREFIX}* variables are written as JSON") from None
    except ValidationError as error:
        raise UserError("; ".join(map(_explain, error.errors()))) from None


def read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise UserError(f"{path}: there is no such file of settings") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f'{path} is not valid TOML, whose lines are like max_age = "7d": {error}') from None
    publishers = values.get("publishers")
    for section in (values, *(publishers.values() if isinstance(publishers, dict) else ())):
        for key in PATHS:  # relative to the file, wherever it is used from
            if isinstance(section, dict) and isinstance(section.get(key), str):
                section[key] = path.resolve().parent / Path(section[key]).expanduser()
    return values


_FORMS = {
    "feed_secret": "must be at least 16 letters, digits, - or _",
    "dashboard_login": "must be name:password, with a password of at least 8 characters",
    "search_api_key": "must be the key in its encoded form, which is Base64",
    "language": "must be two small letters, such as de or en",
    "feeds": 'must be a list of addresses, such as ["https://news.example/feed.xml"]',
    "public_url": "must be a URL without a path, such as https://news.example",
}


def _explain(problem: Any) -> str:
    """Never quotes the value, which may be a secret."""
    key = ".".join(map(str, problem["loc"]))
    path = problem["loc"][2:] if key.startswith("publishers.") else problem["loc"]
    reason = (path and _FORMS.get(path[0])) or problem["msg"].removeprefix("Value error, ")
    return f"{key}: {reason}" if key else reason
