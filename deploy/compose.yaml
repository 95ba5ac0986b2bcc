# A broker and two workers, with an authority of their own.
#
#   docker compose -f deploy/compose.yaml up --build --detach
#   docker compose -f deploy/compose.yaml exec broker encke devices --token @/var/lib/encke/admin.token
x-encke: &encke
  image: encke
  build: {context: .., dockerfile: deploy/Containerfile}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {memlock: -1}

x-worker: &worker
  <<: *encke
  command: [worker, --token, "@/home/worker/token", --state, /var/lib/encke, --ready-file, /tmp/ready]
  volumes: ["worker-token:/home/worker:ro"]
  depends_on:
    enrol: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, test, -e, /tmp/ready]
    interval: 5s
  # It finishes its jobs first.
  stop_grace_period: 11m
  restart: unless-stopped

services:
  init:
    <<: *encke
    entrypoint: [sh, -euc]
    command:
      - >-
        cd /var/lib/encke; umask 077;
        test -e authority.pem || encke init --state . >admin.token
    volumes: ["broker:/var/lib/encke"]

  broker:
    <<: *encke
    command: [broker, --state, /var/lib/encke, --listen, "0.0.0.0:7411", --web, "0.0.0.0:7412"]
    environment: {ENCKE_BROKER: "broker:7411"}
    volumes: ["broker:/var/lib/encke"]
    ports: ["127.0.0.1:7411:7411", "127.0.0.1:7412:7412"]
    depends_on:
      init: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, encke, cluster, --token, "@/var/lib/encke/admin.token"]
      interval: 5s
    restart: unless-stopped

  # Its volume takes its owner from the image's /var/lib/encke.
  enrol:
    <<: *encke
    entrypoint: [sh, -euc]
    command:
      - >-
        cd /var/lib/encke; umask 077;
        test -s token || encke token create --role worker --token @/home/broker/admin.token >token
    environment: {ENCKE_BROKER: "broker:7411"}
    volumes: ["broker:/home/broker:ro", "worker-token:/var/lib/encke"]
    depends_on:
      broker: {condition: service_healthy}

  one:
    <<: *worker
    environment: {ENCKE_BROKER: "broker:7411", ENCKE_NAME: one}

  two:
    <<: *worker
    environment: {ENCKE_BROKER: "broker:7411", ENCKE_NAME: two}

volumes:
  broker: {}
  worker-token: {}
