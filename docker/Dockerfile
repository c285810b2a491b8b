# CPU:  docker build -f docker/Dockerfile -t h2n:0.3.0 .
# CUDA: docker build -f docker/Dockerfile -t h2n:0.3.0-cuda --build-arg TORCH_INDEX_URL= .
#
# With no index named, pip takes its default torch, which on Linux brings its own CUDA libraries.
# The host supplies the driver, so both builds share one base image.

FROM python:3.11-slim-bookworm AS build
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python -m venv /opt/h2n
# torch is most of the image. In a layer of its own, a change of code does not fetch it again.
COPY constraints.txt ./
RUN /opt/h2n/bin/pip install ${TORCH_INDEX_URL:+--no-deps --index-url "$TORCH_INDEX_URL"} -c constraints.txt torch
COPY . ./
RUN /opt/h2n/bin/pip install -c constraints.txt .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home h2n && install -d -o h2n -g h2n /data
COPY --from=build /opt/h2n /opt/h2n
ENV PATH=/opt/h2n/bin:$PATH PYTHONUNBUFFERED=1 H2N_DATA_DIR=/data
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz', timeout=3)"]
ENTRYPOINT ["h2n"]
CMD ["serve", "--host", "0.0.0.0"]
