# From the checkout: docker build -f deploy/Dockerfile --target all-in-one|bot|worker|train|worker-cuda .

ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
ENV VIRTUAL_ENV=/opt/backchat UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_CONSTRAINT=constraints.txt
RUN pip install --no-cache-dir uv==0.14.0 && uv venv $VIRTUAL_ENV
WORKDIR /source
COPY pyproject.toml constraints.txt ./

# The libraries come before the source, so that a change to it does not fetch torch again.
FROM build AS build-bot
RUN uv pip install -r pyproject.toml --extra bots
COPY . .
RUN uv pip install --no-deps .

FROM build AS build-worker
RUN uv pip install -r pyproject.toml --extra model --extra words
COPY . .
RUN uv pip install --no-deps .

FROM build AS build-all-in-one
RUN uv pip install -r pyproject.toml --extra bots --extra model
COPY . .
RUN uv pip install --no-deps .

FROM build AS build-train
RUN uv pip install -r pyproject.toml --extra vectors --torch-backend cpu
COPY . .
RUN uv pip install --no-deps .

FROM build AS build-worker-cuda
# These builds of torch bring their own CUDA libraries; the host gives only the driver.
ARG TORCH_BACKEND=cu130
RUN uv pip install -r pyproject.toml --extra vectors --torch-backend ${TORCH_BACKEND}
COPY . .
RUN uv pip install --no-deps .

# One user in every image, because only its owner can read the models folder.
FROM ${PYTHON_IMAGE} AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp backchat \
    && install -d -o backchat -g backchat -m 700 /data
ENV PATH=/opt/backchat/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    BACKCHAT_HOME=/data \
    BACKCHAT_METRICS_PORT=9700
USER 10001:10001
WORKDIR /data
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['BACKCHAT_METRICS_PORT']); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["backchat"]

FROM runtime AS bot
COPY --from=build-bot /opt/backchat /opt/backchat
CMD ["telegram"]

FROM runtime AS all-in-one
COPY --from=build-all-in-one /opt/backchat /opt/backchat
CMD ["run"]

FROM runtime AS train
COPY --from=build-train /opt/backchat /opt/backchat
CMD ["train", "--help"]

FROM runtime AS worker-cuda
COPY --from=build-worker-cuda /opt/backchat /opt/backchat
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["worker"]

FROM runtime AS worker
COPY --from=build-worker /opt/backchat /opt/backchat
CMD ["worker"]
