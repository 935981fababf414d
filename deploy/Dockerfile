# From the repository's root: docker build -f deploy/Dockerfile -t stoplog:0.2.0 .

FROM rust:1.95-bookworm AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends libclang-dev libssl-dev zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
# The caches spare later builds the compilation of RocksDB.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked -p stoplog \
    && cp target/release/stoplog /stoplog

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 7411 stoplog \
    && useradd --uid 7411 --gid 7411 --no-create-home stoplog \
    && install -d -o stoplog -g stoplog /var/lib/stoplog
COPY --from=build /stoplog /usr/local/bin/stoplog
USER 7411:7411
WORKDIR /var/lib/stoplog
EXPOSE 7411
ENTRYPOINT ["stoplog"]
CMD ["--help"]
