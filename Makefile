BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
ZBC_APPS := $(BIN)/zbc-apps
READY := .venv/.ready
DEV_READY := .venv/.dev-ready
WITH_ENGINE := PATH="$$PATH:$(CURDIR)/build/bin"

.PHONY: demo serve localnet engine test test-engine test-newest lint vectors bench bench-engine detection \
	kills simulate load fuzz mutants wheel-check lock clean

demo: $(READY) ## Generate a chain, replay it, and show the pool and a receipt
	rm -rf build/demo && mkdir -p build/demo
	$(ZBC_APPS) generate build/demo/chain.jsonl --blocks 200 --bets 10 --seed 1
	$(ZBC_APPS) replay build/demo/chain.jsonl --db build/demo/ledger --json > build/demo/result.json
	$(ZBC_APPS) pool --db build/demo/ledger
	$(ZBC_APPS) bet --db build/demo/ledger $$($(BIN)/python examples/first_win.py build/demo/ledger)

serve: $(READY) ## Run a devnet and its explorer on http://localhost:8080, or on PORT
	$(ZBC_APPS) serve --db .devnet --port $(or $(PORT),8080)

localnet: $(READY) engine ## Run four CometBFT validators on loopback, with ports from 26656 or PORT, until Ctrl-C
	@test -d .localnet || $(ZBC_APPS) cometbft init .localnet --port $(or $(PORT),26656)
	@echo "Funded keys:" && sed 's/^/  export ZBC_KEY=/' .localnet/keys
	@trap 'kill $$nodes 2> /dev/null; wait; exit 0' INT TERM HUP; \
		for home in .localnet/node*; do $(WITH_ENGINE) $(ZBC_APPS) cometbft run $$home & nodes="$$nodes $$!"; done; \
		status=0; for node in $$nodes; do wait $$node || status=$$?; done; exit $$status

engine: ## Install CometBFT in build/bin, unless it is on the PATH
	@$(WITH_ENGINE) .ci/install_engine.sh

test: $(DEV_READY)
	$(BIN)/pytest --numprocesses auto

test-engine: $(DEV_READY) ## Run networks on the real CometBFT; without Go, the tests skip
	@! command -v go > /dev/null || $(WITH_ENGINE) .ci/install_engine.sh
	$(WITH_ENGINE) $(BIN)/pytest -m engine tests/node/test_engine.py

test-newest: $(DEV_READY) ## Run the consensus and ledger tests on the newest supported Python
	.ci/test_newest.sh

lint: $(DEV_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

vectors: $(READY) ## Regenerate vectors/
	$(BIN)/python -m tests.make_vectors vectors

bench: $(READY) ## Print each speed as a ratio to its baseline
	$(BIN)/python -m benchmarks.run

bench-engine: $(READY) engine ## Print committed bets a second under CometBFT, beside the engine's own kvstore
	$(WITH_ENGINE) $(BIN)/python -m benchmarks.engine

detection: $(READY) ## Measure how often `fairness` flags honest chains, and how soon it catches a cheat
	$(BIN)/python -m benchmarks.detection

load: $(READY) ## 50 clients place 10,000 bets on a devnet
	$(BIN)/python -m benchmarks.load

kills: $(DEV_READY) ## Kill a replay at 200 random moments
	KILLS=200 $(BIN)/pytest tests/chain/test_kills.py -k random_kills -s

simulate: $(READY) ## Run nodes through crashes, failed writes and damaged files, for SEEDS (first and last)
	$(BIN)/python -m tests.simulator $(or $(SEEDS),1 1000)

fuzz: $(DEV_READY) ## Fuzz each parser for FUZZ_SECONDS
	$(INSTALL) atheris
	for target in transaction address chain snapshot pipe; do \
		$(BIN)/python -m tests.fuzz.run $$target -max_total_time=$(or $(FUZZ_SECONDS),60) || exit 1; done

mutants: $(READY) ## Count the mutants of the rules that the vectors catch
	$(INSTALL) cosmic-ray
	$(BIN)/python -m tests.mutants

wheel-check: $(DEV_READY) ## Resolve wheels for every platform; install the package, and run it outside the checkout
	.ci/check_wheels.sh
	.ci/check_install.sh

lock: $(DEV_READY)
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file requirements.lock

clean:
	rm -rf .venv build dist

$(READY): pyproject.toml requirements.lock
	@python=$$(.ci/find_python.sh $(PYTHON)) && echo "Setting up .venv with $$python" && "$$python" -m venv --clear .venv
	$(INSTALL) --constraint requirements.lock --editable '.[cometbft]'
	$(BIN)/python -m compileall -q zbc_apps
	touch $@

$(DEV_READY): $(READY)
	$(INSTALL) --requirement requirements.lock
	touch $@
