#!/usr/bin/env python3
"""Write the TTIR that `warploom bench` and `warploom demo` bundle. Needs Triton 3.6.0 and no GPU.

It is the corpus `matmul` kernel as Triton's JIT specialises it for the dense shapes: bf16, both operands contiguous
along K, and every size a multiple of 16. The shapes differ in nothing else that the JIT looks at.
"""

import numpy as np

from common import TILES

# isort: split
import cases
import frontend


def main() -> None:
    for tile in TILES:
        case = cases.matmul(np.random.default_rng(0), cases.bf16, cases.bf16, 0, "NT", (32, 32, 32), tile.block,
                            num_warps=tile.warps, num_stages=tile.stages)
        tile.bundled_ttir.write_text(frontend.without_folders(frontend.compile_case(case, 90).asm["ttir"]))


if __name__ == "__main__":
    main()
