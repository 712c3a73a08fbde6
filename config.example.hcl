# An example of hlb's configuration. docs/configuration.md lists every key.
#
#   hlb check --config config.example.hcl
#   hlb run   --config config.example.hcl
#
# It expects two instances of an application on ports 4173 and 4174, and serves
# them on http://localhost:8080. The smallest useful file is one pool and one site.

# Where drains and certificates are kept. The default is systemd's
# STATE_DIRECTORY, or else the user's state folder. Relative paths start at this
# file's folder.
# state_dir = "/var/lib/hlb"

# Only what is listed is bound. Without this block: ports 80 and 443, as the
# sites need them.
listen {
  http = ["127.0.0.1:8080"]
  # https = [":443"]
}

admin {
  # The default socket is one that the same user's hlb commands find unaided.
  # socket = "/run/hlb/admin.sock"

  # For the dashboard and Prometheus. It always needs a token: see hlb dashboard.
  # listen = "127.0.0.1:9900"
}

log {
  access = "stdout" # or a file's path, or "off"
  format = "json"   # or "combined", as nginx writes it
}

# A pool is a set of instances that can each answer any request.
pool "api" {
  node "api-1" { address = "127.0.0.1:4173" }
  node "api-2" { address = "127.0.0.1:4174" } # or "unix:/run/api-2.sock"

  # Without this block the check is only a TCP connect. But for the path, the
  # values in this pool are the defaults.
  readiness {
    path     = "/health/ready"
    interval = "1s"
    timeout  = "1s"
    fails    = 3 # failed probes in a row that take a node out
    passes   = 2 # passed probes in a row that bring it in
  }

  hold          = "3s"  # how long requests wait when no node is ready
  drain_timeout = "30s" # how long a drain waits for requests in flight

  damping { enabled = true }  # holds out a node that keeps flapping
  ejection { enabled = true } # sets aside a node that fails real requests
}

# "*" takes every host that no other site names.
site "*" {
  # What is set here applies to each route that does not set it itself.
  body_limit = "10MB"
  compress   = true

  # The longest prefix wins.
  route "/" { pool = "api" }

  route "/uploads/" {
    pool       = "api"
    body_limit = "1GB"
  }

  route "/robots.txt" {
    match = "exact"
    respond { body = "User-agent: *\nDisallow:\n" }
  }

  # Request values are written in braces.
  route "/v1/" { redirect = "/{rest}{?query}" }
}

# A public name gets its certificate automatically, given an https listener.
# acme { email = "ops@example.com" }
#
# site "api.example.com" {
#   route "/" { pool = "api" }
# }

# Secrets can come from env("NAME") and file("PATH").
# alerts {
#   webhook "ops" { url = env("ALERT_URL") }
# }
