# From the repository's root:
#   docker build -f deploy/Dockerfile --build-arg VERSION=v1.0.0 -t penstock .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
# The data directory is made here so that a new volume inherits its owner.
RUN mkdir -p /out/var/lib/penstock && \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/penstock ./node/cmd/penstock

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/penstock /penstock
COPY --from=build --chown=65532:65532 /out/var/lib/penstock /var/lib/penstock
USER 65532:65532
EXPOSE 7420 7421 7422 7422/udp
ENTRYPOINT ["/penstock"]
CMD ["--help"]
