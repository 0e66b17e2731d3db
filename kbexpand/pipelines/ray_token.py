"""The token that a Ray cluster asks of every node and client. It is not the service's KBEXPAND_TOKEN."""

from ray.exceptions import AuthenticationError

from kbexpand.records.errors import InputError


def token_error(address: str, error: AuthenticationError) -> InputError:
    """Ray's first sentence is the cause, and the rest is advice that leaves out RAY_AUTH_TOKEN."""
    cause = error.message.splitlines()[0].split(". ")[0].rstrip(".")
    return InputError(
        f"the cluster at {address} needs the right Ray token ({cause}). Set RAY_AUTH_TOKEN to what "
        "`ray get-auth-token` prints on its head. RAY_AUTH_MODE must be the same here as there."
    )
