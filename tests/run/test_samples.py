"""Samples from files, and generated ones."""

import os
import sys

import numpy as np
import pytest

import circleopt
from circleopt import Error, generate_samples, load_samples
from helpers.small_models import chain, difference, make, two_signatures

ROWS = np.arange(12.0).reshape(4, 3)


def values(samples):
    return [[array.tolist() for array in sample] for sample in samples]


@pytest.mark.parametrize(
    ("array", "count"),
    [(ROWS[:1], 1), (ROWS[0], 1), (ROWS, 4), (ROWS[:, None], 4), (np.asfortranarray(ROWS), 4), (ROWS.astype(">i2"), 4)],
)
def test_forms_of_one_array(tmp_path, array, count):
    np.save(tmp_path / "x.npy", array)
    samples = load_samples(tmp_path / "x.npy", chain())
    assert values(samples) == [[[row]] for row in ROWS[:count].tolist()]
    assert all(x.dtype == np.float32 and x.flags.c_contiguous for (x,) in samples)


def test_arrays_are_matched_by_name_or_else_by_position(tmp_path):
    np.savez(tmp_path / "named.npz", labels=[0], q=[[3, 4]], p=[[1, 2]])
    np.savez(tmp_path / "placed.npz", [[1, 2]], [[3, 4]])
    (tmp_path / "split").mkdir()
    np.save(tmp_path / "split/q.npy", [3, 4])
    np.save(tmp_path / "split/p.npy", [1, 2])
    with pytest.warns(UserWarning, match="by position: 'arr_0' as 'p', 'arr_1' as 'q'") as caught:
        for name in ("named.npz", "placed.npz", "split"):
            assert values(load_samples(tmp_path / name, difference())) == [[[[1, 2]], [[3, 4]]]]
        assert len(load_samples(tmp_path, difference())) == 3
    assert len(caught) == 2


@pytest.mark.parametrize("is_raw", [False, True])
def test_ones_hdf5_layout(tmp_path, is_raw):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "calibration.h5", "w") as file:
        for number in range(12):  # so that "10" must not come before "2"
            for position in range(2):
                value = np.float32([[number, position]])
                file[f"value/{number}/{position}"] = value.view(np.uint8).ravel() if is_raw else value
        if is_raw:
            file["value"].attrs["rawData"] = "1"
    expected = [[[[number, 0]], [[number, 1]]] for number in range(12)]
    assert values(load_samples(tmp_path, difference())) == expected
    with pytest.raises(Error, match=r"calibration\.h5', sample 0: "):
        load_samples(tmp_path, make(lambda b, p, q: p, p=[3], q=[2]))


def test_hdf5_datasets_by_name(tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "data.hdf5", "w") as file:
        file["labels"], file["x"] = [0, 1, 2, 3], ROWS
    assert values(load_samples(tmp_path / "data.hdf5", chain())) == [[[row]] for row in ROWS.tolist()]
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(Error, match="needs h5py"):
        load_samples(tmp_path / "data.hdf5", chain())


def test_an_array_that_is_cut_short_is_refused_before_it_is_read(tmp_path):
    np.save(tmp_path / "x.npy", ROWS)
    os.truncate(tmp_path / "x.npy", os.path.getsize(tmp_path / "x.npy") - 1)
    with pytest.raises(Error, match="cut short"):
        load_samples(tmp_path / "x.npy", chain())


def test_a_folder_is_read_whole_and_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        np.save(tmp_path / f"clip{number}.npy", [number] * 3)
    np.savez(tmp_path / "more.npz", [20] * 3, [21] * 3)
    (tmp_path / "._clip1.npy").write_bytes(b"a resource fork")
    (tmp_path / "clip3.bin").write_bytes(b"")
    with pytest.warns(UserWarning, match="clip3.bin"):
        assert [x[0, 0] for (x,) in load_samples(tmp_path, chain())] == [1, 2, 10, 20, 21]


def test_recorded_samples_and_iterables(res):
    model = circleopt.load(res / "rnn/tf213_given_state.tflite")
    recorded = np.load(res / "rnn/tf213_given_state.npz")
    samples = load_samples(res / "rnn/tf213_given_state.npz", model)
    assert values(samples) == [[recorded[f"in{s}_{i}"].tolist() for i in range(2)] for s in range(3)]
    assert values(load_samples(iter(samples), model)) == values(samples)
    assert values(load_samples([{"vector": [1, 2, 3]}], two_signatures(), "scale")) == [[[1, 2, 3]]]


def test_floats_for_a_quantized_input_are_real_values():
    model = make(lambda b, x: x, x=([3], "int8", circleopt.Quantization([0.5], [10])))
    assert values(load_samples([np.array([1.0, -2.1, 500]), np.array([1, 2, 3])], model)) == [
        [[12, 6, 127]],
        [[1, 2, 3]],
    ]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("a sample was unpickled",)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: np.savez(f, p=np.array([Bomb()]), q=[1, 2]), "never unpickled"),
        (lambda f: np.savez(f, p=[1, 2], z=[1, 2]), "'q' is missing"),
        (lambda f: np.savez(f, [1, 2]), "holds 1 array, but the model's inputs are 'p', 'q'"),
        (lambda f: np.savez(f, p=[1, 2, 3], q=[1, 2]), r"shape \[3\]"),
        (lambda f: np.savez(f, p=np.ones((3, 2)), q=np.ones((2, 2))), "3 for 'p', 2 for 'q'"),
        (lambda f: np.savez(f, p=np.ones((0, 2)), q=np.ones((0, 2))), "holds no samples"),
        (lambda f: f.write_bytes(b"1,2\n"), "not a .npy or .npz"),
        (lambda f: f.write_bytes(b"PK\3\4 cut short"), "cannot read"),
        (lambda f: None, "No such file"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, write, message):
    write(tmp_path / "s.npz")
    with pytest.raises(Error, match=message) as caught:
        load_samples(tmp_path / "s.npz", difference())
    assert "s.npz" in str(caught.value)


def test_generated_samples_differ_and_repeat():
    first, again, other = (values(generate_samples(chain(), 5, seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert len({str(sample) for sample in first}) == 5


TABLE = np.zeros((40, 2), np.float32)


@pytest.mark.parametrize(
    ("dtype", "lookup"),
    [
        ("int32", lambda b, x: b.op("GATHER", TABLE, x)),
        ("int64", lambda b, x: b.op("GATHER", TABLE.T, b.reshape(x, [2, 100]), axis=1)),
        ("int32", lambda b, x: b.op("EMBEDDING_LOOKUP", b.reshape(x, [200]), TABLE)),
        ("uint8", lambda b, x: b.op("GATHER", TABLE, b.op("CAST", x, like=circleopt.TensorSpec("int32")))),
        ("float32", lambda b, x: b.op("GATHER", TABLE, b.op("CAST", x, like=circleopt.TensorSpec("int32")))),
    ],
)
def test_indices_fill_their_table_and_no_more(dtype, lookup):
    drawn = np.unique(generate_samples(make(lookup, x=([1, 200], dtype))))
    assert drawn.tolist() == list(range(40))


def test_a_mask_gets_steps_of_zeros(res):
    samples = generate_samples(circleopt.load(res / "rnn/keras3_masked.tflite"))
    is_padding = np.array([(x == 0).reshape(x.shape[1], -1).all(axis=1) for (x,) in samples])
    assert is_padding.any() and not is_padding.all()


def test_integers_suit_what_is_done_with_them():
    samples = generate_samples(make(lambda b, x, y: b.op("FLOOR_DIV", x, y), x=([99], "int32"), y=([99], "int32")))
    assert all(y.all() for _, y in samples)


def test_unknown_dimensions_vary_as_far_as_the_model_runs():
    def shapes(function, **inputs):
        return [tuple(x.shape for x in sample) for sample in generate_samples(make(function, **inputs))]

    added = shapes(lambda b, x, y: b.op("CONCATENATION", x, y, axis=1), x=[None, None], y=[None, 2])
    assert all(x[0] == y[0] for x, y in added)
    assert len({x[0] for x, _ in added}) > 2 and len({x[1] for x, _ in added}) > 2
    assert set(shapes(lambda b, x: b.reshape(x, [3]), x=[None, 3])) == {((1, 3),)}
    with pytest.raises(Error, match="give it samples"):
        shapes(lambda b, x: b.reshape(x, [3, 1009]), x=[None, 3])


def test_a_huge_input_is_refused_before_it_is_made():
    with pytest.raises(Error, match="tensor_bytes"):
        generate_samples(make(lambda b, x: x, x=[100_000, 250_000]))
    with pytest.raises(Error, match="memory_bytes"):
        generate_samples(make(lambda b, x: x, x=[1_000, 750_000]))
