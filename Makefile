# Each target installs what it needs, into .venv and build/.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip install --quiet
# With CI or BUILD_NUMBER set, pytest can spend many minutes on the diff of one failed comparison.
# Without cached bytecode, each process that a test starts would compile every module again.
PYTEST := env -u CI -u BUILD_NUMBER -u PYTHONDONTWRITEBYTECODE \
	"$(BIN)/python" -m pytest -n 2 --dist loadfile $(PYTEST_OPTIONS)
UV := "$(BIN)/uv" --quiet
SOURCE := pyproject.toml $(shell find spark_bovw -type f -not -path '*/__pycache__/*')
FOR_TESTS := 'psutil>=5.9' 'pytest>=8' 'scikit-image>=0.22' 'odfpy>=1.4' 'rasterio>=1.3.10' 'xlwt>=1.3'
export PATH := $(BIN):$(PATH)

.PHONY: install demo test tools test-cluster lint environment platform-wheel docs benchmark-tools

install: .venv/.product

demo: .venv/.product
	"$(BIN)/spark-bovw" demo

test: .venv/.dev
	$(PYTEST)

tools: .venv/.dev .venv/.cluster build/dinov2-small/.fetched build/siglip/.fetched build/environment.tar.gz \
	$(patsubst %,build/%/.installed,gcs servers azurite hadoop delta lowest newest airflow airflow-oldest)

test-cluster: tools
	$(PYTEST) -m slow -o norecursedirs=fixtures --timeout 900

lint: .venv/.dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

environment: .venv/.product
	deploy/pack-environment.sh dist/environment.tar.gz $(PLUG_INS)

platform-wheel: .venv/.product
	deploy/platform-wheel.sh dist

docs: .venv/.product
	"$(BIN)/python" -m tools.settings_reference > docs/settings.md

benchmark-tools: .venv/.benchmarks build/servers/.installed

.venv/.product: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev: .venv/.product
	$(PIP) --editable '.[connect,delta,dev,dicom,hdfs,heic,network,serve]'
	touch $@

.venv/.cluster .venv/.benchmarks: .venv/.%: .venv/.dev
	$(PIP) --editable '.[$*]'
	touch $@

build/dinov2-small/.fetched: | .venv/.cluster
	"$(BIN)/hf" download --quiet facebook/dinov2-small config.json model.safetensors --local-dir $(@D) \
		--revision ed25f3a31f01632728cabb09d1542f84ab7b0056
	touch $@

build/siglip/.fetched: | .venv/.cluster
	"$(BIN)/hf" download --quiet google/siglip-base-patch16-224 config.json model.safetensors spiece.model \
		--local-dir $(@D) --revision 7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed
	touch $@

build/environment.tar.gz: $(SOURCE) deploy/pack-environment.sh | .venv/.cluster
	deploy/pack-environment.sh $@ examples/bovw-brightness

build/servers/.installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge minio-server python=3.14
	touch $@

build/gcs/.installed:
	GOBIN="$(CURDIR)/$(@D)" CGO_ENABLED=0 go install -gcflags='all=-N -l' github.com/fsouza/fake-gcs-server@v1.56.1
	touch $@

build/azurite/.installed:
	npm install --silent --no-audit --no-fund --prefix $(@D) azurite@3.35
	touch $@

build/hadoop/.installed: tests/cluster/hadoop/pom.xml
	mvn --quiet --batch-mode --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

# This Delta Lake suits the Spark of build/lowest.
build/delta/.installed: | build/hadoop/.installed
	for name in delta-spark_2.12 delta-storage; do \
		mvn --quiet --batch-mode dependency:copy -Dartifact=io.delta:$$name:3.2.0 -DoutputDirectory="$(CURDIR)/$(@D)" || exit; \
	done
	touch $@

build/lowest/.installed: pyproject.toml | .venv/.cluster
	$(UV) venv --clear --python "$(BIN)/python" $(@D)
	$(UV) pip install --python $(@D) --resolution lowest-direct --editable '.[delta,dicom,hdfs,heic,network,serve]' $(FOR_TESTS)
	$(UV) pip install --python $(@D) azure-storage-blob flask flask-cors 'moto[s3]' playwright \
		boto3==1.34.63 botocore==1.34.63  # moto would bring later ones.
	touch $@

build/newest/.installed: $(SOURCE) | .venv/.cluster build/servers/.installed
	$(UV) venv --clear --python build/servers/bin/python $(@D)
	$(UV) pip install --python $(@D) --reinstall-package spark-bovw '.[delta,dicom,hdfs,heic,network,serve]' $(FOR_TESTS)
	touch $@

# Airflow's Spark provider brings pyspark-client, which would overwrite pyspark.
build/airflow/.installed: AIRFLOW := >=3,<4
build/airflow-oldest/.installed: AIRFLOW := ==3.0.0
build/airflow/.installed build/airflow-oldest/.installed: | .venv/.cluster
	$(UV) venv --clear --python "$(BIN)/python" $(@D)
	$(UV) pip install --python $(@D) 'apache-airflow$(AIRFLOW)' apache-airflow-providers-apache-spark
	touch $@
