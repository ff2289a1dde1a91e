PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --quiet --frozen --all-extras
READY := .venv/.ready
DJANGO := .tools/django/.ready

.PHONY: django demo test test-lowest check bench soak deployments

# exec, so that Ctrl+C reaches the demo once and not also through a wrapper.
demo: $(READY)
	@exec .venv/bin/python -m demo $(ARGS)

# Compiling the dependencies afresh in each process would take minutes.
unexport PYTHONDONTWRITEBYTECODE

# Many tests wait for a process or a server, so there are more workers than two cores need.
WORKERS ?= 3
IN_PARALLEL = --numprocesses=$(WORKERS) --dist=worksteal

test: $(READY)
	$(RUN) pytest $(IN_PARALLEL) $(ARGS)

test-lowest: $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/lowest
	$(UV) pip compile --quiet --python .tools/lowest --resolution lowest-direct --no-deps \
		--all-extras pyproject.toml --output-file .tools/lowest/pins.txt
	$(UV) pip install --quiet --python .tools/lowest --constraints .tools/lowest/pins.txt \
		--editable ".[alerts,django,mysql,otel,postgres,web]" --group dev
	.tools/lowest/bin/pytest $(IN_PARALLEL) $(ARGS)

check: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(READY)
	$(RUN) python -m tests.benchmarks $(ARGS)

# SOAK_STORES, SOAK_FAULTS and SOAK_SEED choose the stores, the number of faults and their series.
soak: $(READY)
	$(RUN) pytest tests/cluster/soak/at_length.py $(ARGS)

# The oldest and the newest PostgreSQL, then a pooler and a failover. It needs micromamba.
POSTGRES_VERSIONS ?= 13 18
POSTGRES_TESTS ?= tests/cluster tests/stores tests/scheduler -k "not (sqlite or memory or example or mysql or maria)"
# The servers refuse to run as root, so for root this must be a folder that anyone can read.
POSTGRES_FOLDER ?= .tools

deployments: $(READY) $(POSTGRES_VERSIONS:%=$(POSTGRES_FOLDER)/postgresql-%)
	for version in $(POSTGRES_VERSIONS); do \
		POSTGRES_PROGRAMS=$(POSTGRES_FOLDER)/postgresql-$$version/bin \
			$(RUN) pytest $(POSTGRES_TESTS) || exit; \
	done
	$(RUN) pytest tests/cluster/deployments.py

$(POSTGRES_FOLDER)/postgresql-%:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge postgresql=$*

# Django 6 needs Python 3.12 or later, so tests/django runs its projects in a second environment.
django: $(DJANGO)

DJANGO_PYTHON ?= $(or $(shell $(UV) python find --system '>=3.12' 2>/dev/null),.tools/python/bin/python)

$(DJANGO): $(UV) pyproject.toml uv.lock
	[ -x "$$(command -v $(DJANGO_PYTHON))" ] || micromamba create --yes --quiet \
		--prefix $(abspath .tools/python) --override-channels --channel conda-forge python=3.13
	UV_PROJECT_ENVIRONMENT=$(@D) $(UV) sync --quiet --frozen --python $(DJANGO_PYTHON) --no-dev \
		--group django-tests --extra django --extra mysql --extra postgres --extra web
	@touch $@

$(READY): $(UV) pyproject.toml uv.lock
	$(UV) sync --quiet --frozen --all-extras --python $(PYTHON)
	@touch $@

$(UV):
	$(PYTHON) -m pip install --quiet --target .tools uv
