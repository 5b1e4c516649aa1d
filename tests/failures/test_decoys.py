"""Each cause that a message tells is found in the tool's own words, and not in a source that quotes them."""

import pytest

from archsel.failures.causes import IN_MESSAGES
from archsel.failures.failure import Failure

SAID = {
    "nvcc refuses the host compiler": "host_config.h:1:2: error: #error -- unsupported GNU version! Use 14.",
    "nvcc finds no host compiler": "nvcc fatal   : Failed to preprocess host compiler properties.",
    "the toolkit's parts are from different releases": "ptxas k.ptx, line 9; fatal : Unsupported .version 9.1",
    "glibc is too new for the toolkit": 'm.h(7): error: exception specification is incompatible with that of "cospi"',
    "an instruction needs an `a` target": "ptxas error : Instruction 'wgmma' not supported on .target 'sm_90'",
    "the code needs a newer GPU, as bf16 does": "ptxas error : Feature 'cp.async' requires .target sm_80 or higher",
}


@pytest.mark.parametrize("row", IN_MESSAGES, ids=lambda row: row.cause)
def test_a_cause_and_its_decoy(row):
    said = SAID[row.cause]
    decoy = f'k.cu(1): error: identifier "typo" is undefined\n  int x = typo; // {said}\n          ^\n'
    found, decoyed = (row.find(Failure(text, ["-arch=sm_75"], (13, 0), {})) for text in (said, decoy))
    assert (found.code, decoyed) == (row.code, None)
