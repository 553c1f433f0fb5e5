# Each target sets up what it needs in $(VENV). ARGS goes to pytest: make test ARGS='-k search'
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
CYTHON = $(wildcard eges_c/*.pyx eges_c/_native/*.pyx eges_c/_native/*.px[di])
BUILD_INPUTS = pyproject.toml setup.py $(CYTHON) eges_c/_native/simd.h

.PHONY: demo test lint sanitize plain clean

demo: $(VENV)/demo.ready
	@$(BIN)/eges demo

test: $(VENV)/dev.ready
	$(BIN)/python -m pytest $(ARGS)

# cython-lint looks for pycodestyle on PATH.
lint: $(VENV)/dev.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH='$(abspath $(BIN))':"$$PATH" $(BIN)/cython-lint $(CYTHON)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The next two build a copy of the package under build/, and test that copy.
BUILD_COPY = $(BIN)/python setup.py -q build --build-base build/$@ --build-lib build/$@/lib
TEST_COPY = PYTHONSAFEPATH=1 PYTHONPATH='$(CURDIR)/build/$@/lib' $(BIN)/python -m pytest

# Needs Linux and GCC. libstdc++ is loaded early so that the sanitizer can follow DuckDB's exceptions.
# Ray and the browser are left out, since their processes would inherit the preloaded libraries.
sanitize: $(VENV)/dev.ready
	CC=gcc EGES_CFLAGS='-O1 -g1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all' $(BUILD_COPY)
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) libstdc++.so.6" PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	$(TEST_COPY) --capture=sys --ignore tests/distributed/test_on_ray.py -k 'not browser' $(ARGS)

# The primitives that a compiler without vector types gets.
plain: $(VENV)/dev.ready
	EGES_CFLAGS=-DEGES_PLAIN_C $(BUILD_COPY)
	$(TEST_COPY) tests/test_train.py tests/test_search.py $(ARGS)

clean:
	rm -rf build dist eges_c/*.so eges_c/_native/*.so $(VENV)/*.ready

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --editable

$(VENV)/demo.ready: $(BUILD_INPUTS) | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/dev.ready: $(BUILD_INPUTS) | $(BIN)/pip
	$(INSTALL) '.[test,lint]'
	@touch $@ $(VENV)/demo.ready
