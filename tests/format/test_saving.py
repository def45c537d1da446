"""A save that fails leaves the old file whole, and one that works gives the same bytes each time."""

import os
import signal
import struct
import threading

import numpy as np
import pytest

import circleopt
from helpers.capped import capped, capped_command

OLD = b"the old output"
OPTIMIZE = "optimize -O1 in.tflite out.circle"
FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512)); sys.dont_write_bytecode = True"


@pytest.fixture
def folder(tmp_path, res):
    (tmp_path / "in.tflite").write_bytes((res / "models/keyword.tflite").read_bytes())
    (tmp_path / "out.circle").write_bytes(OLD)
    return tmp_path


def assert_as_before(folder):
    assert (folder / "out.circle").read_bytes() == OLD
    assert sorted(path.name for path in folder.iterdir()) == ["in.tflite", "out.circle"]


def test_a_full_disk(folder):
    done = capped_command(OPTIMIZE, folder, FULL_DISK)
    assert done.returncode == 2
    assert "cannot write 'out.circle': File too large" in done.stderr
    assert_as_before(folder)


def test_a_read_only_folder(folder):
    code = """
        model = circleopt.load("in.tflite")
        os.chmod(".", 0o555)
        if os.getuid() == 0:  # who may write anywhere
            os.setuid(65534)
        try:
            model.save("out.circle")
        except circleopt.Error as error:
            print(error)
    """
    done = capped(code, folder)
    folder.chmod(0o755)
    assert done.stdout == "cannot write 'out.circle': Permission denied\n"
    assert_as_before(folder)


def test_a_kill_in_the_middle_of_a_save(folder):
    done = capped_command(OPTIMIZE, folder, f"{FULL_DISK}; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)")
    assert done.returncode == -signal.SIGXFSZ
    assert (folder / "out.circle").read_bytes() == OLD
    assert capped_command(OPTIMIZE, folder).returncode == 0
    assert circleopt.load(folder / "out.circle").operators


def test_a_link_stays_a_link_and_the_mode_is_kept(folder):
    (folder / "out.circle").chmod(0o640)
    (folder / "link.circle").symlink_to("out.circle")
    size = circleopt.load(folder / "in.tflite").save(folder / "link.circle")
    status = (folder / "out.circle").stat()
    assert ((folder / "link.circle").is_symlink(), status.st_size, status.st_mode & 0o777) == (True, size, 0o640)


def write_table(path, rows):
    """A sparse file of a model that looks up bytes in a table of [rows, 1021]. Its last is 7, and the others 0."""
    small = circleopt.chef("""
        ext_offset: true
        operand { name: "table" type: UINT8 shape { dim: [3, 1021] } filler { tag: "constant" arg: 9 } }
        operand { name: "at" type: INT32 shape { dim: 2 } }
        operation { type: "GatherNd" input: ["table", "at"] output: "y" }
        input: "at" output: "y"
    """).to_bytes()
    head = small[: small.index(bytes([9]) * 3063)]
    head = head.replace(struct.pack("<2i", 3, 1021), struct.pack("<2i", rows, 1021))
    with path.open("wb") as file:
        file.write(head.replace(struct.pack("<Q", 3063), struct.pack("<Q", rows * 1021)))
        file.seek(rows * 1021 - 1, os.SEEK_CUR)
        file.write(b"\7")


def last_two(model, rows):
    return [int(circleopt.Interpreter(model).run(np.int32([rows - 1, column]))[0]) for column in (1019, 1020)]


def test_saving_over_the_file_that_a_model_maps(tmp_path):
    path, rows = tmp_path / "table.circle", 70_000
    write_table(path, rows)
    model = circleopt.load(path)
    model.description = "a longer file, in which the data moves"
    model.save(path)
    saved = circleopt.load(path)
    circleopt.chef('operand { name: "x" type: FLOAT32 shape { } } input: "x" output: "x"').save(path)
    assert last_two(model, rows) == last_two(saved, rows) == [0, 7]


def test_data_past_2_gb(tmp_path):
    rows = 2_110_000
    write_table(tmp_path / "big.circle", rows)
    model = circleopt.optimize(circleopt.load(tmp_path / "big.circle"), level=1).model
    model.set_metadata("after", b"the table")

    def copy_sparsely():
        zeros = bytes(1 << 16)
        with open(tmp_path / "pipe.tflite", "rb") as pipe, open(tmp_path / "big.tflite", "wb") as file:
            while block := pipe.read(len(zeros)):
                file.seek(len(block), os.SEEK_CUR) if block == zeros else file.write(block)
            file.truncate()

    os.mkfifo(tmp_path / "pipe.tflite")
    reader = threading.Thread(target=copy_sparsely, daemon=True)
    reader.start()
    assert model.save(tmp_path / "pipe.tflite") > 1 << 31
    reader.join()
    saved = circleopt.load(tmp_path / "big.tflite")
    assert (last_two(saved, rows), saved.metadata["after"]) == ([0, 7], b"the table")


def test_the_same_input_and_flags_give_the_same_bytes(tmp_path, res):
    """In processes whose addresses, hashes and fresh memory differ."""
    code = f"""
        import hashlib, pathlib
        for path in sorted(pathlib.Path({str(res)!r}, "rnn").glob("*.tflite"))[::4]:
            for target in ("circle", "tflite", "tflite-micro"):
                try:
                    model = circleopt.optimize(circleopt.load(path), level=1, target=target).model
                except circleopt.Error:
                    continue
                print(hashlib.sha256(model.to_bytes(target[:6])).hexdigest())
    """
    first, second = (capped(code, tmp_path, PYTHONHASHSEED=seed, MALLOC_PERTURB_=seed) for seed in ("1", "77"))
    assert (first.stderr, first.stdout) == ("", second.stdout)
    assert len(set(first.stdout.split())) > 20
