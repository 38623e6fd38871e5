"""What is patched: groups of positions, at points along the residual stream."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from unprior.engine import Site

ROLES = ("subject", "target", "query")
PAIRS = {f"{a} + {b}": (a, b) for at, a in enumerate(ROLES) for b in ROLES[at + 1 :]}
TRIPLET = "triplet"
GROUPS: dict[str, tuple[str, ...]] = {role: (role,) for role in ROLES} | PAIRS | {TRIPLET: ROLES}

RESIDUAL_SITES: tuple["Site", ...] = ("resid_pre", "resid_mid", "resid_post")


class Point(NamedTuple):
    site: "Site"
    layer: int

    def __str__(self) -> str:
        return f"{self.site} of layer {self.layer}"

    @property
    def depth(self) -> float:
        """In layers, from 0 at the embeddings."""
        return self.layer + RESIDUAL_SITES.index(self.site) / 2

    @property
    def names(self) -> list["Point"]:
        """A layer's `resid_pre` is also the `resid_post` of the layer below."""
        has_twin = self.site == "resid_pre" and self.layer > 0
        return [Point("resid_post", self.layer - 1), self] if has_twin else [self]
