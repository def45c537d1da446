# The jobs of .ci/run, and what each waits for. A job's output is printed when it ends.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.ONESHELL:
.SILENT:
# Ninja, and any make that a test starts, must not take this one's settings.
unexport MAKEFLAGS MAKELEVEL MFLAGS
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# With CI set, a skipped test fails (tests/conftest.py).
export CI := true
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1

# Opens each job: a heading, a scratch folder, and the time at the end.
BEGIN = printf '\n== %s\n' $@; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"; echo "== $@ took $$SECONDS s"' EXIT

# Jobs start in this order as soon as they can. The conformance suites are many small runs, so they fill the end.
JOBS_IN_ORDER := python-packages compilers lint system-packages build sanitizers tests programs neon oldest-litert conformance
.PHONY: all $(JOBS_IN_ORDER)
all: $(JOBS_IN_ORDER)

python-packages:
	$(BEGIN)
	[ -x .venv/bin/python ] || "$${PYTHON:-python3}" -m venv .venv
	.venv/bin/python - >"$$scratch/requirements.txt" <<-PYTHON
	import pathlib, tomllib
	file = tomllib.loads(pathlib.Path("pyproject.toml").read_text())
	extras = file["project"]["optional-dependencies"]
	print(*file["project"]["dependencies"], *extras["test"], *extras["lint"], sep="\n")
	print(*file["build-system"]["requires"], "cmake", "ninja", sep="\n")
	PYTHON
	.venv/bin/pip install -q -r "$$scratch/requirements.txt"

compilers:
	$(BEGIN)
	.ci/install g++ flatbuffers-compiler libflatbuffers-dev

# After `compilers` only because apt runs once at a time.
system-packages: compilers
	$(BEGIN)
	.ci/install clang libclang-rt-dev llvm rsync graphviz g++-aarch64-linux-gnu qemu-user \
	  qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi espeak-ng

lint: python-packages
	$(BEGIN)
	ruff check .
	ruff format --check .
	git ls-files -z '*.cpp' '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
	mypy

build: lint compilers
	$(BEGIN)
	CMAKE_ARGS="-DCIRCLEOPT_WERROR=ON -DCIRCLEOPT_EXAMPLES=ON" tools/run true

sanitizers: lint system-packages
	$(BEGIN)
	.ci/sanitize

tests: build system-packages
	$(BEGIN)
	python -m pytest -q --durations=10

# The C++ programs, and then the wheel outside the checkout. One job, since the wheel is made in their folder.
programs: build
	$(BEGIN)
	.venv/build/simd_check
	circleopt chef examples/own_pass/softmax.recipe "$$scratch/softmax.tflite"
	.venv/build/own_pass "$$scratch/softmax.tflite" "$$scratch/own.circle"
	circleopt check "$$scratch/own.circle" examples/own_pass/softmax.rule
	circleopt compare "$$scratch/softmax.tflite" "$$scratch/own.circle"
	pip wheel -q --no-deps --no-build-isolation --config-settings=build-dir="$$PWD/.venv/build" -w "$$scratch" .
	python -m venv "$$scratch/venv"
	"$$scratch/venv/bin/pip" install -q "$$scratch"/circleopt-*.whl
	cp res/models/keyword.tflite "$$scratch"
	cd "$$scratch"
	venv/bin/circleopt optimize --fuse_gru --verify keyword.tflite kws.circle
	venv/bin/python -c "import circleopt, ctypes; ctypes.CDLL(circleopt.delegate_path()).tflite_plugin_create_delegate"

# After `build` only so that it does not jump the queue.
neon: build system-packages
	$(BEGIN)
	tests/runtime/check_neon.sh

oldest-litert: build
	$(BEGIN)
	tests/runtime/check_oldest_litert.sh

conformance: build system-packages
	$(BEGIN)
	if [ -d ../shared/tools/conformance ]; then .ci/conformance; else echo "There is no ../shared."; fi
