FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package tenon --features aws \
    && install --strip target/release/tenon /tenon

# `--target binary --output DIR` gives the program alone.
FROM scratch AS binary
COPY --from=build /tenon /tenon

# The same C library as above, the certificate authorities that AWS needs, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /tenon /usr/local/bin/tenon
COPY LICENSE NOTICE /usr/share/doc/tenon/
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tenon"]
