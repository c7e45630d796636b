"""Posting JSON to a URL that may hold a secret."""

import base64
import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from stream_detect.errors import UserError

TIMEOUT_SECONDS = 10
WORTH_RETRYING = (408, 425, 429)
ABOUT_THE_BODY = (400, 413, 422)


class Unavailable(Exception):
    """The receiver cannot take anything now, but may later."""


class Refused(UserError):
    """The receiver will not take this body."""


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib follows a redirect with a GET, which would succeed without the alert."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class Endpoint:
    def __init__(self, url: str, authorization: str | None = None, path: str = "") -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not _plain(url) or " " in url:
            raise UserError("a URL must look like http[s]://HOST:PORT/PATH, with no spaces")
        host = parts.netloc.rpartition("@")[2]
        if path and not parts.path.endswith(path):
            parts = parts._replace(path=parts.path.rstrip("/") + path)
        # Paths and queries of webhooks are often secrets, so messages show only the origin.
        self.origin = f"{parts.scheme}://{host}"
        self.url = parts._replace(netloc=host, fragment="").geturl()
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            authorization = "Basic " + base64.b64encode(login.encode()).decode()
        if authorization and not _plain(authorization):
            raise UserError("the authorization must be one line of ASCII")
        self._headers = {"Authorization": authorization} if authorization else {}
        # Left to itself, urllib would load the system's certificates again for every request.
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context())
        self._opener = urllib.request.build_opener(NoRedirects, https)

    def post(self, body: object, headers: Mapping[str, str] | None = None) -> None:
        fixed = {"Content-Type": "application/json", "User-Agent": "stream-detect"}
        request = urllib.request.Request(
            self.url, msgspec.json.encode(body), {**fixed, **(headers or {}), **self._headers}
        )
        try:
            self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            error.close()
            raise self._failure(error.code) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                cause = f"{cause.verify_message}; SSL_CERT_FILE can name an authority to trust"
            raise Unavailable(f"{self.origin}: {cause}") from None

    def _failure(self, status: int) -> Exception:
        answer = f"{self.origin} answered {status} {http.client.responses.get(status, '')}".strip()
        if status >= 500 or status in WORTH_RETRYING:
            return Unavailable(answer)
        kind = Refused if status in ABOUT_THE_BODY else UserError
        return kind(f"{answer}. Check the URL and the credentials; nothing is lost.")


def _plain(text: str) -> bool:
    return text.isascii() and text.isprintable()
