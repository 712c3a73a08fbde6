# Imported from certbot.conf.

listen {
  http  = [":80"]
  https = [":443"]
}

pool "app-3000" {
  node "app-3000-1" { address = "localhost:3000" }

  # Until you add readiness { path = "/health" }, the check is only a TCP connect.
}

site "shop.example.com" "www.shop.example.com" {
  tls             = true
  body_limit      = "20MB"
  timeout         = "5m"
  buffer_requests = true

  route "/" {
    files {
      root     = "/srv/shop/dist"
      fallback = "/index.html"
    }
  }

  # nginx adds the slash unasked.
  route "/api" {
    match = "exact"

    redirect {
      to     = "/api/{?query}"
      status = 301
    }
  }

  route "/api/" { pool = "app-3000" }
}
