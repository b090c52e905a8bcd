# The services of `facewright stack`, in containers. From the checkout:
#   facewright stack --no-start
#   docker compose --env-file facewright-stack/stack.env -f infra/compose.yaml up --build --wait
name: facewright

x-service: &service
  init: true
  restart: unless-stopped

x-facewright: &facewright
  <<: *service
  build:
    context: ..
    dockerfile: infra/Dockerfile
    args: {DEVICE: "${DEVICE:-cpu}"}

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

x-database: &database
  PGHOST: postgres
  PGUSER: admin
  PGPASSWORD: ${POSTGRES_PASSWORD:?give --env-file}

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: admin
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?give --env-file}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

services:
  postgres:
    <<: *service
    image: postgres:15
    environment:
      POSTGRES_USER: admin
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?give --env-file}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, admin]

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    # Only the S3 gateway can be reached from outside its container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      <<: *s3
      WEED_JWT_SIGNING_KEY: &signing ${S3_SIGNING_KEY:?give --env-file}
      WEED_JWT_SIGNING_READ_KEY: *signing
      WEED_JWT_FILER_SIGNING_KEY: *signing
      WEED_JWT_FILER_SIGNING_READ_KEY: *signing
    ports: ["127.0.0.1:${S3_PORT:?give --env-file}:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  prepare:
    <<: *facewright
    restart: "no"
    command: [python, -m, facewright.flows.services, prepare]
    environment:
      <<: [*database, *s3]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  mlflow:
    <<: *facewright
    command: [python, -m, facewright.flows.services, mlflow, 0.0.0.0, "5000"]
    environment:
      <<: [*database, *s3]
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?give --env-file}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SESSION_KEY:?give --env-file}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
    ports: ["127.0.0.1:${MLFLOW_PORT:?give --env-file}:5000"]
    depends_on:
      prepare: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *facewright
    command: [python, -m, facewright.flows.services, prefect, 0.0.0.0, "4200"]
    environment:
      <<: *database
      PREFECT_HOME: /home/facewright/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?give --env-file}
      PREFECT_UI_URL: http://127.0.0.1:${PREFECT_PORT:?give --env-file}
    ports: ["127.0.0.1:${PREFECT_PORT:?give --env-file}:4200"]
    depends_on:
      prepare: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]

  worker:
    <<: *facewright
    command: [facewright, worker, --healthcheck]
    environment:
      <<: *s3
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: admin
      MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?give --env-file}
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?give --env-file}
      FACEWRIGHT_RELEASE_KEY: ${FACEWRIGHT_RELEASE_KEY:-}
    volumes: ["worker:/home/facewright"]
    shm_size: 2gb
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/health')"]

volumes:
  postgres:
  s3:
  worker:
