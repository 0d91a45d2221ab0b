# From the repository's root: docker build -f docker/Dockerfile -t weir .
# Untested with a Docker engine. docker/check.js runs the same build and start without one.
FROM node:24-slim AS build
WORKDIR /source
COPY . .
RUN sh docker/build.sh /app

FROM node:24-slim
COPY --from=build /app /app
# A volume that is mounted here starts out with this owner.
RUN install -d -o node -g node -m 700 /var/lib/weir
WORKDIR /app
# The user "node", by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV NODE_ENV=production WEIR_HOST=0.0.0.0 WEIR_AUTH=on
EXPOSE 7400 7480
ENTRYPOINT ["node", "service/dist/cli/main.js"]
CMD ["serve"]
