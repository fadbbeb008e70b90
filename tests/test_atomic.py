import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from icsl_jax import UserError
from icsl_jax.system import atomic
from tests import commands

OLD, NEW = dict.fromkeys("abc", "old"), dict.fromkeys("bcd", "new")


def fill(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def write_folder(path, files):
    with atomic.replacing(path) as partial:
        fill(partial, files)


def held(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def litter(folder):
    return list(folder.rglob(".*"))


@pytest.fixture(params=["plain", "link", "mount point", "no exchange"])
def out(request, tmp_path, monkeypatch):
    """A folder with the old files. The last two kinds are simulated."""
    out = fill(fill(tmp_path / "home", {}) / "out", OLD)
    if request.param == "link":
        out.symlink_to(out.rename(out.with_name("real")).name)
    if request.param == "mount point":
        monkeypatch.setattr(Path, "is_mount", lambda path: path == out)
    if request.param == "no exchange":
        monkeypatch.setattr(atomic, "_exchange", lambda a, b: False)
    return out


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "records.jsonl"
    atomic.write_json_lines(path, [1, 2])
    with pytest.raises(ValueError, match="JSON"):
        atomic.write_json_lines(path, [3, float("nan")])
    assert path.read_text() == "1\n2\n"
    assert list(tmp_path.iterdir()) == [path]


def test_a_record_is_one_line_for_any_reader():
    assert len(atomic.json_line({"text": "a\u2028b\x85c\nd\u2029"}).splitlines()) == 1


def test_a_folder_is_replaced_whole_and_keeps_its_link_and_permissions(out):
    out.chmod(0o750)
    was_link = out.is_symlink()
    write_folder(out, NEW)
    assert (held(out), litter(out.parent)) == (NEW, [])
    assert (out.is_symlink(), out.stat().st_mode & 0o777) == (was_link, 0o750)


def test_a_new_file_or_folder_has_the_usual_permissions_and_an_old_file_its_own(tmp_path):
    usual = fill(tmp_path / "usual", OLD)
    write_folder(tmp_path / "ours", OLD)
    atomic.write_text(tmp_path / "file", "")
    for ours, theirs in (("ours", usual), ("ours/a", usual / "a"), ("file", usual / "a")):
        assert (tmp_path / ours).stat().st_mode == theirs.stat().st_mode
    (tmp_path / "file").chmod(0o600)
    (tmp_path / "link").symlink_to("file")
    atomic.write_text(tmp_path / "link", "new")
    assert (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_what_is_not_of_the_same_kind_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    with pytest.raises(UserError, match="a device or a pipe"):
        atomic.write_text(tmp_path / "link", "")
    folder = fill(tmp_path / "folder", OLD)
    with pytest.raises(OSError, match="folder could not be written: is a directory"):
        atomic.write_text(folder, "")
    with pytest.raises(OSError, match="a could not be written: not a directory"):
        write_folder(folder / "a", NEW)
    assert (held(folder), litter(tmp_path)) == (OLD, [])


def test_a_kill_at_any_step_loses_nothing_and_is_cleared_up(out, tmp_path, monkeypatch, request):
    """A copy of the disk, which holds no lock, is what a kill at that moment would leave."""
    copies, copying = [], threading.Lock()

    def copying_first(step):
        def run(*arguments, **options):
            if copying.acquire(blocking=False):
                copy = tmp_path / f"copy-{len(copies)}"
                copies.append(shutil.copytree(out.parent, copy, symlinks=True))
                copying.release()
            return step(*arguments, **options)

        return run

    with monkeypatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        write_folder(out, NEW)
    if request.node.callspec.id in ("plain", "link") and sys.platform == "linux":
        assert all(held(copy / "out") in (OLD, NEW) for copy in copies)
    monkeypatch.setattr(atomic, "_LONGEST_PAUSE", -1)
    found = []
    for copy in copies:
        assert len(set(held(copy / "out").values())) <= 1
        assert atomic.contents(copy / "out") == held(copy / "out").keys()
        found.append(held(copy / "out"))
        atomic.write_text(copy / "other", "")
        assert not litter(copy)
    olds = found.count(OLD)
    assert 0 < olds < len(found)
    assert found == [OLD] * olds + [NEW] * (len(found) - olds)


def test_a_move_that_fails_brings_the_old_files_back(tmp_path, monkeypatch):
    out, rename = fill(tmp_path / "out", OLD), Path.rename

    def failing_last(path, to):
        if path.parent == out and len(held(out)) == 1:
            raise PermissionError
        return rename(path, to)

    monkeypatch.setattr(Path, "is_mount", lambda path: path == out)
    monkeypatch.setattr(Path, "rename", failing_last)
    with pytest.raises(PermissionError):
        write_folder(out, NEW)
    assert (held(out), litter(tmp_path)) == (OLD, [])


def test_a_writers_draft_is_left_while_it_lives_and_deleted_once_it_is_killed(tmp_path):
    program = (
        "import sys, pathlib; from icsl_jax.system import atomic\n"
        "with atomic.replacing(pathlib.Path(sys.argv[1])) as partial:\n"
        "    partial.write_text('half'); print(partial, flush=True); input()"
    )
    command, pipes = [sys.executable, "-c", program, tmp_path / "out"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, cwd=commands.ROOT) as writer:
        draft = Path(writer.stdout.readline().decode().strip())
        atomic.write_text(tmp_path / "out", "whole")
        assert draft.read_text() == "half"
        writer.kill()
        writer.wait()
    atomic.write_text(tmp_path / "other", "")
    assert (held(tmp_path), litter(tmp_path)) == ({"out": "whole", "other": ""}, [])


def test_writers_that_end_together_leave_one_whole_output(out):
    versions = [dict.fromkeys(["a", "b", f"only-{n}"], str(n)) for n in range(4)]
    together = threading.Barrier(len(versions), timeout=60)

    def write(files):
        with atomic.replacing(out) as partial:
            fill(partial, files)
            together.wait()
            assert held(partial) == files

    with ThreadPoolExecutor(len(versions)) as pool:
        for _ in range(5):
            list(pool.map(write, versions))
            assert held(out) in versions


ON_REAL_MOUNTS = """
import json, os, subprocess
from pathlib import Path
from icsl_jax import UserError
from icsl_jax.system import atomic

found = {}
for name, kind in (("disk", ["-t", "tmpfs"]), ("bound", ["--bind"])):
    subprocess.run(["mount", *kind, name, name], check=True)
    if name == "disk":
        os.mkdir("disk/lost+found")
    for file in ("old", "new"):
        with atomic.replacing(Path(name)) as partial:
            atomic.write_text(partial / file, "")
    found[name] = sorted(os.listdir(name))
subprocess.run(["mount", "--bind", "file", "file"], check=True)
try:
    atomic.write_text(Path("file"), "new")
except UserError as error:
    found["file"] = str(error)
print(json.dumps(found))
"""


def test_real_mount_points(tmp_path):
    home = fill(tmp_path / "home", {"file": "old"})
    disk, _ = (fill(home / name, {}) for name in ("disk", "bound"))
    private = ["unshare", "--map-root-user", "--mount"]
    probe = [*private, "mount", "-t", "tmpfs", "none", disk]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    env = os.environ | {"PYTHONPATH": commands.python_path(commands.ROOT)}
    command = [*private, sys.executable, "-c", ON_REAL_MOUNTS]
    found = json.loads(subprocess.check_output(command, cwd=home, env=env))
    assert (found["disk"], found["bound"]) == (["lost+found", "new"], ["new"])
    assert "mounted as a single file" in found["file"]
    assert (held(home), litter(home)) == ({"file": "old"}, [])
