"""Reading a connection's responses into place, without kafka-python's copies."""

import ssl
from functools import partial
from typing import Any

from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.protocol.frame import KafkaBytes
from kafka.protocol.schemas.fields.codecs import Int32

SIZE_BYTES = 4


def read_in_place(transport: Any) -> None:
    transport._sock_recv = partial(_receive, transport, [_Frame(SIZE_BYTES)])


class _Frame(KafkaBytes):
    """A response or its size, read from the socket into place, and decoded without a copy."""

    filled = 0

    def read(self, nbytes: int | None = None) -> Any:
        if nbytes is not None:
            return KafkaBytes.read(self, nbytes)
        return memoryview(self)[self.tell() :]  # type: ignore[no-untyped-call]


def _receive(transport: Any, arriving: list[_Frame]) -> tuple[list[_Frame], Exception | None]:
    """The responses that are complete. kafka-python's own loop reads 4 KiB at a time, and then
    copies each byte five times, which costs more than all our decoding. `arriving` holds the size
    of the next response, and then its body.
    """
    frames: list[_Frame] = []
    parser = transport._protocol.parser
    parser.receive_bytes = partial(_decode, parser)
    failure: Exception = KafkaConnectionError("socket disconnected")
    try:
        while count := transport._sock.recv_into(memoryview(arriving[-1])[arriving[-1].filled :]):
            arriving[-1].filled += count
            if arriving[-1].filled < len(arriving[-1]):
                continue
            if len(arriving) == 1:
                size = Int32.decode(arriving[0])
                parser._validate_frame_size(size)
                arriving.append(_Frame(size))
            else:
                frames.append(arriving.pop())
                arriving[0] = _Frame(SIZE_BYTES)
    except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return frames, None
    except InvalidReceiveError as error:
        return [], error
    except OSError as error:
        failure = KafkaConnectionError(error)
    # A broker's last words say why it hung up. The next read finds the connection closed again.
    return frames, None if frames else failure


def _decode(parser: Any, frames: list[_Frame]) -> list[Any]:
    return [parser._process_response(frame) for frame in frames]
