# From the repository's root: docker build -f deploy/Dockerfile -t livecube .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# .git comes too, since Go takes the version from it.
COPY . .
ARG TARGETOS
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/ ./cmd/livecube ./deploy/traffic
RUN mkdir -p /writable/data /writable/tmp

# The demo's orders and visits, for compose.yaml.
FROM scratch AS traffic
COPY --from=build /out/traffic /traffic
USER 65532:65532
ENTRYPOINT ["/traffic"]

# Time zones are in the binary. Downloads wait in /tmp.
FROM scratch AS livecube
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /writable/ /
COPY --from=build /out/livecube /livecube
USER 65532:65532
# It refuses to listen there until it is given --auth-secret-file, --auth-jwks-url or --insecure.
ENV LIVECUBE_LISTEN=:8080
ENV LIVECUBE_DATA=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/livecube"]
CMD ["serve", "-c", "/etc/livecube/livecube.yaml"]
