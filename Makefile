# make        builds build/bin/eaves, and the package for .venv/bin/python
# make demo   classifies a photograph with a trained ResNet-18
# make test   runs every test that this machine can
# make install PREFIX=DIR   installs the command, the libraries and their headers
# make wheel  writes the Python package, with the command inside, into dist
#
# Each first installs what is missing: system packages by apt, and Python packages into .venv.

JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local

PACKAGES := g++ cmake ninja-build pkgconf libprotozero-dev libflatbuffers-dev flatbuffers-compiler libcli11-dev libfmt-dev \
  nlohmann-json3-dev libxxhash-dev zlib1g-dev libpng-dev libjpeg-dev libhwy-dev libgtest-dev libgmock-dev
PYTHON := .venv/bin/python
DEMO := build/demo

.PHONY: all eaves python install wheel demo test test-ray lint configure clean
.NOTPARALLEL:
.PRECIOUS: .venv/%.installed

all: eaves python

eaves: configure
	cmake --build build --parallel $(JOBS) --target eaves_cli eaves_c

python: configure .venv/python.installed
	@scripts/apt-install python3-dev
	cmake -S . -B build -DEAVES_PYTHON="$(CURDIR)/$(PYTHON)"
	cmake --build build --parallel $(JOBS) --target eaves_python
	echo "$(CURDIR)/build/python" > "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/eaves.pth"

install: eaves
	cmake --install build --prefix $(PREFIX)

wheel: .venv/bin/pip
	@scripts/apt-install $(PACKAGES) python3-dev
	$(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

demo: eaves $(DEMO)/resnet18.onnx
	build/bin/eaves run $(DEMO)/resnet18.onnx -i $(DEMO)/photo.png --top 5 --labels $(DEMO)/labels.txt \
	  --resize crop --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225

test: python .venv/test.installed
	cmake --build build --parallel $(JOBS)
	ctest --test-dir build --parallel $(JOBS) --output-on-failure --no-tests=error
	$(PYTHON) -m pytest --numprocesses $(JOBS) --dist loadfile
	EAVES_TEST_DEVICE=cpu $(PYTHON) -m pytest --numprocesses $(JOBS) --dist loadfile tests/onnx

test-ray: python .venv/test.installed .venv/ray.installed
	$(PYTHON) -m pytest tests/python/test_ray.py

# clang-tidy reads the generated headers, and mypy the packages that the scripts import.
lint: all .venv/demo.installed .venv/test.installed .venv/lint.installed
	@scripts/apt-install git clang-format-19 clang-tidy-22 clang-22
	git ls-files -z '*.cpp' '*.h' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	$(PYTHON) scripts/tidy.py

# A build folder that exists keeps its generator.
configure:
	@scripts/apt-install $(PACKAGES)
	cmake -S . -B build $(if $(wildcard build/CMakeCache.txt),,-G Ninja) $(CMAKE_FLAGS)

clean:
	rm -rf build

$(DEMO)/resnet18.onnx: examples/resnet18.py | .venv/demo.installed
	$(PYTHON) examples/resnet18.py $(DEMO)

.venv/%.installed: requirements/%.txt | .venv/bin/pip
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

.venv/bin/pip:
	@scripts/apt-install python3-venv ca-certificates
	python3 -m venv .venv
