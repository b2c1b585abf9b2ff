# From the repository's root: docker build --file deploy/Dockerfile --tag tollgate .

FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package tollgate \
    && cp target/release/tollgate /usr/local/bin/

# Sandboxes see this image's /usr, so what is installed there is what agents can run.
FROM node:26-bookworm-slim
ARG EXTRA_PACKAGES=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates chromium curl e2fsprogs file fonts-crosextra-carlito fonts-dejavu-core \
        fonts-liberation fonts-noto-cjk fonts-noto-color-emoji git jq mount procps \
        python-is-python3 python3 python3-pip python3-venv ripgrep unzip util-linux xz-utils zip \
        $EXTRA_PACKAGES \
    && rm -rf /var/lib/apt/lists/*

COPY skills/requirements.txt /tmp/
# A sandbox's /usr is read-only, so pip falls back to the home folder there once it is allowed to.
RUN rm /usr/lib/python3.11/EXTERNALLY-MANAGED \
    && pip install --no-cache-dir --only-binary=:all: --no-deps --requirement /tmp/requirements.txt \
    && rm /tmp/requirements.txt

ARG CLAUDE_CODE_VERSION=2.1.361
RUN npm install --global --no-audit --no-fund "@anthropic-ai/claude-code@$CLAUDE_CODE_VERSION" \
    && npm cache clean --force

# A node that hosts no sandboxes runs as this user. The data folder is one level down, because a
# node closes it to others, which it cannot do to a mount point that it does not own.
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/tollgate tollgate
COPY --from=build /usr/local/bin/tollgate /usr/local/bin/
COPY deploy/entrypoint /usr/local/bin/tollgate-entrypoint

ENV TOLLGATE_DATA_DIR=/var/lib/tollgate/data \
    TOLLGATE_LISTEN=0.0.0.0:8081 \
    TOLLGATE_ADMIN_LISTEN=0.0.0.0:8082 \
    TOLLGATE_CLUSTER_LISTEN=0.0.0.0:8083
VOLUME /var/lib/tollgate
EXPOSE 8081 8082 8083
# No init process: under cgroup v2 the node must be alone in its cgroup to limit its sandboxes.
ENTRYPOINT ["tollgate-entrypoint"]
CMD ["serve"]
