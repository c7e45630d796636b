# From the top of the repository: docker build -f deploy/Dockerfile -t stream-detect .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md deploy/compile.py /src/
COPY stream_detect /src/stream_detect
RUN python -m venv /opt/stream-detect
ENV PATH=/opt/stream-detect/bin:$PATH NUMBA_CACHE_DIR=/opt/stream-detect/compiled
RUN pip install --no-cache-dir "/src[protobuf,aws]"
RUN python -P /src/compile.py && stream-detect demo --seconds 0 && chmod -R a+rX "$NUMBA_CACHE_DIR"

FROM python:3.11-slim
COPY --from=build /opt/stream-detect /opt/stream-detect
COPY deploy/entrypoint.sh /opt/stream-detect/bin/
# On another type of CPU, the code is compiled again at the start. Only /tmp is written to.
ENV PATH=/opt/stream-detect/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["entrypoint.sh"]
CMD ["run", "/etc/stream-detect/config.yaml"]
