"""Line-by-line talk with QEMU over a socket pair, with a deadline on every read."""

import json
import select
import socket
import time
from typing import Any

from ..errors import ToolError


class Channel:
    def __init__(self) -> None:
        self._socket, self.far_end = socket.socketpair()
        self._pending = b""

    def send(self, line: str) -> None:
        self._socket.sendall(line.encode() + b"\n")

    def receive(self, timeout: float) -> str | None:
        """Return the next line, or None after `timeout`. Raises EOFError once QEMU is gone."""
        deadline = time.monotonic() + timeout
        while b"\n" not in self._pending:
            if not select.select([self._socket], [], [], max(0, deadline - time.monotonic()))[0]:
                return None
            try:
                data = self._socket.recv(65536)
            except ConnectionError:
                data = b""
            if not data:
                raise EOFError
            self._pending += data
        line, _, self._pending = self._pending.partition(b"\n")
        return line.decode(errors="replace").strip()

    def close(self) -> None:
        self._socket.close()
        self.far_end.close()


class Monitor(Channel):
    """QEMU's machine protocol, QMP."""

    _ANSWER_SECONDS = 30

    def execute(self, command: str, **arguments: object) -> Any:
        self.send(json.dumps({"execute": command, "arguments": arguments}))
        while (line := self.receive(self._ANSWER_SECONDS)) is not None:
            message = json.loads(line)
            if "return" in message:
                return message["return"]
            if "error" in message:
                raise ToolError(f"QEMU refused {command}: {message['error']['desc']}")
        raise ToolError(f"QEMU did not answer {command} in {self._ANSWER_SECONDS} s.")
