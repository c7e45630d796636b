"""Reading a connection's responses into place, without kafka-python's copies."""

import ssl
from functools import partial
from typing import Any

import numpy as np
from kafka.errors import InvalidReceiveError, KafkaConnectionError

SIZE_BYTES = 4


def read_in_place(transport: Any) -> None:
    transport._sock_recv = partial(_receive, transport, [_Frame(SIZE_BYTES)])


class _Frame:
    """A response or its size, read from the socket into place, and decoded without a copy."""

    def __init__(self, size: int) -> None:
        self.content = np.empty(size, np.uint8).data  # a bytearray would be filled with zeros first
        self.filled = self._at = 0

    def read(self, size: int | None = None) -> bytes | memoryview:
        if size is None:
            return self.content[self._at :]
        self._at += size
        return bytes(self.content[self._at - size : self._at])

    def tell(self) -> int:
        return self._at

    def seek(self, position: int) -> None:
        self._at = position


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
        while count := transport._sock.recv_into(arriving[-1].content[arriving[-1].filled :]):
            arriving[-1].filled += count
            if arriving[-1].filled < len(arriving[-1].content):
                continue
            if len(arriving) == 1:
                size = int.from_bytes(arriving[0].content, signed=True)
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
