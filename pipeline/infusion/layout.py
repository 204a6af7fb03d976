"""Where and when each control acts (Eq. 7), for one size of frame."""

from collections.abc import Sequence
from typing import Literal

from pipeline.infusion.method import Method
from pipeline.infusion.sites import Site

Action = Literal["inject", "fuse"]


class Layout:
    def __init__(self, sites: Sequence[Site], height: int, width: int) -> None:
        """`height` and `width` are the latent's."""
        self.sites = sites
        self.grids = {site.level: (-(-height // 2**site.level), -(-width // 2**site.level)) for site in sites}
        outer = [site for site in sites if site.kind == "cross" and site.part != "middle"]
        self.mask_level = min((site.level for site in outer), key=lambda level: abs(min(self.grids[level]) - 16))
        self.mask_sites = {site for site in outer if site.level == self.mask_level}

    def action(self, method: Method, step: int, site: Site) -> Action | None:
        """What an edit does with the source's features at this step and site, if it reads them at all."""
        if site.kind == "features":
            return "inject" if step in method.feature_steps and site.index < method.feature_layers else None
        if site.kind == "cross":
            return "fuse" if step in method.fusion_steps and method.cross_fusion else None
        if step in method.key_value_steps and site.part == "decoder":
            return "inject"
        skipped = method.self_fusion == "off" or (method.self_fusion == "coarse" and site.level < self.mask_level - 1)
        return "fuse" if step in method.fusion_steps and not skipped else None

    def read_by(self, methods: Sequence[Method]) -> set[tuple[int, Site]]:
        """The steps and sites whose source features some edit reads."""
        return {
            (step, site)
            for method in set(methods)
            for step in method.source_steps
            for site in self.sites
            if self.action(method, step, site)
        }

    def elements(self, site: Site) -> int:
        """The size of one frame's features at a site."""
        height, width = self.grids[site.level]
        return height * width * site.channels
