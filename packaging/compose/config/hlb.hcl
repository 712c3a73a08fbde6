pool "api" {
  node "api-1" { address = "api-1:3000" }
  node "api-2" { address = "api-2:3000" }

  readiness { path = "/health/ready" }
  liveness { path = "/health/live" }
}

site "*" {
  route "/" { pool = "api" }
}
