FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -pgo=packaging/cpu.pgo -trimpath -ldflags "-s -w -X github.com/hookwheel/hookwheel/dataplane/build.release=$VERSION" -o /out/hookwheel ./cmd/hookwheel \
 && mkdir /out/data

# It holds CA certificates and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/hookwheel /usr/local/bin/hookwheel
COPY --from=build --chown=65532:65532 /out/data /data
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV HOOKWHEEL_DATA_DIR=/data HOOKWHEEL_DATA_ADDR=:7870 HOOKWHEEL_CONTROL_ADDR=:7871
VOLUME /data
EXPOSE 7870 7871 7872
ENTRYPOINT ["hookwheel"]
CMD ["serve"]
