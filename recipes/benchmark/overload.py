"""Overload a local server with good requests, bad ones and hang-ups. Check each reply, and watch the memory.

OMP_NUM_THREADS=1 python -m recipes.benchmark.overload --source news.en
"""

import argparse
import html
import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from tabulate import tabulate

from hf_lengthreward.text.readers.lines import read_lines

from .local_server import PAIR, T5, LocalServer, body_for, local_server

KINDS = {"text": 50, "list": 8, "long list": 1, "html": 8, "file": 5, "hang-up": 15, "bad": 10, "too large": 3}
BUSY = 429


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", required=True)
    parser.add_argument("--model", default=T5)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--clients", type=int, default=96)
    parser.add_argument("--lines", type=int, default=100, help="each is first translated alone, to know its answer")
    args = parser.parse_args()
    with local_server(args.model) as server, ThreadPoolExecutor(args.clients) as pool:
        answers = {text: server.translate(text) for text in read_lines(args.source)[: args.lines]}
        rows, end = [["before", *_usage(server, 1)]], time.monotonic() + 60 * args.minutes
        clients = [pool.submit(_client, server, answers, random.Random(seed), end) for seed in range(args.clients)]
        rows += [[f"minute {minute + 1}", *_usage(server, 60)] for minute in range(args.minutes)]
        outcomes = sum((client.result() for client in clients), Counter[tuple[str, str]]())
        time.sleep(1)
        rows.append(["after", *_usage(server, 1)])
    print(tabulate(rows, ["", "most MB", "most threads", "most open files", "load average"], "github", floatfmt=".1f"))
    print(tabulate(sorted((*key, count) for key, count in outcomes.items()), ["request", "outcome", "count"], "github"))


def _usage(server: LocalServer, seconds: int) -> list:
    process, samples = server.process, []
    for _ in range(seconds):
        samples.append((process.memory_info().rss // 10**6, process.num_threads(), process.num_fds()))
        time.sleep(1)
    return [*map(max, zip(*samples, strict=True)), os.getloadavg()[0]]


def _client(server: LocalServer, answers: dict[str, str], draw: random.Random, end: float) -> Counter[tuple[str, str]]:
    outcomes = Counter[tuple[str, str]]()
    while time.monotonic() < end:
        (kind,) = draw.choices(list(KINDS), list(KINDS.values()))
        try:
            outcome = _request(kind, server, answers, draw)
        except OSError as error:
            outcome = f"WRONG: {type(error).__name__}"
        outcomes[kind, outcome] += 1
        if outcome != "its own answer":
            time.sleep(draw.uniform(0.5, 1.5))
    return outcomes


def _request(kind: str, server: LocalServer, answers: dict[str, str], draw: random.Random) -> str:
    texts = draw.sample(
        list(answers), {"list": 4, "file": 3, "long list": 40, "hang-up": draw.choice([1, 40])}.get(kind, 1)
    )
    if kind == "hang-up":
        with server.connect() as connection:
            connection.request("POST", "/translate", body_for(texts), {"Content-Type": "application/json"})
            time.sleep(draw.uniform(0, 5))
        return "hung up"
    if kind in ("bad", "too large"):
        bad = [b"{", body_for(7), body_for(texts, target="xx"), body_for("\ud800"), draw.randbytes(100)]
        status, _ = server.ask("/translate", draw.choice(bad) if kind == "bad" else body_for("a" * 1_100_000))
        return _refusal(status, 400 if kind == "bad" else 413)
    if kind == "file":
        status, reply = server.ask("/translate_file", _upload("\n".join(texts)), "multipart/form-data; boundary=part")
    elif kind == "html":
        status, reply = server.ask("/translate", body_for([f"<p>{html.escape(texts[0])}</p>"], format="html"))
    else:
        status, reply = server.ask("/translate", body_for(texts))
    if status != 200:
        return _refusal(status)
    if kind == "file":
        found = server.ask(urlsplit(json.loads(reply)["translatedFileUrl"]).path)[1].decode().splitlines()
    else:
        found = json.loads(reply)["translatedText"]
        found = [html.unescape(found[0].removeprefix("<p>").removesuffix("</p>"))] if kind == "html" else found
    is_own = [each.split() for each in found] == [answers[text].split() for text in texts]
    return "its own answer" if is_own else "WRONG: another answer"


def _refusal(status: int, *expected: int) -> str:
    return f"refused with {status}" if status in (BUSY, *expected) else f"WRONG: {status}"


def _upload(text: str) -> bytes:
    parts = {f'name="{name}"': value for name, value in PAIR.items()} | {'name="file"; filename="a.txt"': text}
    fields = (f"--part\r\nContent-Disposition: form-data; {name}\r\n\r\n{value}\r\n" for name, value in parts.items())
    return "".join([*fields, "--part--\r\n"]).encode()


if __name__ == "__main__":
    main()
