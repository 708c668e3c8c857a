"""`ServerOptions`: where a server listens, and how much it takes."""

from dataclasses import dataclass

from hf_lengthreward.core.declarations import TEXT, Whole, check_options, option

KEY_VARIABLE = "HF_LENGTHREWARD_API_KEY"


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    api_key: str = ""  # no flag sets it, since every user of a machine can read a command line

    host: str = option("127.0.0.1", TEXT, f"the address to listen on; for a public one, set {KEY_VARIABLE}", "ADDRESS")
    port: int = option(5000, Whole(0, 65535), "the port to listen on; 0 takes a free one", "N")
    max_request_bytes: int = option(1_000_000, Whole(), "a larger request gets the status 413", "N")
    max_requests: int = option(64, Whole(), "while so many are unanswered, a further one gets the status 429", "N")

    def __post_init__(self) -> None:
        check_options(self)
