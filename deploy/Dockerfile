# An image for Spark on Kubernetes. From the checkout: docker build -f deploy/Dockerfile .
ARG SPARK_VERSION=4.0.1
FROM spark:${SPARK_VERSION}-python3 AS spark

FROM python:3.11-slim-bookworm
ARG SPARK_VERSION
# For a network channel: --build-arg EXTRAS="[network]"
ARG EXTRAS=""
ENV SPARK_HOME=/opt/spark

# Spark's own image supplies the entry point that Kubernetes mode expects. Its Python is too old.
COPY --from=spark /opt/entrypoint.sh /opt/entrypoint.sh
COPY pyproject.toml README.md /opt/spark-bovw/
COPY spark_bovw /opt/spark-bovw/spark_bovw
COPY jobs /opt/spark-bovw/jobs

# hadolint ignore=DL3008,DL3013
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps tini libnss-wrapper \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir "pyspark==${SPARK_VERSION}" "/opt/spark-bovw${EXTRAS}" \
    && ln -s /usr/local/lib/python3.11/site-packages/pyspark "${SPARK_HOME}" \
    && useradd --uid 185 --create-home spark

# The package's folder is read-only for this user, so compiled code is kept in its home.
USER 185
WORKDIR /home/spark
ENTRYPOINT ["/opt/entrypoint.sh"]
