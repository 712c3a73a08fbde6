# hlb's configuration. After a change: sudo hlb check && sudo hlb reload
# The manual and a fuller example are in /usr/share/doc/hlb.

# A spare port on loopback, so that hlb starts beside whatever has 80 and 443.
# Remove this block to serve on those.
listen {
  http = ["127.0.0.1:8480"]
}

log {
  access = "/var/log/hlb/access.log"
}

site "*" {
  route "/" {
    respond { body = "hlb is running. Its configuration is in /etc/hlb/hlb.hcl.\n" }
  }
}

# To serve your application, replace the site above with these. A public name
# gets its certificate automatically. Coming from nginx, try instead:
# sudo hlb import nginx /etc/nginx/nginx.conf
#
# pool "api" {
#   node "api-1" { address = "127.0.0.1:4001" }
#   node "api-2" { address = "127.0.0.1:4002" }
#
#   readiness { path = "/health/ready" }
# }
#
# site "api.example.com" {
#   route "/" { pool = "api" }
# }
