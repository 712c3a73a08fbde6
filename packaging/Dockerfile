# From the top of the checkout: docker build -f packaging/Dockerfile -t hlb .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/hlb ./cmd/hlb \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/hlb /usr/bin/hlb
COPY --from=build --chown=65532:65532 /out/empty /var/lib/hlb
COPY --from=build --chown=65532:65532 /out/empty /run/hlb
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
ENV STATE_DIRECTORY=/var/lib/hlb RUNTIME_DIRECTORY=/run/hlb
VOLUME /var/lib/hlb
EXPOSE 80 443 443/udp
HEALTHCHECK CMD ["hlb", "status"]
ENTRYPOINT ["hlb"]
CMD ["run", "--config", "/etc/hlb/hlb.hcl"]
