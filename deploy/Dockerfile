# From the top of the repository: docker build -f deploy/Dockerfile -t readnext .
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY readnext readnext
# NGINX is the build that `readnext up` would install.
ENV XDG_CACHE_HOME=/opt/programs
RUN python -m venv /opt/readnext \
    && /opt/readnext/bin/pip install --no-cache-dir . \
    && /opt/readnext/bin/python -c "import os; from readnext.local.programs import locate; os.symlink(locate('nginx'), '/opt/readnext/bin/nginx')"

FROM python:3.12-slim-bookworm
COPY --from=build /opt/programs/readnext /opt/programs/readnext
COPY --from=build /opt/readnext /opt/readnext
RUN useradd --uid 10001 --home-dir /data --create-home readnext
USER 10001
WORKDIR /data
ENV PATH=/opt/readnext/bin:$PATH \
    READNEXT_DIR=/data \
    NUMBA_CACHE_DIR=/data/.cache/numba \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1
EXPOSE 8070 8071
ENTRYPOINT ["readnext"]
CMD ["--help"]
