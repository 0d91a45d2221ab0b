"""Makes an agent of Pydantic AI durable: `Agent(..., capabilities=[WeirDurability()])`.

It needs the extra `pydantic-ai`. Nothing else in the SDK imports it.
"""

from weir.pydantic_ai._capability import WeirDurability
from weir.pydantic_ai._context import current_step

__all__ = ["WeirDurability", "current_step"]
