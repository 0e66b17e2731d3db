"""Paths in S3, with those operations of `pathlib.Path` that stored folders need."""

import errno
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from kbexpand.records.errors import InputError, StorageError, storage_errors

SILENCE = 6.0
"""Seconds that the server may send nothing before a call fails. A call is tried four times at most."""
_PAUSES = (0.25, 0.5, 1, 2, 4)
"""Seconds between the tries of a throttled call."""
PROBE = ".conditional-put"
"""The empty object by which a server is tested."""
_BUFFER = 2**25


class Server(NamedTuple):
    """Where S3 is. None leaves a setting to AWS."""

    endpoint: str | None
    region: str | None


def server() -> Server:
    """Return what the AWS variables and the profile name. Lance and pyarrow each read only some of those."""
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
        max_pool_connections=64,  # Each of the service's threads asks for the newest version.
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


class Listed(NamedTuple):
    """An object as a listing gives it. Its name is relative to the folder that was listed."""

    name: str
    written_at: float
    tag: str


@dataclass(frozen=True, order=True)
class S3Path:
    """An object, or the folder of all the objects whose keys begin with this one and a slash."""

    key: str
    """The bucket, a slash, and the rest."""

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(f"{self.key}/{name}".removesuffix("/"))

    @property
    def name(self) -> str:
        """The last part of its key."""
        return self.key.rpartition("/")[2]

    @property
    def bucket(self) -> str:
        """The first part of its key."""
        return self.key.partition("/")[0]

    @property
    def filesystem(self) -> Any:
        """pyarrow's client, for Parquet's readers and for Ray Train. It cannot write safely."""
        return _filesystem(self.bucket, _variables(), SILENCE, os.getpid())

    @property
    def cache(self) -> Path:
        """This machine's folder for copies of what is under this path."""
        return cache_root() / hashlib.sha256(self.key.encode()).hexdigest()[:20]

    def resolve(self) -> "S3Path":
        """Return it as it is: S3 has no relative paths or links."""
        return self

    def with_name(self, name: str) -> "S3Path":
        """Return the path of this name in the same folder."""
        return S3Path(self.key.removesuffix(self.name) + name)

    def is_file(self) -> bool:
        """Return whether an object has just this key."""
        found = self._call(lambda client, where: client.head_object(**where), none_for=[HTTPStatus.NOT_FOUND])
        return found is not None

    def exists(self) -> bool:
        """Return whether it is an object, or a folder of some."""
        return self.is_file() or bool(self.listing(most=1))

    def files(self) -> dict[str, float]:
        """Return the relative path of each file under this one, and when it was written."""
        # pyarrow marks a folder by an empty object, whose name ends in a slash.
        return {found.name: found.written_at for found in self.listing() if found.name.rpartition("/")[2]}

    def listing(self, most: int | None = None) -> list[Listed]:
        """Return the objects under this path, at any depth, or the first so many of them."""

        def list_objects(client: Any, where: dict[str, str]) -> list[Listed]:
            prefix = f"{where['Key']}/"
            limits = {"MaxItems": most, "PageSize": most}
            paginator = client.get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=self.bucket, Prefix=prefix, PaginationConfig=limits)
            return [
                Listed(found["Key"].removeprefix(prefix), found["LastModified"].timestamp(), found["ETag"])
                for page in pages
                for found in page.get("Contents", ())
            ]

        return self._call(list_objects, none_for=[HTTPStatus.NOT_FOUND]) or []

    @contextmanager
    def open(self, mode: str) -> Iterator[BinaryIO]:
        """Give the object to read or to write. A written one appears whole, if the block succeeds."""
        if mode == "rb":
            with (
                self._call(lambda *_: self.filesystem.open_input_file(self.key)) as file,
                storage_errors(self),
            ):
                yield file
            return
        with tempfile.NamedTemporaryFile(prefix="kbexpand-") as draft:
            yield cast(BinaryIO, draft)
            draft.flush()
            self.upload(Path(draft.name))

    def upload(self, source: Path) -> None:
        """Store all of a file, or nothing."""

        def send(client: Any, where: dict[str, str]) -> None:
            with source.open("rb") as file:
                client.upload_fileobj(file, **where)

        self._call(send)

    def download(self, target: Path) -> None:
        """Copy the object to a file on this machine."""

        def fetch(client: Any, where: dict[str, str]) -> None:
            with closing(client.get_object(**where)["Body"]) as body, target.open("wb") as file:
                shutil.copyfileobj(body, file, _BUFFER)

        self._call(fetch)

    def read_bytes(self) -> bytes:
        """Return the object's content."""
        return self._call(lambda client, where: client.get_object(**where)["Body"].read())

    def write_bytes(self, content: bytes) -> None:
        """Store an object with this content."""
        with self.open("wb") as file:
            file.write(content)

    def read_tagged(self) -> Tagged | None:
        """Return the object with its tag, or None if there is no such object."""

        def read(client: Any, where: dict[str, str]) -> Tagged:
            answer = client.get_object(**where)
            return Tagged(answer["Body"].read(), answer["ETag"])

        return self._call(read, none_for=[HTTPStatus.NOT_FOUND])

    def write_if(self, content: bytes, replacing: Tagged | None) -> bool:
        """Write the object only if it is still `replacing`, or still absent. Return whether it was."""
        condition = {"IfMatch": replacing.tag} if replacing else {"IfNoneMatch": "*"}
        refusals = [HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT]
        if replacing:
            refusals.append(HTTPStatus.NOT_FOUND)
        answer = self._call(
            lambda client, where: client.put_object(Body=content, **where, **condition), refusals
        )
        return answer is not None

    def unlink(self) -> None:
        """Remove the object, if there is one."""
        self._call(lambda client, where: client.delete_object(**where))

    def _call(self, call: Callable[[Any, dict[str, str]], Any], none_for: Sequence[int] = ()) -> Any:
        """Give `call` a client, and this object's bucket and key. It is repeated while it is throttled.

        The statuses in `none_for` are answers, and not failures.
        """
        for pause in _PAUSES:
            try:
                return self._call_once(call, none_for)
            except StorageError as error:
                if error.errno != errno.EAGAIN:
                    raise
            time.sleep(pause)
        return self._call_once(call, none_for)

    def _call_once(self, call: Callable[[Any, dict[str, str]], Any], none_for: Sequence[int]) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError

        client = _boto_client(_variables(), SILENCE, os.getpid())
        with storage_errors(self):
            try:
                return call(client, {"Bucket": self.bucket, "Key": self.key.partition("/")[2]})
            except ClientError as error:
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status in none_for:
                    return None
                raise OSError(f"HTTP status {status}: {error}") from error
            except BotoCoreError as error:
                raise OSError(repr(error)) from error


AnyPath = Path | S3Path


def any_path(given: "str | os.PathLike[str] | S3Path") -> AnyPath:
    """Return the folder or the s3:// address that a user has given."""
    text = str(given) if isinstance(given, S3Path) else os.fspath(given)
    in_s3 = re.fullmatch(r"s3:/+(.*)", text, re.IGNORECASE)  # `Path` makes one slash of two.
    if in_s3:
        names = [name for name in in_s3[1].split("/") if name]
        if len(names) < 2 or {".", ".."} & set(names):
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
    """Copy a file, and make the folders above its copy."""
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, S3Path) and isinstance(target, Path):
        source.download(target)
    elif isinstance(source, Path) and isinstance(target, S3Path):
        target.upload(source)
    else:
        with source.open("rb") as reader, target.open("wb") as writer:
            shutil.copyfileobj(reader, writer, _BUFFER)


def copy_tree(source: AnyPath, target: AnyPath) -> None:
    """Copy every file under a folder."""
    for name in files_under(source):
        copy_file(source / name, target / name)


def files_under(folder: AnyPath) -> list[str]:
    """Return the relative path of each file under a folder, at any depth."""
    if isinstance(folder, S3Path):
        return list(folder.files())
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]


def remove_tree(folder: AnyPath) -> None:
    """Remove a folder, if there is one."""
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
        return
    for found in folder.listing():
        S3Path(f"{folder.key}/{found.name}").unlink()


@contextmanager
def on_this_machine(folder: AnyPath) -> Iterator[Path]:
    """Give a folder itself or, if it is in S3, a copy that goes with the block."""
    if isinstance(folder, Path):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="kbexpand-") as scratch:
        copy_tree(folder, Path(scratch))
        yield Path(scratch)
