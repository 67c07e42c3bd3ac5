# UNTESTED: this file has not been built with a container engine. See docs/deployment.md.

FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/memadmin UV_COMPILE_BYTECODE=1
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --extra s3 --no-install-project
COPY . .
RUN uv sync --locked --no-dev --extra s3 --no-editable

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home memadmin && install -d -o memadmin -m 700 /data
COPY --from=build /opt/memadmin /opt/memadmin
ENV PATH=/opt/memadmin/bin:$PATH MEMADMIN_DATA_DIR=/data HF_HOME=/data/models MEMADMIN_LOG_FORMAT=json
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["memadmin"]
CMD ["serve", "--host", "0.0.0.0"]
