PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# More workers than cores, as many tests wait for a process or a server.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -n 3 --dist loadgroup
PEERS := .bench/peers/.ready

.PHONY: demo test test-thorough soak lint format bench pictures servers clean

demo: $(READY)
	$(BIN)/faucet-tui demo .demo

test: $(READY)
	$(PYTEST) -m 'not thorough'

test-thorough: $(READY)
	$(PYTEST) -m thorough

soak: $(READY)
	SOAK=1 $(PYTEST) tests/soak

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: $(READY) $(PEERS)
	$(BIN)/python -m benchmarks $(JOBS)

pictures: $(READY)
	$(BIN)/python docs/pictures.py

servers:
	sh tests/servers/kafka/install.sh

clean:
	rm -rf .venv .demo .bench dist

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(PEERS): benchmarks/peers.txt
	$(PYTHON) -m venv .bench/peers
	.bench/peers/bin/pip install --quiet --requirement $<
	touch $@
