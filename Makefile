# Each target installs what it needs, into .venv and build/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip install --quiet
PYTEST := "$(BIN)/python" -m pytest -n 2 --dist loadfile
export PATH := $(BIN):$(PATH)

.PHONY: install demo test tools test-cluster lint environment docs benchmark-tools

install: .venv/.product

demo: .venv/.product
	"$(BIN)/spark-bovw" demo

test: .venv/.dev
	$(PYTEST)

tools: .venv/.dev .venv/.cluster build/airflow/.installed build/spark35/.installed \
	build/dinov2-small/.fetched

test-cluster: tools
	$(PYTEST) -m slow -o norecursedirs=fixtures

lint: .venv/.dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

environment: .venv/.product
	deploy/pack-environment.sh dist/environment.tar.gz $(PLUG_INS)

docs: .venv/.product
	"$(BIN)/python" -m spark_bovw.config.reference > docs/settings.md

benchmark-tools: .venv/.benchmarks

.venv/.product: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.product
	$(PIP) --editable '.[dev,heic,network]'
	touch $@

.venv/.cluster .venv/.benchmarks: .venv/.%: .venv/.dev
	$(PIP) --editable '.[$*]'
	touch $@

# Airflow's Spark provider brings pyspark-client, which would overwrite pyspark.
build/airflow/.installed:
	$(PYTHON) -m venv build/airflow
	build/airflow/bin/python -m pip install --quiet --no-compile 'apache-airflow>=3,<4' apache-airflow-providers-apache-spark
	touch $@

build/dinov2-small/.fetched: | .venv/.cluster
	"$(BIN)/hf" download --quiet facebook/dinov2-small config.json model.safetensors --local-dir $(@D)
	touch $@

build/spark35/.installed: | .venv/.cluster
	$(PIP) --no-compile --upgrade --target build/spark35 'pyspark==3.5.*'
	touch $@
