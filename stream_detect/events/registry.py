"""A client of a Confluent-compatible Schema Registry."""

import base64
import json
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from stream_detect.config.kafka import Registry, Tls, reveal
from stream_detect.config.tls import tls_context
from stream_detect.errors import UserError

TIMEOUT_SECONDS = 5
LARGEST_ANSWER = 16 << 20
MOST_REFERENCES = 1000
NOT_FOUND = range(40400, 40500)  # the registry's own codes, which a proxy's 404 lacks


class RegistryUnavailable(UserError):
    """The registry gave no answer about a schema. Decode the same records again later."""


class UnusableSchema(Exception):
    """The registry has no such schema, or it cannot be read. Its records are rejected."""


@dataclass(frozen=True)
class Schema:
    type: str  # AVRO, PROTOBUF or JSON
    text: str
    references: dict[str, str]  # the text of all that it refers to, by name


class RegistryClient:
    def __init__(self, settings: Registry) -> None:
        self._settings = settings
        secure = settings.url.startswith("https:")
        self._context = tls_context(settings.tls or Tls()) if secure else None

    def check(self) -> None:
        """Whether it answers and lets us in, by asking for a schema that cannot exist."""
        try:
            self._get("schemas/ids/0")
        except UnusableSchema:
            return

    def schema(self, identity: str) -> Schema:
        """`identity` is `ids/7` or `guids/...`."""
        root = self._get(f"schemas/{identity}")
        if (kind := root.get("schemaType") or "AVRO") == "PROTOBUF":
            query = "format=serialized&"  # descriptors, if the registry can, instead of source
            root = self._get(f"schemas/{identity}?{query[:-1]}")
        else:
            query = ""
        references: dict[str, str] = {}
        waiting = [] if kind == "JSON" else list(root.get("references") or ())
        while waiting and len(references) < MOST_REFERENCES:
            each = waiting.pop()
            if each["name"] not in references:
                subject, version = quote(each["subject"], safe=""), int(each["version"])
                found = self._get(f"subjects/{subject}/versions/{version}?{query}deleted=true")
                references[each["name"]] = found["schema"]
                waiting += found.get("references") or ()
        return Schema(kind, root["schema"], references)

    def _get(self, path: str) -> dict[str, Any]:
        request = Request(f"{self._settings.url.rstrip('/')}/{path}")
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if authorization := self._authorization():
            request.add_unredirected_header("Authorization", authorization)
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._context) as response:
                answer = _parsed(response.read(LARGEST_ANSWER))
        except HTTPError as error:
            raise self._refusal(error) from None
        except (OSError, HTTPException) as error:
            raise self._unavailable(
                f"cannot be reached: {getattr(error, 'reason', error)}"
            ) from None
        except ValueError:  # its text would quote the header
            raise self._unavailable("cannot be asked: check its `url` and `token`") from None
        if not isinstance(answer.get("schema"), str):
            raise self._unavailable("answers with something other than a schema; check its `url`")
        return answer

    def _authorization(self) -> str | None:
        settings = self._settings
        if settings.username:
            pair = f"{settings.username}:{reveal(settings.password)}"
            return f"Basic {base64.b64encode(pair.encode()).decode()}"
        return f"Bearer {reveal(settings.token)}" if settings.token else None

    def _refusal(self, error: HTTPError) -> Exception:
        try:
            with error:
                code = _parsed(error.read(LARGEST_ANSWER)).get("error_code")
        except (OSError, HTTPException):
            code = None
        if error.code == 404 and code in NOT_FOUND:
            return UnusableSchema("the registry does not have it")
        advice = "`username`, `password` or `token`" if error.code in (401, 403) else "`url`"
        return self._unavailable(
            f"answers {error.code}" + f"; check its {advice}" * (error.code < 500)
        )

    def _unavailable(self, problem: str) -> RegistryUnavailable:
        return RegistryUnavailable(f"the Schema Registry at {self._settings.url} {problem}")


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        answer = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}
