PYTHON ?= python$(shell cat .python-version)
RANKS ?= 3
PEERS ?= build/peers
BIN := .venv/bin

.PHONY: install demo test test-long lint bench bench-avx2

install: .venv/installed

.venv/installed: pyproject.toml setup.py cluster/spkrec-srun $(wildcard csrc/*.p* csrc/loops/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev,mpich]'
	touch $@

demo: install
	$(BIN)/mpiexec -n $(RANKS) $(BIN)/spkrec run jobs/demo.toml --out runs/demo

# The cluster's tests come first: they leave a core to what CI runs beside them.
# Without "-m mpi4py", a failure on one rank would leave the others waiting.
test: install
	$(BIN)/python -m pytest tests/test_cluster.py
	$(BIN)/python -m pytest -n 2 --dist loadfile --ignore tests/test_cluster.py --durations 15
	$(BIN)/mpiexec -n 3 $(BIN)/python -m mpi4py -m pytest -x -q --only-mpi -p no:cacheprovider tests/test_ranks.py

test-long: install
	$(BIN)/python -m pytest -m long

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# One thread for everyone, and freed memory stays in the heap, so that nobody pays for page faults.
bench: install
	benchmarks/install-peers $(PEERS)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_THREADING_LAYER=SEQUENTIAL \
	MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 \
	$(BIN)/python -m benchmarks.kernels --peers $(PEERS) $(BENCH)

bench-avx2:
	SPKREC_ISA=avx2 OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 \
	NPY_ENABLE_CPU_FEATURES=X86_V3 $(MAKE) bench BENCH="--json build/bench-avx2.json $(BENCH)"
