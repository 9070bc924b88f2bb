# From the top of the repository: docker build -f deploy/Dockerfile -t readnext .
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY deploy/requirements.txt ./
RUN python -m venv /opt/readnext \
    && /opt/readnext/bin/pip install --no-cache-dir --no-deps --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY readnext readnext
# NGINX is the build that `readnext up` would install.
ENV XDG_CACHE_HOME=/opt/programs
RUN /opt/readnext/bin/pip install --no-cache-dir --no-deps . \
    && /opt/readnext/bin/pip check \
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
# Compiled once, and not by every container. On another model of CPU it is compiled again.
RUN python -c "from readnext.settings import Settings; Settings().check_recommenders()"
EXPOSE 8070 8071
ENTRYPOINT ["readnext"]
CMD ["--help"]
