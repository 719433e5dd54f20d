FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Packed relocations save each process a megabyte. The benchmarks build with these flags too.
ENV RUSTFLAGS="-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs"
# Naming the target keeps the static linking away from procedural macros, which must be shared libraries.
RUN target=$(rustc --print host-tuple) \
    && cargo build --locked --release --package busway --target "$target" \
    && install -D "target/$target/release/busway" /rootfs/busway

# "--build-context build=DIR" skips the stage above and takes a prebuilt DIR/rootfs instead.
FROM scratch
LABEL org.opencontainers.image.title="busway" \
      org.opencontainers.image.description="Azure Service Bus from Kubernetes manifests: the operator and the broker" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /rootfs/ /
USER 65532:65532
ENTRYPOINT ["/busway"]
