"""wrapt's proxy, typed alike in each of its versions. Own attributes start with `_self_`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    class ObjectProxy:
        __wrapped__: Any

        def __init__(self, wrapped: object) -> None: ...

else:
    from wrapt import ObjectProxy

__all__ = ["ObjectProxy"]
