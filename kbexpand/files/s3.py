"""Paths in S3, with those operations of `pathlib.Path` that stored folders need."""

import errno
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar, cast

from kbexpand.records.errors import InputError, StorageError, storage_errors

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo

Answer = TypeVar("Answer")

SILENCE = 6.0
"""Seconds that the server may send nothing before a call fails. A call is tried four times at most."""
_PAUSES = (0.25, 0.5, 1, 2, 4)
"""Seconds between the tries of a throttled call. pyarrow's own tries are over in half a second."""
PROBE = ".conditional-put"
"""The empty object by which a server is tested."""


class Server(NamedTuple):
    """None leaves a setting to AWS."""

    endpoint: str | None
    region: str | None


def server() -> Server:
    """What the AWS variables and the profile name. Lance and pyarrow each read only some of those."""
    return _server(_variables())


def _variables() -> frozenset[tuple[str, str]]:
    return frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))


@cache
def _server(variables: frozenset[tuple[str, str]]) -> Server:
    # Not on import, since the command line's grammar needs this module.
    from botocore.configprovider import ConfiguredEndpointProvider
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        session = Session()
        endpoint = ConfiguredEndpointProvider(
            session.full_config, session.get_scoped_config(), "s3"
        ).provide()
        region = dict(variables).get("AWS_REGION") or session.get_config_variable("region")
    except BotoCoreError as error:
        raise InputError(f"{error}. Check AWS_PROFILE, and the AWS config file.") from None
    return Server(endpoint, region or ("us-east-1" if endpoint else None))


@cache
def _filesystem(bucket: str, variables: frozenset[tuple[str, str]], silence: float, process: int) -> Any:
    """A forked process must not share its parent's connections."""
    from pyarrow import fs

    endpoint, region = _server(variables)
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or fs.resolve_s3_region(bucket),
        connect_timeout=silence,
        request_timeout=silence,
        allow_delayed_open=True,  # A small object is then one call.
    )


@cache
def _boto_client(variables: frozenset[tuple[str, str]], silence: float, process: int) -> Any:
    from boto3 import Session
    from botocore.config import Config

    endpoint, region = _server(variables)
    config = Config(
        connect_timeout=silence,
        read_timeout=silence,
        retries={"mode": "standard", "total_max_attempts": 3},
        request_checksum_calculation="when_required",  # Many other servers refuse Amazon's newer checksums.
    )
    return Session().client("s3", region, endpoint_url=endpoint, config=config)


def cache_root() -> Path:
    """Return this machine's folder for what may be deleted while nothing runs."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("KBEXPAND_CACHE") or caches / "kbexpand").resolve()


class Tagged(NamedTuple):
    """An object's content, and the ETag by which a conditional put names that content."""

    content: bytes
    tag: str


@dataclass(frozen=True, order=True)
class S3Path:
    key: str
    """The bucket, a slash, and the rest."""

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(f"{self.key}/{name}".removesuffix("/"))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def filesystem(self) -> Any:
        return _filesystem(self.key.partition("/")[0], _variables(), SILENCE, os.getpid())

    @property
    def cache(self) -> Path:
        """This machine's folder for copies of what is under this path."""
        return cache_root() / hashlib.sha256(self.key.encode()).hexdigest()[:20]

    def resolve(self) -> "S3Path":
        return self

    def with_name(self, name: str) -> "S3Path":
        return S3Path(self.key.removesuffix(self.name) + name)

    def is_file(self) -> bool:
        return self._call(lambda: self.filesystem.get_file_info(self.key)).is_file

    def exists(self) -> bool:
        return self.is_file() or bool(self._listing())

    def iterdir(self) -> list["S3Path"]:
        return [S3Path(info.path) for info in self._listing()]

    def files(self) -> dict[str, float]:
        """The relative path of each file under this one, and when it was written."""
        infos = self._listing(recursive=True)
        return {i.path.removeprefix(f"{self.key}/"): i.mtime.timestamp() for i in infos if i.is_file}

    def _listing(self, recursive: bool = False) -> list["FileInfo"]:
        from pyarrow.fs import FileSelector

        return self._call(lambda: self.filesystem.get_file_info(FileSelector(self.key, True, recursive)))

    def _call(self, call: Callable[[], Answer]) -> Answer:
        """It is repeated while the server throttles it."""
        pauses = iter(_PAUSES)
        while True:
            try:
                with storage_errors(self):
                    return call()
            except StorageError as error:
                if error.errno != errno.EAGAIN or (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)

    @contextmanager
    def open(self, mode: str) -> Iterator[BinaryIO]:
        """A written object appears whole, and only if the block succeeds."""
        if mode == "rb":
            with self._call(lambda: self.filesystem.open_input_file(self.key)) as file, storage_errors(self):
                yield file
            return
        with tempfile.NamedTemporaryFile(prefix="kbexpand-") as draft:
            yield cast(BinaryIO, draft)
            draft.flush()
            self.upload(Path(draft.name))

    def upload(self, source: Path) -> None:
        """All of a file, or nothing. pyarrow cannot abort an upload: it publishes what was sent so far."""

        def call(client: Any, bucket: str, key: str) -> None:
            with source.open("rb") as file:
                client.upload_fileobj(file, bucket, key)

        self._boto_call(call)

    def read_tagged(self) -> Tagged | None:
        """Return the object with its tag, or None if there is no such object."""

        def call(client: Any, bucket: str, key: str) -> Tagged:
            answer = client.get_object(Bucket=bucket, Key=key)
            return Tagged(answer["Body"].read(), answer["ETag"])

        return self._boto_call(call, none_for=[HTTPStatus.NOT_FOUND])

    def write_if(self, content: bytes, replacing: Tagged | None) -> bool:
        """Write the object only if it is still `replacing`, or still absent. Return whether it was."""
        condition = {"IfMatch": replacing.tag} if replacing else {"IfNoneMatch": "*"}

        def call(client: Any, bucket: str, key: str) -> object:
            return client.put_object(Bucket=bucket, Key=key, Body=content, **condition)

        lost = [HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT]
        return (
            self._boto_call(call, none_for=[*lost, HTTPStatus.NOT_FOUND] if replacing else lost) is not None
        )

    def _boto_call(
        self, call: Callable[[Any, str, str], Answer], none_for: Sequence[int] = ()
    ) -> Answer | None:
        """For what pyarrow cannot do. The statuses in `none_for` are answers, and not failures."""
        from botocore.exceptions import BotoCoreError, ClientError

        def translated() -> Answer | None:
            try:
                return call(client, *self.key.split("/", 1))
            except ClientError as error:
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status in none_for:
                    return None
                raise OSError(f"HTTP status {status}: {error}") from error
            except BotoCoreError as error:
                raise OSError(repr(error)) from error

        client = _boto_client(_variables(), SILENCE, os.getpid())
        return self._call(translated)

    def download(self, target: Path) -> None:
        def call() -> None:
            with self.filesystem.open_input_file(self.key) as reader, target.open("wb") as writer:
                shutil.copyfileobj(reader, writer, 2**25)

        self._call(call)

    def read_bytes(self) -> bytes:
        def call() -> bytes:
            with self.filesystem.open_input_file(self.key) as file:
                return file.read()

        return self._call(call)

    def write_bytes(self, content: bytes) -> None:
        with self.open("wb") as file:
            file.write(content)

    def unlink(self) -> None:
        self._call(lambda: self.filesystem.delete_file(self.key))


AnyPath = Path | S3Path


def any_path(given: "str | os.PathLike[str] | S3Path") -> AnyPath:
    text = str(given) if isinstance(given, S3Path) else os.fspath(given)
    if match := re.fullmatch(r"s3:/+(.*)", text, re.IGNORECASE):  # `Path` makes one slash of two.
        if len(names := [name for name in match[1].split("/") if name]) < 2 or {".", ".."} & set(names):
            raise InputError(f"{text}: write it as s3://BUCKET/FOLDER.")
        return S3Path("/".join(names))
    if re.match(r"\w\w+://", text):
        raise InputError(
            f"{text}: this kind of address is not supported. Give a folder, or s3://BUCKET/FOLDER."
        )
    return Path(text)


def require_conditional_puts(folder: AnyPath) -> None:
    """Refuse a server that would let two writers overwrite each other. A process asks about a folder once."""
    if isinstance(folder, S3Path):
        _probe(folder / PROBE, server())


@cache
def _probe(probe: S3Path, server: Server) -> None:
    """The object stays, so that later processes need one call, and no right to delete."""
    if probe.write_if(b"", None) and probe.write_if(b"", None):
        with suppress(StorageError):
            probe.unlink()
        raise StorageError(
            errno.ENOTSUP,
            f"the server at {server.endpoint} ignores conditional puts (If-None-Match), so writers would "
            "overwrite each other. Nothing was written. Upgrade the server, or use another one or a disk.",
        )


def copy_file(source: AnyPath, target: AnyPath) -> None:
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, S3Path) and isinstance(target, Path):
        source.download(target)
    elif isinstance(source, Path) and isinstance(target, S3Path):
        target.upload(source)
    else:
        with source.open("rb") as reader, target.open("wb") as writer:
            shutil.copyfileobj(reader, writer, 2**25)


def copy_tree(source: AnyPath, target: AnyPath) -> None:
    for name in files_under(source):
        copy_file(source / name, target / name)


def files_under(folder: AnyPath) -> list[str]:
    if isinstance(folder, S3Path):
        return list(folder.files())
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]


def remove_tree(folder: AnyPath) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.exists():
        folder._call(lambda: folder.filesystem.delete_dir(folder.key))
