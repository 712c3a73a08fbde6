openapi: 3.0.3
info:
  title: hlb admin API
  version: "1"
  description: |
    Served on a Unix socket, which needs no token, and optionally over TCP, which does.
    The admin token allows every call. The read token allows every GET. The beat token allows
    heartbeats. A dashboard link allows every GET, drain and enable.

    Answers may gain properties. An unknown query parameter is refused.
servers:
  - url: http://127.0.0.1:9900
security:
  - token: []

paths:
  /v1/status:
    get:
      operationId: status
      summary: The whole picture
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}:
    parameters: [$ref: "#/components/parameters/pool"]
    get:
      operationId: pool
      summary: One pool
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pool"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}/wait:
    parameters: [$ref: "#/components/parameters/pool"]
    post:
      operationId: waitForPool
      summary: Block until probes newer than the call pass for the pool
      parameters: [$ref: "#/components/parameters/timeout"]
      responses:
        "200": {$ref: "#/components/responses/Wait"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}/roll:
    parameters:
      - $ref: "#/components/parameters/pool"
      - {name: id, in: query, description: Chosen by the caller to identify its lock., schema: {type: string}}
    post:
      operationId: lockRoll
      summary: Take the pool's roll lock
      description: The answer stays open, and the lock lasts until it is closed.
      parameters:
        - {name: holder, in: query, description: Shown in status., schema: {type: string}}
        - {name: hold, in: query, description: Replaces the pool's hold meanwhile., schema: {$ref: "#/components/schemas/Duration"}}
      responses:
        "200":
          description: Taken
          content: {application/json: {schema: {type: object, required: [locked], properties: {locked: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: releaseRoll
      summary: Give up the roll lock
      responses:
        "204": {description: Released}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}/nodes/{node}:
    parameters: [$ref: "#/components/parameters/pool", $ref: "#/components/parameters/node"]
    get:
      operationId: node
      summary: One node with its history
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: addNode
      summary: Add a node, or change the one of that name
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewNode"}}}
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: removeNode
      summary: Drain a node and remove it
      parameters:
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/cut"
        - $ref: "#/components/parameters/by"
      responses:
        "200": {$ref: "#/components/responses/Drain"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}/nodes/{node}/drain:
    parameters: [$ref: "#/components/parameters/pool", $ref: "#/components/parameters/node"]
    post:
      operationId: drain
      summary: Take a node out of service, and block until it is idle
      parameters:
        - $ref: "#/components/parameters/timeout"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/cut"
        - $ref: "#/components/parameters/by"
      responses:
        "200": {$ref: "#/components/responses/Drain"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}/nodes/{node}/enable:
    parameters: [$ref: "#/components/parameters/pool", $ref: "#/components/parameters/node"]
    post:
      operationId: enable
      summary: End a drain
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pools/{pool}/nodes/{node}/wait:
    parameters: [$ref: "#/components/parameters/pool", $ref: "#/components/parameters/node"]
    post:
      operationId: waitForNode
      summary: Block until probes newer than the call pass, drained or not
      parameters: [$ref: "#/components/parameters/timeout"]
      responses:
        "200": {$ref: "#/components/responses/Wait"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/reload:
    post:
      operationId: reload
      summary: Read the configuration again
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ReloadResult"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/upgrade:
    post:
      operationId: upgrade
      summary: Hand over to the binary that is on disk
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/UpgradeResult"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/monitors/{name}/beat:
    post:
      operationId: beat
      summary: Report a heartbeat
      parameters: [{name: name, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Monitor"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/alerts/test:
    post:
      operationId: testAlert
      summary: Send a test alert to every webhook
      responses:
        "200": {description: Tried, content: {application/json: {schema: {$ref: "#/components/schemas/AlertTest"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/dashboard/link:
    post:
      operationId: dashboardLink
      summary: Make a link that signs a browser in for 12 hours
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/DashboardLink"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/access:
    get:
      operationId: access
      summary: What the caller's token allows
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Access"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/traffic:
    get:
      operationId: traffic
      summary: The last hour of requests, errors and latency
      parameters: [{name: after, in: query, description: Only later samples., schema: {$ref: "#/components/schemas/Time"}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Traffic"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/events:
    get:
      operationId: events
      summary: Recent events, and then new ones
      parameters:
        - {name: history, in: query, description: How many past events come first., schema: {type: integer, minimum: 0, default: 20}}
        - {name: after, in: query, description: Resume after this id. Last-Event-ID does the same., schema: {type: integer, minimum: 0}}
        - {name: follow, in: query, schema: {type: boolean, default: true}}
      responses:
        "200":
          description: Server-sent events. The data of each is an Event.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/openapi.yaml:
    get:
      operationId: openAPI
      summary: This document
      responses:
        "200": {description: OK, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /health/live:
    get:
      operationId: live
      summary: Whether hlb runs
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
  /health/ready:
    get:
      operationId: ready
      summary: Whether hlb takes new connections
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        "503": {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    pool: {name: pool, in: path, required: true, schema: {type: string}}
    node: {name: node, in: path, required: true, schema: {type: string}}
    timeout: {name: timeout, in: query, schema: {$ref: "#/components/schemas/Duration"}}
    force: {name: force, in: query, description: Allow the last ready node to go; else 409., schema: {type: boolean, default: false}}
    wait: {name: wait, in: query, description: Block until the node is idle., schema: {type: boolean, default: true}}
    cut: {name: cut, in: query, description: End what outlasts the timeout., schema: {type: boolean, default: true}}
    by: {name: by, in: query, description: The tool that drains; shown as drained_by., schema: {type: string}}

  responses:
    Problem: {description: Refused or failed, content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}}
    Node: {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/NodeDetail"}}}}
    Drain: {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/DrainResult"}}}}
    Wait: {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/WaitResult"}}}}
    Health:
      description: OK
      content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string, enum: [ok]}}}}}

  schemas:
    Time: {type: string, format: date-time}
    Duration: {type: string, example: 30s}
    Texts: {type: array, items: {type: string}}
    State: {type: string, enum: [starting, ready, degraded, unready, damped, ejected, draining, drained]}
    RecentProbes: {type: string, pattern: "^[pdf]*$", description: "Oldest first: p passed, d degraded, f failed."}

    Problem:
      type: object
      required: [title, status, code, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        code:
          type: string
          enum: [bad_request, unauthorized, forbidden, not_found, method_not_allowed, last_ready_node, roll_in_progress,
            conflict, invalid_config, upgrade_failed, not_saved, internal, superseded, shutting_down, timed_out]
        detail: {type: string, description: Ready to print.}

    Status:
      type: object
      required: [version, pid, started, listeners, connections, pools]
      properties:
        version: {type: string}
        pid: {type: integer}
        started: {$ref: "#/components/schemas/Time"}
        config: {type: string, description: The file's path.}
        listeners: {type: array, items: {$ref: "#/components/schemas/Listener"}}
        connections: {type: integer}
        last_reload: {$ref: "#/components/schemas/ReloadAttempt"}
        pools: {type: array, items: {$ref: "#/components/schemas/Pool"}}
        certificates: {type: array, items: {$ref: "#/components/schemas/Certificate"}}
        monitors: {type: array, items: {$ref: "#/components/schemas/Monitor"}}
        old_processes: {type: array, items: {$ref: "#/components/schemas/OldProcess"}}
        warnings: {$ref: "#/components/schemas/Texts"}
    Listener:
      type: object
      required: [kind, address]
      properties:
        kind: {type: string}
        address: {type: string}
    ReloadAttempt:
      type: object
      required: [time]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        error: {type: string}
    OldProcess:
      type: object
      description: A process that an upgrade replaced, and that is finishing its work.
      required: [pid, version, since, connections]
      properties:
        pid: {type: integer}
        version: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        connections: {type: integer}
    Pool:
      type: object
      required: [name, check, serving, held, queued, drain_timeout_seconds, nodes]
      properties:
        name: {type: string}
        check: {type: string, enum: [tcp, http, grpc]}
        serving: {type: integer, description: Nodes that get new requests.}
        held: {type: integer, description: Requests that wait for a ready node.}
        queued: {type: integer, description: Requests that wait for a node below its cap.}
        drain_timeout_seconds: {type: number}
        roll: {$ref: "#/components/schemas/Roll"}
        notes: {$ref: "#/components/schemas/Texts"}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
    Roll:
      type: object
      required: [holder, since]
      properties:
        holder: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    Node:
      type: object
      required: [name, address, state, reason, since, in_flight, streams, serving, weight, origin, latency_seconds,
        recent_probes, probe_latency_seconds, counts]
      properties:
        name: {type: string}
        address: {type: string}
        state: {$ref: "#/components/schemas/State"}
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        in_flight: {type: integer, description: Streams included.}
        streams: {type: integer}
        serving: {type: boolean, description: A damped or ejected node serves if there is no better one.}
        weight: {type: integer}
        backup: {type: boolean}
        origin: {type: string, enum: [config, dns, added]}
        leaving: {type: boolean, description: No longer a member; it goes once it is idle.}
        latency_seconds: {type: number}
        recent_probes: {$ref: "#/components/schemas/RecentProbes"}
        probe_latency_seconds: {type: number}
        counts: {$ref: "#/components/schemas/NodeCounts"}
        drained_by: {type: string}
        drain_deadline: {$ref: "#/components/schemas/Time"}
        liveness: {$ref: "#/components/schemas/Liveness"}
    NodeCounts:
      type: object
      required: [requests, failures, probes_passed, probes_failed, ejections]
      properties:
        requests: {type: integer}
        failures: {type: integer}
        probes_passed: {type: integer}
        probes_failed: {type: integer}
        ejections: {type: integer}
    Liveness:
      type: object
      required: [state, since]
      properties:
        state: {type: string, enum: [unknown, alive, dead]}
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    NodeDetail:
      allOf:
        - $ref: "#/components/schemas/Node"
        - type: object
          required: [pool, probes, transitions]
          properties:
            pool: {type: string}
            next: {type: string, description: What must happen for the node to serve again.}
            hint: {type: string, description: A setting that may mend a failing probe.}
            failing_dependencies: {$ref: "#/components/schemas/Texts"}
            probes: {type: array, items: {$ref: "#/components/schemas/Probe"}}
            transitions: {type: array, items: {$ref: "#/components/schemas/Transition"}}
    Probe:
      type: object
      required: [time, result, latency_seconds]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        result: {type: string, enum: [pass, degraded, fail]}
        latency_seconds: {type: number}
        cause: {type: string}
    Transition:
      type: object
      required: [time, from, to, reason]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        from: {$ref: "#/components/schemas/State"}
        to: {$ref: "#/components/schemas/State"}
        reason: {type: string}
    Certificate:
      type: object
      required: [names, source]
      properties:
        names: {$ref: "#/components/schemas/Texts"}
        source: {type: string, description: acme or a file's path.}
        issuer: {type: string}
        expires: {$ref: "#/components/schemas/Time"}
        error: {type: string}
    Monitor:
      type: object
      required: [name, kind, state, since]
      properties:
        name: {type: string}
        kind: {type: string, enum: [url, heartbeat]}
        target: {type: string, description: The URL without its credentials and query.}
        state: {type: string, enum: [pending, up, down]}
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        last_beat: {$ref: "#/components/schemas/Time"}
        due: {$ref: "#/components/schemas/Time"}
        recent_probes: {$ref: "#/components/schemas/RecentProbes"}
        latency_seconds: {type: number}
        certificate_expires: {$ref: "#/components/schemas/Time"}

    NewNode:
      type: object
      required: [address]
      properties:
        address: {type: string, example: "127.0.0.1:4173"}
        weight: {type: integer, default: 1}
        backup: {type: boolean}
    DrainResult:
      type: object
      required: [pool, node, state, in_flight, cut, moved, took_seconds]
      properties:
        pool: {type: string}
        node: {type: string}
        state: {$ref: "#/components/schemas/State"}
        in_flight: {type: integer, description: What still runs.}
        cut: {type: integer, description: Requests and streams that the deadline ended.}
        moved: {type: integer, description: Streams that were asked to reconnect.}
        took_seconds: {type: number}
    WaitResult:
      type: object
      required: [pool, nodes, took_seconds]
      properties:
        pool: {type: string}
        nodes: {$ref: "#/components/schemas/Texts"}
        took_seconds: {type: number}
    ReloadResult:
      type: object
      required: [changes, took_seconds]
      properties:
        changes: {$ref: "#/components/schemas/Texts"}
        warnings: {$ref: "#/components/schemas/Texts"}
        took_seconds: {type: number}
    UpgradeResult:
      type: object
      required: [old_pid, new_pid, old_version, new_version]
      properties:
        old_pid: {type: integer}
        new_pid: {type: integer}
        old_version: {type: string}
        new_version: {type: string}
    Event:
      type: object
      required: [id, time, kind, level, message]
      properties:
        id: {type: integer, format: int64, description: Grows with each event.}
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string, example: node}
        level: {type: string, enum: [info, warning, error]}
        pool: {type: string}
        node: {type: string}
        from: {type: string}
        to: {type: string}
        message: {type: string}
    AlertTest:
      type: object
      required: [deliveries]
      properties:
        deliveries: {type: array, items: {$ref: "#/components/schemas/Delivery"}}
    Delivery:
      type: object
      required: [name]
      properties:
        name: {type: string}
        error: {type: string, description: Absent if the webhook took the message.}
    DashboardLink:
      type: object
      required: [url]
      properties:
        url: {type: string}
    Access:
      type: object
      required: [role]
      properties:
        role: {type: string, enum: [admin, dashboard, read, beat]}
    Traffic:
      type: object
      required: [interval_seconds, samples]
      properties:
        interval_seconds: {type: number}
        samples: {type: array, items: {$ref: "#/components/schemas/TrafficSample"}}
    TrafficSample:
      type: object
      required: [time, requests, errors, retries, holds, p50_seconds, p99_seconds]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        requests: {type: integer}
        errors: {type: integer, description: Answers with a 5xx status.}
        retries: {type: integer}
        holds: {type: integer}
        p50_seconds: {type: number}
        p99_seconds: {type: number}
