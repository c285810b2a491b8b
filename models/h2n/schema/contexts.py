"""A context as it is passed on and logged: a vector, an object, or an object that also holds a vector."""

from typing import Any

# No caller's key can be this one, as text may not hold a NUL.
VECTOR_KEY = "\0"


def join_context(context: Any, vector: list[float] | None) -> Any:
    return context if vector is None else {**(context or {}), VECTOR_KEY: vector}


def split_context(joined: Any) -> tuple[Any, list[float] | None]:
    """The `context` and the `context_vector`, as the caller gave them."""
    if not isinstance(joined, dict) or VECTOR_KEY not in joined:
        return joined, None
    return {key: value for key, value in joined.items() if key != VECTOR_KEY} or None, joined[VECTOR_KEY]


def context_embedding(joined: Any) -> Any:
    """The context's vector, in whichever field it came, or None."""
    return joined.get(VECTOR_KEY) if isinstance(joined, dict) else joined
