"""The store for S3 and servers like it: an object a commit, made by a conditional put."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from botocore import exceptions  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]
from botocore.parsers import ResponseParserError  # type: ignore[import-untyped]
from botocore.session import Session  # type: ignore[import-untyped]

from eventlog.errors import BadInput, StoreError
from eventlog.masking import mask
from eventlog.stores.base import Unavailable
from eventlog.stores.objects import PIECE_BYTES, Bucket, ObjectStore
from eventlog.stores.urls import Address, check_options

_EXAMPLE = "s3://BUCKET/PREFIX"
_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_PLACE = "Check the network, AWS_ENDPOINT_URL and AWS_DEFAULT_REGION."
_SLOW_DOWN = ("SlowDown", "TooManyRequests", "Throttling", "RequestLimitExceeded")
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    ResponseParserError,
)


def from_url(url: str) -> ObjectStore:
    address = Address.parse(url)
    endpoint = address.options.get("endpoint")
    if address.user or address.password or "@" in (endpoint or ""):
        raise BadInput("an s3:// URL cannot hold credentials", f"{_CREDENTIALS}.")
    check_options(address.options, ("endpoint", "region"), f"{_EXAMPLE}?endpoint=https://HOST")
    address.place = "/".join(filter(None, address.place.split("/")))
    name, _, prefix = address.place.partition("/")
    if not re.fullmatch(r"[\w.-]{1,255}", name, re.ASCII):
        raise BadInput(f"{address} names no bucket", f"Write it as {_EXAMPLE}.")
    bucket = S3Bucket(str(address), name, prefix, endpoint, address.options.get("region"))
    return ObjectStore(bucket, str(address), f"s3://{bucket.server}/{address.place}")


class S3Bucket(Bucket):
    readers = 16
    shared_bytes = PIECE_BYTES // 2

    def __init__(
        self, url: str, name: str, prefix: str, endpoint: str | None, region: str | None
    ) -> None:
        self._url, self._name, self._prefix = url, name, f"{prefix}/" if prefix else ""
        try:
            self._client = _client(endpoint, region, self.readers)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise StoreError(
                f"cannot use {url}: {mask(str(error))}", "Check the AWS_* variables and ~/.aws."
            ) from None
        host = self._client.meta.endpoint_url.partition("://")[2].rpartition("@")[2].rstrip("/")
        self.server = "aws" if host.endswith(".amazonaws.com") else host

    def create(self, objects: Mapping[str, bytes]) -> int:
        with self._translating():
            for made, (name, content) in enumerate(objects.items()):
                try:
                    self._client.put_object(
                        Bucket=self._name, Key=self._prefix + name, Body=content, IfNoneMatch="*"
                    )
                except exceptions.ClientError as error:
                    if _status(error) != 412:
                        raise
                    return made
        return len(objects)

    def get(self, name: str, offset: int = 0) -> bytes | None:
        span = f"bytes={offset}" if offset < 0 else f"bytes={offset}-{offset + PIECE_BYTES - 1}"
        with self._translating():
            try:
                reply = self._client.get_object(
                    Bucket=self._name, Key=self._prefix + name, Range=span
                )
            except exceptions.ClientError as error:
                if _code(error) == "NoSuchKey":
                    return None
                if _status(error) != 416:
                    raise
                return b""
            content: bytes = reply["Body"].read()
        return content if "ContentRange" in reply else content[offset:][:PIECE_BYTES]

    def list(self, folder: str, after: str) -> Iterator[str]:
        # Most callers want only the first few.
        page: dict[str, Any] = {"StartAfter": self._prefix + after, "MaxKeys": 128}
        while True:
            with self._translating():
                reply = self._client.list_objects_v2(
                    Bucket=self._name, Prefix=f"{self._prefix}{folder}/", **page
                )
            yield from (entry["Key"][len(self._prefix) :] for entry in reply.get("Contents", ()))
            if not reply.get("IsTruncated"):
                return
            page = {"ContinuationToken": reply["NextContinuationToken"]}

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            raise self._refusal(error) from None
        except exceptions.SSLError as error:
            kind = StoreError if "CERTIFICATE" in str(error) else Unavailable
            raise kind(f"cannot reach {self._url}: {mask(str(error))}", _PLACE) from None
        except _NETWORK_ERRORS as error:
            why = "the connection failed" if "\n" in str(error) else mask(str(error))
            raise Unavailable(f"cannot reach {self._url}: {why}", _PLACE) from None
        except exceptions.BotoCoreError as error:
            raise StoreError(
                f"cannot use {self._url}: {mask(str(error))}", f"{_CREDENTIALS}."
            ) from None

    def _refusal(self, error: exceptions.ClientError) -> StoreError:
        """Only the code is passed on: a server's own words may quote the request's credentials."""
        status, code = _status(error), _code(error)
        message = f"{self._url} answered {status} {code if code != str(status) else ''}".rstrip()
        if status == 429 or code in _SLOW_DOWN:
            wait = error.response["ResponseMetadata"].get("HTTPHeaders", {}).get("retry-after", "")
            seconds = int(wait) if wait.isdecimal() else 1
            return Unavailable(message, "It limits the rate of requests: try later.", seconds)
        if status == 501:
            return StoreError(
                f"{message}: it does not honour conditional writes",
                "Upgrade the server, or use another store.",
            )
        # 409 is a race that is not decided yet.
        if status >= 500 or status in (408, 409) or code == "RequestTimeout":
            return Unavailable(message, "Try again later.")
        if code == "NoSuchBucket":
            return StoreError(message, f"Create the bucket {self._name}, or check its name.")
        if code == "SignatureDoesNotMatch":
            return StoreError(message, "The secret key is wrong. Check AWS_SECRET_ACCESS_KEY.")
        if status in (401, 403) or "Token" in code:
            return StoreError(
                message, f"{_CREDENTIALS}, with s3:GetObject, s3:PutObject and s3:ListBucket."
            )
        return StoreError(message, _PLACE)


def _client(endpoint: str | None, region: str | None, connections: int) -> Any:
    session = Session()
    # Times are not used, and parsing them is most of the cost of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    config = Config(
        retries={"total_max_attempts": 1},  # only the log knows when a repeat is safe
        connect_timeout=10,
        read_timeout=30,
        max_pool_connections=connections,
        # Seals cover the bytes already, and many servers lack the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    region = region or os.environ.get("AWS_REGION") or None
    return session.create_client("s3", region, endpoint_url=endpoint, config=config)


def _status(error: exceptions.ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _code(error: exceptions.ClientError) -> str:
    return re.sub(r"\W", "", error.response.get("Error", {}).get("Code") or "")[:60]
