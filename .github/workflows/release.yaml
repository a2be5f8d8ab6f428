# A tag such as v0.1.0 publishes the image, the chart and the binaries.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # A test holds the chart to the same version.
      - name: The tag is the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95
      - name: Put micromamba on PATH
        run: dirname "$MAMBA_EXE" >> "$GITHUB_PATH"
      # The runner's own Chromium has no sandbox, and dies at once. This folder comes first on PATH.
      - run: sudo ln -sf "$(command -v google-chrome)" /usr/local/bin/chromium
      # Two builds of the AWS SDK need more disk than a runner promises.
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: .ci/run

  linux:
    needs: check
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build, try and push the image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --tag "$image" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm --read-only --network none "$image" simulate --for 1h
          docker push "$image"
      - name: Pack the image's binary
        run: |
          docker build --target binary --output out .
          tar --create --gzip --file "tenon-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" LICENSE NOTICE -C out tenon
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: tenon-*.tar.gz

  macos:
    needs: check
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      # The runner has 7 GB, and the SDK's largest crate takes 6.
      - run: cargo build --release --locked --package tenon --features aws --jobs 1
      - run: tar -czf "tenon-${GITHUB_REF_NAME#v}-darwin-arm64.tar.gz" LICENSE NOTICE -C target/release tenon
      - uses: actions/upload-artifact@v4
        with:
          name: darwin-arm64
          path: tenon-*.tar.gz

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart, with that image as its default
        run: |
          sed --in-place "s|repository: tenon$|repository: ghcr.io/${GITHUB_REPOSITORY,,}|" charts/tenon/values.yaml
          helm package charts/tenon --destination dist
          helm push dist/tenon-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum tenon-* > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --generate-notes --verify-tag
