"""A file from start to end: memory, update, resume, progress, the summary and the review list. No torch."""

from .api import translate_file
from .job import Job
from .runner import run_job
from .summary import FlagSummary
from .worker import Worker

__all__ = ["FlagSummary", "Job", "Worker", "run_job", "translate_file"]
