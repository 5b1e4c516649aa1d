import shutil
import sys

from support import ROOT, run, write


def test_a_copy_of_the_folder_works_with_the_standard_library_alone():
    shutil.copytree(ROOT / "archsel", "third_party/archsel")
    code = """import sys
sys.path.append(".")
from third_party import archsel
plan = archsel.select("Auto", gpus="A100, H100", cuda="12.8", minimum=8, prefer="9.0a")
print(plan.subset("9.0a").flags(), plan.format("cmake"), len(plan.format("json")) > 0)"""
    said = run(sys.executable, "-I", "-S", write("build.py", code)).stdout
    assert said == "['-gencode=arch=compute_90a,code=sm_90a'] 80-real;90a-real;90-virtual True\n"
