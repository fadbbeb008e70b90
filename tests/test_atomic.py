import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from icsl_jax import UserError
from icsl_jax.data import conversion, sources
from icsl_jax.data.formats.document import Document
from icsl_jax.system import atomic
from tests import commands
from tests.kills import copies_at_each_step
from tests.tiny import marked

OLD, NEW = dict.fromkeys("abc", "old"), dict.fromkeys("bcd", "new")


def fill(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def write_folder(path, files):
    with atomic.replacing(path, last="c") as partial:
        fill(partial, files)


def held(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def litter(folder):
    return list(folder.rglob(".*"))


@pytest.fixture(params=["plain", "link"])
def out(request, tmp_path):
    """A folder with the old files."""
    out = fill(fill(tmp_path / "home", {}) / "out", OLD)
    if request.param == "link":
        out.symlink_to(out.rename(out.with_name("real")).name)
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


def test_a_kill_at_any_step_leaves_part_of_one_version_which_is_repaired(out, tmp_path):
    with copies_at_each_step(out.parent, tmp_path) as copies:
        write_folder(out, NEW)
    found = [held(copy / "out") for copy in copies]
    assert (found[0], found[-1]) == (OLD, NEW) and {"b": "new"} in found
    for copy, files in zip(copies, found, strict=True):
        assert files.items() <= OLD.items() or files.items() <= NEW.items()
        assert ("c" in files) == (files in (OLD, NEW))
        write_folder(copy / "out", NEW)
        assert held(copy / "out") == NEW
        # The scratch folder's own making and deleting may be cut off, which leaves only a lock.
        assert {path.name for each in litter(copy) for path in each.rglob("*")} <= {"lock"}


def test_what_does_not_change_is_there_at_every_step(tmp_path):
    """A run's copy of its method, and an edited description, may be the user's only ones."""
    out = fill(tmp_path / "out", OLD)
    fill(out / "code", OLD)
    with copies_at_each_step(out, tmp_path) as copies, atomic.replacing(out) as partial:
        fill(fill(partial, NEW | {"c": "old"}) / "code", OLD)
    assert all(held(copy)["c"] == "old" and held(copy / "code") == OLD for copy in copies)
    assert held(out) == NEW | {"c": "old"}


def test_three_files_that_are_cut_off_are_not_read_as_data(tmp_path):
    def convert(intent, slot):
        conversion.convert(Document(utterances=[marked(f"to [Oslo]({slot})", intent)]), out)

    out = tmp_path / "out"
    convert("fly", "to")
    with copies_at_each_step(out, tmp_path) as copies:
        convert("go", "city")
    found = set()
    for copy in copies:
        try:
            found |= {(u.intent, *(slot.label for slot in u.slots)) for u in sources.read(copy)}
        except UserError:
            found.add("refused")
    assert found == {("fly", "to"), "refused", ("go", "city")}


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


def test_a_second_writer_of_a_folder_is_refused(out):
    with atomic.replacing(out) as partial:
        fill(partial, NEW)
        with pytest.raises(UserError, match="Another command is writing"):
            write_folder(out, {"c": "other"})
    assert (held(out), litter(out.parent)) == (NEW, [])
    with pytest.raises(UserError, match="could not be written"):  # noqa: SIM117
        with atomic.replacing(out.with_name("new")) as partial:
            fill(partial, OLD)
            write_folder(out.with_name("new"), NEW)
    assert held(out.with_name("new")) == NEW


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
