BIN := .venv/bin
FAST := not (docker or kubernetes or vllm or slow)

# Otherwise every process that a test or a benchmark starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo learn lint format generate test test-all test-cluster bench

install:
	@scripts/system-packages.sh
	@$(MAKE) -s .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	scripts/install.sh
	touch $@

demo: install
	$(BIN)/python examples/demo.py

learn: install
	$(BIN)/python examples/learn.py

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	git ls-files -z '*.sh' .ci/run | xargs -0 $(BIN)/shellcheck
	scripts/stubs.sh --check
	$(BIN)/python scripts/document_settings.py --check

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: install
	scripts/stubs.sh
	$(BIN)/python scripts/document_settings.py

test: install
	$(BIN)/pytest -q -n 3 -m "$(FAST)"

test-all: test
	scripts/test-services.sh

test-cluster: install
	scripts/test-cluster.sh

bench: install
	scripts/bench.sh
