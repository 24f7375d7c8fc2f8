"""What one image may cost, and the error that sets it aside."""

import math
from dataclasses import dataclass

from widemargin.core.errors import InputError


class UnusableImage(InputError):
    """Its message is the reason why one image was set aside."""


@dataclass(frozen=True)
class Limits:
    """Bounds on reading images.

    Attributes
    ----------
    max_mb : float
        The largest file or download.
    max_megapixels : float
        The largest picture, which is checked before it is decoded.
    timeout : float
        Seconds for one whole download, with its redirects.
    rate : float
        Requests a second, over the whole job.
    allow_private : bool
        Whether downloads may reach loopback, private and other addresses that are not public.
    """

    max_mb: float = 64.0
    max_megapixels: float = 80.0
    timeout: float = 30.0
    rate: float = 20.0
    allow_private: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name != "allow_private" and not 0 < value < math.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}")
        if not isinstance(self.allow_private, bool):  # the text "false" must not open the network
            raise InputError(f"allow_private must be true or false, not {self.allow_private!r}")

    @property
    def max_bytes(self) -> int:
        return int(self.max_mb * 2**20)

    @property
    def too_large(self) -> UnusableImage:
        return UnusableImage(f"larger than {self.max_mb:g} MB")

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise self.too_large
