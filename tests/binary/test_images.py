"""A saved image is judged by the files that a container would see."""

import gzip
import hashlib
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from support import codes, fatbin, run, wheel, write

import archsel

OLD, NEW = fatbin(100), fatbin(80)


def tar(files):
    """A text is the target of a hard link, and None makes a symbolic one."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
            else:
                info.type, info.linkname = (tarfile.LNKTYPE, content) if content else (tarfile.SYMTYPE, "/else")
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return data.getvalue()


def saved(layout, *layers):
    blobs = {f"blobs/sha256/{hashlib.sha256(blob).hexdigest()}": blob for blob in map(gzip.compress, map(tar, layers))}
    manifest = {"layers": [{"digest": name[6:].replace("/", ":")} for name in blobs]}
    index = {"manifests": [{"digest": "sha256:aa"}, {"digest": "sha256:absent"}]}
    tops = {"blobs/sha256/aa": manifest, "index.json": index, "oci-layout": {}}
    tops = {"manifest.json": [{"Layers": list(blobs)}]} if layout == "docker" else tops
    files = dict(sorted(blobs.items())) | {name: json.dumps(value).encode() for name, value in tops.items()}
    if layout == "folder":
        for name, content in files.items():
            write(f"image/{name}", "").write_bytes(content)
    else:
        Path("image").write_bytes(gzip.compress(tar(files)) if layout == "gzipped" else tar(files))
    return "image"


def seen(path):
    return sorted(file.path.rpartition("/app/")[2] for file in archsel.inspect(path).files)


@pytest.mark.parametrize("layout", ["docker", "oci", "gzipped", "folder"])
@pytest.mark.parametrize(
    ("layers", "files"),
    [
        ([{"app/old.so": OLD}, {"app/new.so": NEW}], ["new.so", "old.so"]),
        ([{"./app/old.so": OLD}, {"app/.wh.old.so": b"", "app/new.so": NEW}], ["new.so"]),
        ([{"app/v1/old.so": OLD}, {"app/.wh.v1": b"", "app/new.so": NEW}], ["new.so"]),
        ([{"app/v1/old.so": OLD}, {"app/v1": None, "app/new.so": NEW}], ["new.so"]),
        ([{"app/old.so": OLD}, {"app/new.so": NEW, "app/.wh..wh..opq": b""}], ["new.so"]),
        ([{"app/k.so": OLD}, {"app/k.so": NEW}, {}], ["k.so"]),
        ([{"app/k.so": OLD}, {".wh.app": b""}, {"app/k.so": NEW}], ["k.so"]),
        ([{"pkgs/k.so": OLD, "app/linked.so": "pkgs/k.so"}, {".wh.pkgs": b""}], ["linked.so"]),
        ([{"app/libcuda.so.1": b"", "app/empty.so": b"", "app/cut.so": OLD[:-9], "app/k.so": OLD}], ["k.so"]),
    ],
)
def test_layers(layers, files, layout):
    assert seen(saved(layout, *layers)) == files


def test_what_is_not_read_is_listed():
    saved("folder", {"app/k.so": NEW, "app/cut.so": OLD[:-9], "app/a.deb": b"!<arch>\ndebian"}, {"a": b""}, {"b": b""})
    layers = json.loads(Path("image/blobs/sha256/aa").read_text())["layers"]
    lost, garbled = (Path("image/blobs", layer["digest"].replace(":", "/")) for layer in layers[1:])
    lost.unlink(), garbled.write_bytes(b"something else")
    report = archsel.inspect("image", gpus="A100", only="*.so")
    assert (len(report.unread), set(codes(report)), report.ok) == (4, {"unread-file"}, False)
    assert [note.severity for note in report.notes] == ["error", "error", "warning"]


def test_the_finders_companions_are_no_wheels():
    members = {"x.whl": Path(wheel("x.whl", {"k.so": NEW})).read_bytes(), "__MACOSX/._x.whl": b"\0\5\26\7\0\2"}
    assert archsel.inspect(wheel("dist.zip", members), gpus="A100").notes == ()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("umoci"), reason="needs umoci")
def test_a_real_image_gets_the_verdict_of_its_root():
    def layer(change):
        run("umoci", "unpack", "--rootless", "--image", "oci:app", "bundle")
        run("sh", "-c", change, cwd="bundle/rootfs")
        run("umoci", "repack", "--image", "oci:app", "bundle"), shutil.rmtree("bundle")

    Path("old").write_bytes(OLD), Path("new").write_bytes(NEW)
    run("umoci", "init", "--layout", "oci"), run("umoci", "new", "--image", "oci:app")
    layer("mkdir -p app/v1; for f in a.so b.so v1/c.so; do cp ../../old app/$f; done; : > app/libcuda.so.1")
    layer("rm -r app/a.so app/v1; cp ../../new app/b.so; cp ../../new app/d.so")
    run("umoci", "gc", "--layout", "oci"), run("tar", "cf", "oci.tar", "-C", "oci", *os.listdir("oci"))
    run("umoci", "unpack", "--rootless", "--image", "oci:app", "bundle")
    for path in ("oci", "oci.tar", "bundle/rootfs"):
        assert (seen(path), archsel.inspect(path, gpus="A100").notes) == (["b.so", "d.so"], ())
