"""`run_job`: the one way from a file to its translation, for the command and for Python."""

from ..formats import FORMATS, Flagged
from .documents import run_document
from .job import Job
from .lines import run_lines
from .worker import Worker


def run_job(job: Job, worker: Worker, *, keeps_flags: bool = False) -> Flagged:
    """On the first rank. A file of lines may be of any length, so its flags are returned only with `keeps_flags`."""
    job.check()
    return run_document(job, worker) if job.format in FORMATS else run_lines(job, worker, keeps_flags)
