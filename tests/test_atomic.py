import pytest

from icsl_jax.system import atomic


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "records.jsonl"
    atomic.write_json_lines(path, [1, 2])
    with pytest.raises(ValueError, match="JSON"):
        atomic.write_json_lines(path, [3, float("nan")])
    assert path.read_text() == "1\n2\n"
    assert list(tmp_path.iterdir()) == [path]


def test_a_record_is_one_line_for_any_reader():
    assert len(atomic.json_line({"text": "a\u2028b\x85c\nd\u2029"}).splitlines()) == 1
