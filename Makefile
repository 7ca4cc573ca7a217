PYTHON ?= python3
BIN := .venv/bin
# An editable install holds copies of these, so a change to any of them installs again.
COPIED := pyproject.toml CMakeLists.txt $(shell find benchkit/ops/csrc datasets methods baselines cuda)
SANITIZER := $(shell command -v compute-sanitizer)
OUR_KERNELS = $(shell sed -n 's/^KERNEL \([a-z0-9_]*\).*/--kernel-name kne=\1/p' cuda/*.cu)
SAMPLE = $(BENCHKIT_TEST_DATA)/data/fivek-sample

.PHONY: install demo quick test lint digests benchmark gpu-check reports sample-runs

install: .venv/installed

demo: install
	$(BIN)/benchkit demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

quick: install
	OMP_NUM_THREADS=1 BENCHKIT_TEST_DATA= $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -q -m "not slow" \
		--deselect tests/ops/test_every_operator.py::test_integers_give_the_exact_result_rounded

digests: install
	$(BIN)/python -m tests.declare

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: install
	$(BIN)/python benchmarks/kernels.py $(PHOTO)
	$(BIN)/python benchmarks/inference.py $(PHOTO)
	$(BIN)/python benchmarks/bpam.py $(PHOTO)
	$(BIN)/python benchmarks/llflut.py $(PHOTO)
	$(BIN)/python benchmarks/enhance.py $(PHOTO)
	$(BIN)/python benchmarks/video.py $(PHOTO) --frames 60
	$(BIN)/python benchmarks/training.py $(PHOTO)

gpu-check: export BENCHKIT_TEST_DEVICE = cuda:0
gpu-check: install
	$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no CUDA GPU.")'
	$(BIN)/benchkit doctor
	$(BIN)/pytest tests/ops tests/test_on_gpu.py --ignore tests/ops/test_cuda_build.py
ifneq ($(SANITIZER),)
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 $(SANITIZER) --error-exitcode 1 --tool memcheck $(BIN)/benchkit doctor
	$(SANITIZER) --error-exitcode 1 --tool racecheck $(OUR_KERNELS) $(BIN)/benchkit doctor
endif
	$(BIN)/python benchmarks/gpu.py $(PHOTO)
	$(BIN)/python benchmarks/training.py $(PHOTO) --device cuda

reports: install
	rm -rf reports/fivek-sample
	$(BIN)/benchkit report leaderboard --runs reports/records --out reports/fivek-sample --no-photos \
		--note "A 263-pair sample of FiveK in another rendering: not comparable with published figures."

# Makes the records again, which takes over an hour on two cores.
sample-runs: install
	$(BIN)/benchkit prepare pairs --name fivek-sample --input $(SAMPLE)/input --target $(SAMPLE)/target \
		--test-list $(SAMPLE)/test.txt --input-exposure -1.5
	$(BIN)/benchkit sweep reports/fivek-sample.toml --runs build/runs
	$(BIN)/benchkit speed --runs build/runs --method cyclegan dpe whitebox disrec --resolution 1920x1080
	rm -rf reports/records && mkdir reports/records
	cd build/runs && tar c */evaluations speed | tar x -C ../../reports/records

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(COPIED) | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
