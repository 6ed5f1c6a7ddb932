FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY policies policies
COPY service service
RUN python -m venv --without-pip /opt/armwise \
 && pip --python /opt/armwise/bin/python install --no-cache-dir -c constraints.txt .

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home armwise \
 && install -d -o armwise -m 0700 /data
COPY --from=build /opt/armwise /opt/armwise
ENV PATH=/opt/armwise/bin:$PATH \
    ARMWISE_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["armwise"]
CMD ["serve", "--host", "0.0.0.0"]
