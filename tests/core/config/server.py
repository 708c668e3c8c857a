"""A small stand-in for the Hub on loopback: just the routes that the real client uses to push and to download."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_test"
USER = "me"


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)  # sha → {path: bytes}
    refs: dict = field(default_factory=dict)  # branch → sha
    messages: list = field(default_factory=list)

    def commit(self, ref, files):
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha], self.refs[ref] = files, sha
        return sha

    def sha(self, revision):
        return revision if revision in self.commits else self.refs.get(revision)

    def files(self, revision="main"):
        return self.commits[self.sha(revision)]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.requests = {}, []
        self.before_commit = lambda: None
        self.faults = {}  # a file's name, or "" for every request → 429, 500, "timeout" or "drop"
        self.is_mirror = False  # which has no error code for a missing file
        self.closed = threading.Event()

    def fault(self, path):
        return self.faults.get(path.rpartition("/")[2], self.faults.get(""))

    def server_close(self):
        self.closed.set()
        super().server_close()

    def add(self, repo_id, files, private=False):
        self.repos[repo_id] = Repo(private)
        self.repos[repo_id].commit("main", files)
        return self.repos[repo_id]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(b"" if self.drops else data)

    def route(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        self.server.requests.append(url.path)
        fault = self.server.fault(url.path)
        self.drops = fault == "drop"
        if fault == "timeout":
            return self.server.closed.wait(1)
        if fault and not self.drops:
            return self.reply({"error": "Something went wrong."}, fault)
        logged_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if url.path == "/api/validate-yaml":
            return self.reply({"errors": [], "warnings": []})
        if self.command == "POST" and not logged_in:
            return self.reply({"error": "Invalid username or password."}, 401)
        if url.path == "/api/repos/create":
            return self.create(json.loads(self.body))
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)(?:/(.+))?)?", url.path)
        repo_id, action, revision, path = match.groups() if match else (None,) * 4
        repo = self.server.repos.get(repo_id)
        if repo is None or (repo.private and not logged_in):
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        revision = unquote(revision or "main")
        if action == "branch":
            repo.refs.setdefault(revision, repo.refs["main"])
            return self.reply({})
        if (sha := repo.sha(revision)) is None:
            return self.reply({}, 404, X_Error_Code="RevisionNotFound")
        if action == "resolve":
            return self.download(sha, repo.commits[sha].get(unquote(path)))
        if action == "tree":
            files = {} if path else repo.commits[sha]
            return self.reply([{"type": "file", "path": name, "size": len(files[name]), "oid": sha} for name in files])
        if action == "preupload":
            paths = [file["path"] for file in json.loads(self.body)["files"]]
            return self.reply({"files": [{"path": p, "uploadMode": "regular", "shouldIgnore": False} for p in paths]})
        if action == "commit":
            return self.commit(repo_id, repo, revision, "create_pr" in parse_qs(url.query))
        return self.reply({"id": repo_id, "sha": sha, "siblings": [{"rfilename": name} for name in repo.commits[sha]]})

    do_GET = do_HEAD = do_POST = route

    def create(self, request):
        repo_id = f"{request.get('organization') or USER}/{request['name']}"
        known = repo_id in self.server.repos
        if not known:
            self.server.add(repo_id, {}, bool(request.get("private")) or request.get("visibility") == "private")
        self.reply({"url": f"{self.server.url}/{repo_id}"}, 409 if known else 200)

    def download(self, sha, data):
        if data is None and self.server.is_mirror:
            return self.reply(b"", 404)
        if data is None:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        self.reply(data, X_Repo_Commit=sha, ETag=f'"{hashlib.sha1(data).hexdigest()}"')

    def commit(self, repo_id, repo, revision, as_pull_request):
        self.server.before_commit()
        header, *added = (json.loads(line)["value"] for line in self.body.splitlines())
        if header.get("parentCommit", repo.sha(revision)) != repo.sha(revision):
            return self.reply({"error": "A commit has happened since."}, 412)
        files = repo.files(revision) | {x["path"]: base64.b64decode(x["content"]) for x in added if "content" in x}
        files = {path: data for path, data in files.items() if {"path": path} not in added}  # those are deleted
        sha = repo.commit("refs/pr/1" if as_pull_request else revision, files)
        repo.messages.append(header["summary"])
        page = f"{self.server.url}/{repo_id}"
        pull_request = {"pullRequestUrl": f"{page}/discussions/1"} if as_pull_request else {}
        self.reply({"commitUrl": f"{page}/commit/{sha}", "commitOid": sha, **pull_request})
