# Imported from partial.conf.

listen { http = [":80"] }

site "blog.test" "*" {
  body_limit = "1MB"

  route "/" {
    files {
      root = "/srv/blog"
      try  = ["{path}"]
      else = "/index.php?{query}"
    }
  }

  # Denies all: its access control was not converted. See the import's report.
  route "/downloads/" { respond = 403 }

  # Denies all: its access control was not converted. See the import's report.
  route "/stats/" { respond = 403 }

  # Its action was not converted. See the import's report.
  route "\\.php$" {
    match   = "regex"
    respond = 501
  }

  # Denies all: its access control was not converted. See the import's report.
  route ".*/drafts/" {
    match   = "regex"
    respond = 403
  }
}
