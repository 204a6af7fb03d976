"""Train the miniature models. `unet` and `decoder` need `vae` first; the others stand alone."""

import argparse
import random
from pathlib import Path

import torch

from pipeline.miniature.training import captioner, scorer, unet, vae

TRAINERS = {
    "vae": vae.train,
    "unet": unet.train,
    "decoder": vae.refine_decoder,
    "scorer": scorer.train,
    "captioner": captioner.train,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--steps", type=int, help="in place of each model's own step count")
    options = parser.parse_args()
    torch.set_flush_denormal(True)
    for name in options.only:
        random.seed(0)
        torch.manual_seed(0)
        print(f"Training {name}", flush=True)
        TRAINERS[name](options.folder, **({"steps": options.steps} if options.steps else {}))
