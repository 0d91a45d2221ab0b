"""A server on loopback that speaks OpenAI's chat completions, and takes what it says from a script."""

import json
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

Message = dict[str, Any]
PROMPT_TOKENS = 10


@dataclass
class Call:
    tool: str
    arguments: dict[str, object]


class Refusal(Exception):
    """Raised by a script before its first piece, to answer with this HTTP status."""


Script = Callable[[list[Message]], Iterable[str | Call]]
"""Gives the reply to a conversation. Each piece counts as one token."""


def tool_results(messages: list[Message]) -> list[str]:
    return [message["content"] for message in messages if message["role"] == "tool"]


class Provider(ThreadingHTTPServer):
    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Completion)
        self.script = script
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Message] = []
        self.billed_tokens = 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Completion(BaseHTTPRequestHandler):
    server: Provider

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        try:
            pieces = self.server.script(request["messages"])
        except Refusal as refusal:
            self.send_error(refusal.args[0])
            return
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        # The caller may have been killed.
        with suppress(ConnectionError):
            self._reply(pieces, bool(request.get("stream")))

    def _reply(self, pieces: Iterable[str | Call], streams: bool) -> None:
        text, count = "", 0
        calls: list[Message] = []
        self.server.billed_tokens += PROMPT_TOKENS
        for piece in pieces:
            count += 1
            self.server.billed_tokens += 1
            if isinstance(piece, str):
                text += piece
            else:
                function = {"name": piece.tool, "arguments": json.dumps(piece.arguments)}
                calls.append(
                    {"index": len(calls), "id": uuid4().hex, "type": "function", "function": function}
                )
            if streams:
                self._send(
                    {"delta": {"content": piece} if isinstance(piece, str) else {"tool_calls": calls[-1:]}}
                )
        message = {"role": "assistant", "content": text, "tool_calls": calls}
        end = {"delta": {}} if streams else {"message": message}
        usage = {
            "prompt_tokens": PROMPT_TOKENS,
            "completion_tokens": count,
            "total_tokens": PROMPT_TOKENS + count,
        }
        self._send({**end, "finish_reason": "tool_calls" if calls else "stop"}, usage=usage)

    def _send(self, choice: Message, **more: object) -> None:
        kind = "chat.completion.chunk" if "delta" in choice else "chat.completion"
        heading = {"id": "reply", "object": kind, "created": 1, "model": "scripted"}
        text = json.dumps({**heading, "choices": [{"index": 0, **choice}], **more})
        self.wfile.write((f"data: {text}\n\n" if "delta" in choice else text).encode())
