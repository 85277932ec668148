# Python comes from conda-forge, because Debian's SQLite is older than the fix of the WAL-reset bug.
FROM mambaorg/micromamba:2 AS build
USER root
RUN micromamba create --yes --prefix /opt/olserve --channel conda-forge --override-channels \
    python=3.15 "libsqlite>=3.51.3" pip
COPY . /src
RUN /opt/olserve/bin/python -m pip install --no-cache-dir --only-binary :all: --constraint /src/requirements.txt "/src[cluster]"

FROM debian:stable-slim
COPY --from=build /opt/olserve /opt/olserve
# Only the two volumes are written, so the image runs with --read-only.
ENV PATH=/opt/olserve/bin:$PATH \
    OLSERVE_DATABASE_URL=sqlite:////data/olserve.db \
    OLSERVE_CACHE_DIR=/cache \
    NUMBA_CACHE_DIR=/cache \
    TMPDIR=/cache \
    HOME=/cache
# Compile the kernels now. On another kind of processor they compile again, in the background.
# A new volume takes its folder's content and permissions, which let any user write.
RUN mkdir /data /cache \
    && olserve compile \
    && chmod -R a+rwX /data /cache
VOLUME /data /cache
USER 10001
EXPOSE 8000
ENTRYPOINT ["olserve"]
CMD ["serve", "--host", "0.0.0.0"]
