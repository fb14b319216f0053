# From the repository's root: docker build -f deploy/Dockerfile -t keyrail .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN deploy/build.sh "$TARGETOS" "$TARGETARCH" "$VERSION" keyrail

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/keyrail /usr/local/bin/
# A number, since Kubernetes cannot tell that a name is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/keyrail"]
