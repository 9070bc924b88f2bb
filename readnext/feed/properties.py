"""The limits of an article's properties, whichever way they come."""

from typing import Annotated

from msgspec import Meta

MAX_PROPERTIES = 20
_LARGEST = 2**53

PropertyName = Annotated[str, Meta(max_length=50, pattern="^[^-:|][^:|]*$")]
Properties = Annotated[
    dict[
        PropertyName,
        Annotated[str, Meta(max_length=200)]
        | Annotated[int, Meta(ge=-_LARGEST, le=_LARGEST)]
        | Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
        | bool,
    ],
    Meta(max_length=MAX_PROPERTIES, description="Your own, for filters.", examples=[{"paywall": True}]),
]
