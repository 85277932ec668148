FROM python:3.12-slim AS build
COPY . /src
RUN python -m venv /opt/olserve \
    && /opt/olserve/bin/pip install --no-cache-dir --constraint /src/requirements.txt /src

FROM python:3.12-slim
RUN useradd --create-home --uid 10001 olserve && install -d -o olserve -m 700 /data
COPY --from=build /opt/olserve /opt/olserve
USER olserve
WORKDIR /home/olserve
ENV PATH=/opt/olserve/bin:$PATH \
    NUMBA_CACHE_DIR=/home/olserve/.cache/numba \
    OLSERVE_DATABASE_URL=sqlite:////data/olserve.db
# Compile the kernels now. On another kind of processor they compile again, once, in the background.
RUN python -c "import olserve_core; olserve_core.warm_up()"
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["olserve"]
CMD ["serve", "--host", "0.0.0.0"]
