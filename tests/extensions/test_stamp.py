from pathlib import Path

from support import write

from archsel.extensions.stamp import Stamp, prerequisites


def test_a_stamp_holds_for_one_command_and_unchanged_files():
    files = prerequisites(write("k.d", "k.o: k.cu my\\ header.h \\\n other.h\n"))
    assert files == ["k.cu", "my header.h", "other.h"]
    Stamp(Path("stamp"), ["nvcc"]).write(files)
    assert Stamp(Path("stamp"), ["nvcc"]).holds() and not Stamp(Path("stamp"), ["nvcc", "-O3"]).holds()
    write("my header.h", "")
    assert not Stamp(Path("stamp"), ["nvcc"]).holds()
