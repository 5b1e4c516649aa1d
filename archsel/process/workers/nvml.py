"""Lists the GPUs through pynvml."""

import json
import sys
from typing import Any


def ask() -> dict[str, Any]:
    import pynvml  # here, so that a failed import is an answer too

    pynvml.nvmlInit()
    gpus = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
        gpus.append({"capability": major * 10 + minor, "name": pynvml.nvmlDeviceGetName(handle)})
    return {"gpus": gpus, "driver": pynvml.nvmlSystemGetDriverVersion()}


if __name__ == "__main__":
    try:
        result = ask()
    except Exception as error:
        result = {"error": f'"{error}"'}
    print(sys.argv[1] + json.dumps(result, default=bytes.decode), flush=True)
