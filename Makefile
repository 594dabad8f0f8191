# Each target sets up .venv first if it has to, and needs only Python. That is 3.14 because
# onnxruntime, which tests the export, has no build for 3.15.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# For the experiments: CLUSTER=tcp://host:port runs their jobs on Dask.
RUNNER := $(if $(CLUSTER),--cluster "$(CLUSTER)")

.PHONY: help demo test lint accept compare intervals grid figures accuracy field verdicts ablation plans bench peers larger scaling

help:  ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "%-10s %s\n", $$1, $$2}' Makefile

demo: .venv/base  ## Train the pendulum, print its score and film it
	$(BIN)/hjb-pinn train Pendulum-CT-v0 --out results/pendulum.zip --logdir runs
	$(BIN)/hjb-pinn film results/pendulum.zip --start 3.14 0 --out results/pendulum.gif

test: .venv/dev  ## The tests, in a few minutes
	$(BIN)/python -m pytest --numprocesses 2

lint: .venv/dev  ## ruff, mypy, and the layers of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

accept: .venv/dev  ## The long tests, four more seeds of the short ones, and ten-seed scores
	$(BIN)/python -m pytest --numprocesses 2 -m accept
	$(BIN)/python -m experiments.accuracy.scores $(RUNNER)

accuracy: .venv/$(if $(CLUSTER),dev,base)  ## Every problem with a known answer, on five seeds
	$(BIN)/python -m experiments.accuracy.known $(RUNNER)

field: .venv/$(if $(CLUSTER),dev,base)  ## Both solvers on others' problems; ONLY="1 5" for some cases
	$(BIN)/python -m experiments.accuracy.field $(if $(ONLY),--only $(ONLY)) $(RUNNER)

verdicts: .venv/$(if $(CLUSTER),dev,base)  ## Whether check() is right on those, at several stages of training
	$(BIN)/python -m experiments.accuracy.field.verdicts $(if $(ONLY),--only $(ONLY)) $(RUNNER)

ablation: .venv/$(if $(CLUSTER),dev,base)  ## The default method with and without each of its parts; it takes hours
	$(BIN)/python -m experiments.accuracy.ablation $(RUNNER)

plans: .venv/$(if $(CLUSTER),dev,base)  ## plan() beside IPOPT from cold guesses, and mpc() beside the optimum
	$(BIN)/python -m experiments.speed.planning $(RUNNER)

figures: .venv/$(if $(CLUSTER),dev,base)  ## Both papers' figures; ONLY=rocket for some of them
	$(BIN)/python -m experiments.papers $(if $(ONLY),--only $(ONLY)) $(RUNNER)

compare: .venv/$(if $(CLUSTER),dev,base)  ## Every agent on every task; FULL=1 for the full run, LARGER=1 for three more tasks
	$(BIN)/python -m experiments.papers.compare $(if $(filter-out 0,$(FULL)),--full) $(if $(filter-out 0,$(LARGER)),--larger) $(RUNNER)

larger: .venv/$(if $(CLUSTER),dev,base)  ## The larger tasks, beside trajectory optimisation, LQR and PPO
	$(BIN)/python -m experiments.accuracy.larger $(RUNNER)

scaling: .venv/$(if $(CLUSTER),dev,base)  ## Time, memory and error in 2 to 50 dimensions
	$(BIN)/python -m experiments.accuracy.scaling $(RUNNER)

intervals: .venv/$(if $(CLUSTER),dev,base)  ## Score against the control interval
	$(BIN)/python -m experiments.papers.intervals $(RUNNER)

grid: .venv/benchmark  ## GridDP's score against its size, and its speed against Drake's
	$(BIN)/python -m experiments.papers.grid_size $(RUNNER)
	$(BIN)/python -m experiments.speed.grid $(RUNNER)

bench: .venv/benchmark  ## Every public call beside its peer; ONLY="race acting" for some parts
	$(BIN)/python -m experiments.speed $(if $(ONLY),--only $(ONLY)) $(RUNNER)

peers: .venv/benchmark  ## Speed beside DeepXDE, SAC, scikit-fmm, eikonalfm and QuantEcon
	$(BIN)/python -m experiments.speed.update $(RUNNER)
	$(BIN)/python -m experiments.speed.sac $(RUNNER)
	$(BIN)/python -m experiments.speed.eikonal $(RUNNER)
	$(BIN)/python -m experiments.speed.mdp $(RUNNER)

# On Linux, plain "torch" is a CUDA build of several gigabytes. So the CPU build is tried first, from
# PyTorch's own index.
.venv/base: setup.cfg constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(PIP) --no-deps --retries 1 torch --index-url https://download.pytorch.org/whl/cpu 2>/dev/null || \
		echo "The CPU build of torch is out of reach, so the larger one will be installed."
	$(PIP) --editable ".[experiments]"
	touch $@

.venv/dev: .venv/base
	$(PIP) --editable ".[dev,cluster]"
	touch $@

.venv/benchmark: .venv/dev
	$(PIP) --editable ".[benchmark]"
	touch $@
