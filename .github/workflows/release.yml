name: Release

on: workflow_dispatch

permissions: {}

concurrency:
  group: release

jobs:
  version:
    if: github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      tag: ${{ steps.names.outputs.tag }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: names
        run: |
          tag=$(.github/scripts/release-tag.sh)
          echo "tag=$tag" >> "$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_OUTPUT"

  ci:
    needs: version
    permissions:
      contents: read
    uses: ./.github/workflows/ci.yml # zizmor: ignore[self-repository] actionlint does not know `$/`

  image:
    needs: [version, ci]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    permissions:
      contents: read
      packages: write # to push the image
    env:
      IMAGE: ${{ needs.version.outputs.image }}:${{ needs.version.outputs.tag }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$IMAGE" .
      - run: docker run --rm --entrypoint evalgate "$IMAGE" demo
      - run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$IMAGE"
        env:
          GH_TOKEN: ${{ github.token }}

  release:
    needs: [version, image]
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write # for the tags and the release
      packages: write # to join the two images
    env:
      TAG: ${{ needs.version.outputs.tag }}
      IMAGE: ${{ needs.version.outputs.image }}:${{ needs.version.outputs.tag }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: true # to push the tags
      - name: Join the architectures
        id: joined
        shell: bash
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
          digest=$(docker buildx imagetools inspect "$IMAGE" --format '{{json .Manifest}}' | jq -r .digest)
          echo "image=$IMAGE@$digest" >> "$GITHUB_OUTPUT"
          docker logout ghcr.io
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Check that anyone can pull the image
        run: docker pull "$PINNED"
        env:
          PINNED: ${{ steps.joined.outputs.image }}
      - name: Tag a commit whose action.yml uses the image, and move v1
        run: .github/scripts/push-release.sh "$TAG" "$PINNED"
        env:
          PINNED: ${{ steps.joined.outputs.image }}
      - run: gh release create "$TAG" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
