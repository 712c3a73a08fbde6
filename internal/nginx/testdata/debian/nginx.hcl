# Imported from nginx.conf.

listen {
  http  = [":80"]
  https = [":443", "127.0.0.1:8443"]
}

log {
  access = "/var/log/hlb/access.log"
  format = "combined"
}

pool "gunicorn" {
  node "gunicorn-1" { address = "unix:/run/app/gunicorn.sock" }

  # Until you add readiness { path = "/health" }, the check is only a TCP connect.
}

site "*" {
  body_limit = "1MB"

  route "/" {
    respond { close = true }
  }
}

site "app.example.com" {
  ports           = [80, 443]
  cleartext       = true
  body_limit      = "1MB"
  buffer_requests = true

  tls {
    cert = "/srv/keys/app.crt"
    key  = "/srv/keys/app.key"
  }

  response_headers {
    add = {
      "X-Content-Type-Options"  = "nosniff"
      "Content-Security-Policy" = "default-src 'self'; img-src *"
    }
  }

  compress { types = ["text/html"] }

  route "/" {
    pool = "gunicorn"

    files {
      root = "/srv/app/public"
      try  = ["{path}"]
    }
  }

  route "/login" {
    match = "exact"
    pool  = "gunicorn"

    rate_limit {
      requests = 5
      per      = "1m"
      burst    = 3
      delay    = true
      status   = 503
      zone     = "login"
    }
  }
}

site "staff.example.com" "*" {
  ports      = [8443]
  log        = false
  body_limit = "1MB"
  allow      = ["10.0.0.0/8"]

  tls {
    cert        = "/srv/keys/app.crt"
    key         = "/srv/keys/app.key"
    min_version = "1.3"
    client_ca   = "/srv/keys/staff-ca.crt"
  }

  compress { types = ["text/html"] }

  route "/" {
    files {
      root    = "/srv/reports"
      listing = true
    }
  }
}
