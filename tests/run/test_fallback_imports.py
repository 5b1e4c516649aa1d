from pathlib import Path

import pytest
from support import write

from archsel.pyenv.imports import has_a_fallback

FALLS_BACK = "try:\n    from p._C import op\nexcept ImportError:\n    from p.slow import op\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([FALLS_BACK, "NAME_C = 1", "not python _C"], True),
        ([FALLS_BACK, "def later():\n    from . import _C"], False),
        (["try:\n    import p._C\nexcept ImportError:\n    raise RuntimeError"], False),
        (["try:\n    import other\nexcept ImportError:\n    from . import _C"], False),
        (["torch.ops.load_library('_C.so')"], False),
    ],
)
def test_a_module_is_optional_only_where_every_import_has_another_in_its_place(files, expected):
    for number, text in enumerate(files):
        write(f"p/m{number}.py", text)
    assert has_a_fallback(Path("p/_C.abi3.so").absolute(), Path.cwd()) == expected
