# Reads the .env in this folder: any setting of ../.env.example, and the few in docs/deployment.md.
name: backchat

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # which rotates

x-service: &service
  <<: *locked-down
  init: true
  restart: unless-stopped
  stop_grace_period: 20s # a worker drains for up to 10
  env_file: [.env]
  depends_on:
    redis: { condition: service_healthy }

# Overrides .env, and blanks each platform's secrets for every service but its own.
x-environment: &environment
  BACKCHAT_HOME: /data
  BACKCHAT_REDIS_URL: redis://redis:6379/0
  BACKCHAT_REDIS_PASSWORD: &password ${BACKCHAT_REDIS_PASSWORD:?set it in deploy/.env, to the output of openssl rand -hex 32}
  BACKCHAT_METRICS_HOST: 0.0.0.0 # for a Prometheus on these networks; no port is published
  BACKCHAT_METRICS_PORT: "9700"
  BACKCHAT_TELEGRAM_TOKEN: ""
  BACKCHAT_TELEGRAM_PROXY: ""
  BACKCHAT_TELEGRAM_WEBHOOK_URL: ""
  BACKCHAT_TELEGRAM_WEBHOOK_SECRET: ""
  BACKCHAT_DISCORD_TOKEN: ""
  BACKCHAT_DISCORD_PROXY: ""
  BACKCHAT_HTTP_TOKEN: ""

x-cuda-image: &cuda-image
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    target: worker-cuda
    args: [TORCH_BACKEND]
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

x-bot: &bot
  <<: *service
  build: { context: .., dockerfile: deploy/Dockerfile, target: bot }
  networks: [queue, default]

x-worker: &worker
  <<: *service
  command: [worker]
  networks: [queue]
  volumes: ["models:/data", "./files:/files:ro"]

x-train: &train
  <<: *locked-down
  profiles: [train]
  entrypoint: [backchat, train]
  command: [--help]
  init: true
  stop_grace_period: 2m # to finish a step and save
  healthcheck: { disable: true }
  network_mode: none
  working_dir: /files
  volumes: ["models:/data", "./files:/files:ro"]
  environment: &train-environment
    BACKCHAT_BLOCKLIST:
    BACKCHAT_LOG_LEVEL:
    BACKCHAT_LOG_FORMAT:

services:
  redis:
    <<: *locked-down
    image: redis:7.4-alpine
    user: redis
    restart: unless-stopped
    command: [
      redis-server, --requirepass, *password,
      --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction,
      --save, "", # a snapshot would keep erased text
    ]
    environment:
      REDISCLI_AUTH: *password
    healthcheck:
      # redis-cli also succeeds on an error, such as while the data is loading.
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 60s
    networks: [queue]
    volumes: ["redis:/data"]

  telegram:
    <<: *bot
    command: [telegram]
    deploy:
      replicas: 0${BACKCHAT_TELEGRAM_TOKEN:+1} # none without a token
    environment:
      <<: *environment
      BACKCHAT_TELEGRAM_TOKEN: ${BACKCHAT_TELEGRAM_TOKEN:-}
      BACKCHAT_TELEGRAM_PROXY: ${BACKCHAT_TELEGRAM_PROXY:-}
      BACKCHAT_TELEGRAM_WEBHOOK_URL: ${BACKCHAT_TELEGRAM_WEBHOOK_URL:-}
      BACKCHAT_TELEGRAM_WEBHOOK_SECRET: ${BACKCHAT_TELEGRAM_WEBHOOK_SECRET:-}
      BACKCHAT_TELEGRAM_WEBHOOK_HOST: 0.0.0.0

  discord:
    <<: *bot
    command: [discord]
    deploy:
      replicas: 0${BACKCHAT_DISCORD_TOKEN:+1}
    environment:
      <<: *environment
      BACKCHAT_DISCORD_TOKEN: ${BACKCHAT_DISCORD_TOKEN:-}
      BACKCHAT_DISCORD_PROXY: ${BACKCHAT_DISCORD_PROXY:-}

  http:
    <<: *bot
    command: [serve]
    deploy:
      replicas: 0${BACKCHAT_HTTP_TOKEN:+1}
    environment:
      <<: *environment
      BACKCHAT_HTTP_TOKEN: ${BACKCHAT_HTTP_TOKEN:-}
      BACKCHAT_HTTP_HOST: 0.0.0.0
      BACKCHAT_HTTP_NAMES: http,${BACKCHAT_HTTP_NAMES:-}

  worker:
    <<: *worker
    build: { context: .., dockerfile: deploy/Dockerfile, target: worker }
    deploy:
      replicas: ${WORKERS:-1}
      resources:
        limits:
          cpus: ${WORKER_CPUS:-1}
    environment:
      <<: *environment
      BACKCHAT_DEVICE: cpu
      # A worker would start a thread for each of the host's cores, whatever the limit.
      OMP_NUM_THREADS: ${WORKER_CPUS:-1}

  worker-gpu:
    <<: [*worker, *cuda-image]
    profiles: [gpu]
    environment:
      <<: *environment
      BACKCHAT_DEVICE: cuda

  train:
    <<: *train
    build: { context: .., dockerfile: deploy/Dockerfile, target: train }

  train-gpu:
    <<: [*train, *cuda-image]
    environment:
      <<: *train-environment
      BACKCHAT_DEVICE: cuda

networks:
  queue: { internal: true }

volumes:
  models:
  redis:
