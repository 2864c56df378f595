"""A server on loopback, for faults and for the replies that vLLM documents."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "org/tiny-chat"


@dataclass
class Raw:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


HANG_UP = Raw(0)


@dataclass
class Call:
    path: str
    body: dict
    headers: dict

    @property
    def text(self):
        return self.body["messages"][-1]["content"] if "messages" in self.body else ""

    @property
    def is_probe(self):
        return self.text in ("", "Reply with the word OK.")


def chat(content, finish="stop", tokens=3, **fields):
    message = {"role": "assistant", "content": content, **fields}
    usage = {"prompt_tokens": 9, "completion_tokens": tokens}
    return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


class Fake(ThreadingHTTPServer):
    """`reply` answers items, and `routes` everything, by path. Either gives JSON or a `Raw`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.calls = []
        self.reply = lambda call: chat("Here is how it is done.")
        self.routes = {
            "/v1/models": lambda call: {"data": [{"id": MODEL}]},
            "/v1/chat/completions": lambda call: chat("OK") if call.is_probe else self.reply(call),
        }
        self.base = f"http://127.0.0.1:{self.server_port}/v1"
        self.spec = f"{self.base}#{MODEL}"
        self.key_variable = f"AUDIT_API_KEY_127_0_0_1_{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def asked(self):
        return [call.text for call in self.calls if not call.is_probe]

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.path, json.loads(sent or "{}"), dict(self.headers))
        self.server.calls.append(call)
        answer = self.server.routes.get(self.path, lambda call: Raw(404))(call)
        if answer is HANG_UP:
            return
        raw = answer if isinstance(answer, Raw) else Raw(200, answer)
        body = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
        with suppress(ConnectionError):
            self.send_response(raw.status)
            for name, value in (raw.headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def serve_like_vllm(fake, model, tokenizer, *, tokenises):
    """Prompt log-probabilities from a plain forward pass, in vLLM's layout."""
    import torch

    lock = threading.Lock()

    def tokenize(call):
        body = call.body
        text, special = body.get("prompt"), body.get("add_special_tokens", "prompt" in body)
        with lock:
            if text is None:
                text = tokenizer.apply_chat_template(
                    body["messages"], tokenize=False, add_generation_prompt=True
                )
            return {"tokens": tokenizer(text, add_special_tokens=special)["input_ids"]}

    def completions(call):
        prompt = call.body["prompt"]
        ids = tokenize(call)["tokens"] if isinstance(prompt, str) else prompt
        with lock, torch.no_grad():
            table = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        whole = [*ids, int(table[-1].argmax())]
        names = tokenizer.convert_ids_to_tokens
        tops = [
            {names(token): float(row[token]) for token in (own, int(row.argmax()))}
            for row, own in zip(table, whole[1:], strict=True)
        ]
        logprobs = {
            "tokens": names(whole),
            "token_logprobs": [None, *(float(table[at, t]) for at, t in enumerate(whole[1:]))],
            "top_logprobs": [None, *tops],
        }
        choice = {"text": "", "finish_reason": "length"}
        choice["logprobs"] = logprobs if call.body.get("echo") else None
        return {"choices": [choice], "usage": {"prompt_tokens": len(ids), "completion_tokens": 1}}

    fake.routes["/v1/completions"] = completions
    if tokenises:
        fake.routes["/tokenize"] = tokenize
        fake.routes["/detokenize"] = lambda call: {"prompt": tokenizer.decode(call.body["tokens"])}
