"""A program as it was written for 1.0.0. It must never be edited."""

import json
import subprocess
import sys
import warnings

import archsel


def command(*arguments):
    result = subprocess.run([sys.executable, "-m", "archsel", *arguments], capture_output=True, text=True)
    return result.returncode, result.stdout


plan = archsel.select(default="7.0 8.0 9.0 12.0+PTX", variable="MINE", minimum="7.5", prefer="9.0a", cuda="13.0")
assert isinstance(plan, archsel.Plan) and isinstance(plan.targets[0], archsel.Target)
assert [str(target) for target in plan.targets] == ["sm_80", "sm_90a", "sm_120", "compute_120"]
assert plan.flags(threads=2)[-2:] == ["-gencode=arch=compute_120,code=compute_120", "--threads=2"]
assert plan.format("torch") == "8.0;9.0a;12.0+PTX" and plan.format("cmake") == "80-real;90a-real;120-real;120-virtual"
assert (plan.source, str(plan.toolkit.version), plan.toolkit.nvcc) == ("default", "13.0", None)
assert [(note.code, note.severity, note.help) for note in plan.notes] == [("cut-target", "note", ""), ("preferred", "note", "")]
assert plan.supports("bf16") and not plan.subset("7.5") and plan.subset(minimum=12).format("torch") == "12.0+PTX"

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    archsel.select("6.1 8.0", cuda="13.0", drop_unsupported=True, dialect="torch", fallback="none")
assert [warning.category for warning in caught] == [archsel.ArchselWarning]
try:
    archsel.select("6.1", cuda="13.0")
except archsel.ArchselError as error:
    assert (error.code, error.exit_code) == ("unsupported-target", 1)
else:
    raise AssertionError

report = archsel.check("preset:./preset.yaml", gpus=["T4", "A100", "B200"], driver=570, level="jit", cuda="12.8")
assert not report and not report.ok and "T4" in str(report)
assert [(gpu.name, gpu.capability, gpu.verdict, gpu.target) for gpu in report.gpus] == [
    ("T4", "7.5", "none", None),
    ("A100", "8.0", "native", "sm_80"),
    ("B200", "10.0", "jit", "compute_90"),
]
assert all(type(gpu.verdict) is str for gpu in report.gpus)
assert (report.gpus[0].fix, report.gpus[1].lowest_driver) == ("7.5;8.0;9.0+PTX", "525")
assert json.loads(json.dumps(report.to_dict()))["gpus"][0]["reason"]

files = archsel.inspect("matrix.yaml.d", only=[], installed=False)
assert (files.ok, files.files, files.no_gpu_code, files.unread) == (True, (), ("matrix.yaml.d",), {})

assert command("flags", "preset:preset.yaml", "--cuda", "11.4", "--format", "torch") == (0, "7.0;8.0+PTX\n")
assert command("flags", "12.8")[0] == 2
status, output = command("matrix", "emit", "matrix.yaml")
assert status == 0
assert [(c["cuda"], c["python"], c.get("image"), c["torch_cuda_arch_list"]) for c in json.loads(output)["include"]] == [
    ("12.6.3", "3.10", "${{ vars.OLD }}", "7.0;8.0;9.0a"),
    ("13", "3.10", None, "8.0;9.0+PTX"),
    ("13", "3.13t", None, "8.0;9.0+PTX"),
]
status, output = command("matrix", "check", "matrix.yaml", "--json")
assert status == 0 and json.loads(output)["notes"] == []
assert json.loads(output)["cells"][0]["gpus"][0] == {"capability": "8.0", "name": "A100", "verdict": "native", "ok": True}
