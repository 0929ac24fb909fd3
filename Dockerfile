# One image for the hub and the agent: docker build --tag REGISTRY/navarch:0.1.0 .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
COPY . .
RUN python3 -m venv /opt/navarch \
 && /opt/navarch/bin/pip install --no-cache-dir --only-binary :all: --constraint constraints.txt . \
 && /opt/navarch/bin/pip uninstall --yes pip setuptools

FROM ${PYTHON_IMAGE}
LABEL org.opencontainers.image.title="Navarch" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /opt/navarch /opt/navarch
ENV PATH=/opt/navarch/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that a kubelet can check runAsNonRoot. It needs to write nowhere but /tmp.
USER 65532:65532
ENTRYPOINT ["navarch"]
CMD ["--help"]
