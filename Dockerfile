# A worker. It finds its database in KMEANS_PG_DB.
FROM python:3.13-slim

COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source && useradd --create-home worker
USER worker

ENTRYPOINT ["kmeans-pg"]
CMD ["worker"]
