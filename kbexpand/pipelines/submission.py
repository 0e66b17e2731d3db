"""Commands as jobs on a Ray cluster, where they outlive the terminal."""

import asyncio
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from kbexpand.pipelines.cluster import token_error
from kbexpand.records.errors import InputError


class Jobs:
    """The jobs of one cluster."""

    def __init__(self, address: str | None) -> None:
        variables = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")
        address = address or next(filter(None, map(os.environ.get, variables)), None)
        if not address:
            raise InputError("no cluster is named. Give --address http://HEAD:8265, or set RAY_ADDRESS.")
        self.address = address
        for name in variables:  # Ray lets these override its argument.
            os.environ.pop(name, None)
        with self._explained():
            self._client = JobSubmissionClient(address)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise token_error(self.address, error.message) from None
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(
                f"the cluster at {self.address} said: {error} Check the address, and `kbexpand job list`."
            ) from None

    def submit(self, command: Sequence[str]) -> str:
        """Start a command of ours there, and return its job's id."""
        entrypoint = shlex.join(["python", "-m", "kbexpand", *command])  # A shell runs it.
        with self._explained():
            return self._client.submit_job(entrypoint=entrypoint)

    def follow(self, job: str, write: Callable[[str], object]) -> JobDetails:
        """Pass on its output from the beginning, until it ends."""

        async def tail() -> None:
            async for text in self._client.tail_job_logs(job):
                write(text)

        with self._explained():
            self._client.get_job_info(job)
            asyncio.run(tail())
            return self._client.get_job_info(job)

    def stop(self, job: str) -> JobDetails:
        """Stop a job, and wait for its end."""
        with self._explained():
            self._client.stop_job(job)
        return self.follow(job, lambda _: None)

    def all(self) -> list[JobDetails]:
        """Return the submitted jobs, oldest first."""
        with self._explained():
            jobs = [job for job in self._client.list_jobs() if job.submission_id]
        return sorted(jobs, key=lambda job: job.start_time or 0)
