# Imported from docker.conf.

listen { http = [":${env("PORT")}"] }

clients { trusted_proxies = ["172.16.0.0/12"] }

log {
  access = "stdout"
  format = "combined"
}

pool "workers" {
  hash            = "client_ip"
  connect_timeout = "5s"

  node "workers-1" {
    address = "worker-1:8000"
    weight  = 3
  }

  node "workers-2" { address = "worker-2:8000" }

  node "workers-3" {
    address = "spare:8000"
    backup  = true
  }

  # Until you add readiness { path = "/health" }, the check is only a TCP connect.
}

pool "search_host" {
  node "search_host-1" { address = "${env("SEARCH_HOST")}:9200" }

  tls {
    # nginx did not verify this server's certificate. Remove this line if it has a valid one.
    verify = false
  }

  # Until you add readiness { path = "/health" }, the check is only a TCP connect.
}

pool "workers-grpc" {
  hash  = "client_ip"
  http2 = true

  node "workers-grpc-1" {
    address = "worker-1:8000"
    weight  = 3
  }

  node "workers-grpc-2" { address = "worker-2:8000" }

  node "workers-grpc-3" {
    address = "spare:8000"
    backup  = true
  }

  # Until you add readiness { grpc = true }, the check is only a TCP connect.
}

site "*" {
  body_limit = "1MB"

  route "/" {
    pool            = "workers"
    buffer_requests = true
    request_headers = { "X-Api-Key" = env("API_KEY") }
  }

  route "/search" {
    pool = "search_host"
    host = "${env("SEARCH_HOST")}:9200"
  }

  # nginx adds the slash unasked.
  route "/jobs.Queue" {
    match = "exact"

    redirect {
      to     = "/jobs.Queue/{?query}"
      status = 301
    }
  }

  route "/jobs.Queue/" {
    pool       = "workers-grpc"
    host       = "workers"
    body_limit = 0
  }
}
