"""A typed client for a Relatum server, in a blocking and an async form."""

from relatum.client.clients import AsyncClient, Client
from relatum.client.replies import ApiError, Unreachable
from relatum.values import objects_from_arrays

__all__ = ["ApiError", "AsyncClient", "Client", "Unreachable", "objects_from_arrays"]
