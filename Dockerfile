FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/whyldr && /opt/whyldr/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14-slim
# A new volume takes its owner from this directory.
RUN useradd --uid 10001 --create-home --home-dir /var/lib/whyldr whyldr \
    && install --directory --owner whyldr /var/cache/whyldr
COPY --from=build /opt/whyldr /opt/whyldr
ENV PATH=/opt/whyldr/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/whyldr \
    PYTHONUNBUFFERED=1 \
    WHYLDR_HOME=/var/lib/whyldr
USER 10001
WORKDIR /var/lib/whyldr
RUN python -m whyldr.library.compilation
VOLUME /var/lib/whyldr
EXPOSE 8000
# The empty ProxyHandler ignores http_proxy, which Docker can set in every container.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "from urllib.request import ProxyHandler, build_opener; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=4)"]
CMD ["whyldr", "serve", "--host", "0.0.0.0", "--port", "8000"]
