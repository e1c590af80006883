# One image for either server; docker-compose.yml gives the command and the settings.
FROM python:3.15-slim AS build
WORKDIR /source
# `cluster` adds the extras dask, postgres and s3.
ARG REQUIREMENTS=runtime
COPY requirements/$REQUIREMENTS.txt requirements/
RUN python -m venv /opt/crypte \
 && /opt/crypte/bin/pip install --no-cache-dir --no-deps -r requirements/$REQUIREMENTS.txt
COPY . .
RUN /opt/crypte/bin/pip install --no-cache-dir --no-deps . \
 && install -m 644 deploy/health.py /opt/crypte/health.py

FROM python:3.15-slim
# A new volume takes its owner and mode from the folder that it covers.
RUN useradd --uid 10001 --user-group --no-create-home crypte \
 && install -d -o crypte -g crypte -m 700 /state /pairing /rows /cluster
COPY --from=build /opt/crypte /opt/crypte
ENV PATH=/opt/crypte/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
