# Alert rules for hlb. List this file under rule_files in prometheus.yml.
groups:
  - name: hlb
    rules:
      - alert: HlbDown
        expr: up{job="hlb"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "hlb at {{ $labels.instance }} cannot be scraped"

      # A pool whose nodes are all drained is planned, and alerts nobody.
      - alert: HlbPoolEmpty
        expr: |
          hlb_pool_serving_nodes == 0
          unless
            min without (node) (sum without (state) (hlb_node_state{state=~"starting|draining|drained"})) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} has no ready node"

      - alert: HlbNodeOut
        expr: |
          sum without (state) (hlb_node_state{state=~"unready|damped|ejected"}) == 1
          and ignoring (node) hlb_pool_serving_nodes > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.node }} is out; hlb why says why"

      - alert: HlbNodeDegraded
        expr: hlb_node_state{state="degraded"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.node }} is degraded"

      - alert: HlbNodeNotLive
        expr: |
          hlb_node_live == 0
          unless ignoring (state) hlb_node_state{state=~"draining|drained"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.node }} fails its liveness probe"

      - alert: HlbManyErrors
        expr: |
          sum without (code, reason) (rate(hlb_requests_total{code=~"5..", reason!="maintenance"}[5m]))
            / sum without (code, reason) (rate(hlb_requests_total[5m]))
          > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.site }} fail"

      - alert: HlbReloadFailed
        expr: hlb_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "hlb at {{ $labels.instance }} failed to reload; hlb check says why"

      # A CA may issue for less than two weeks, and renewal will come in time.
      - alert: HlbCertificateExpiring
        expr: |
          hlb_certificate_expiry_timestamp_seconds - time() < 14 * 86400
          unless
            hlb_certificate_error{source="acme"} == 0 and hlb_certificate_expiry_timestamp_seconds - time() > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The certificate for {{ $labels.names }} expires in {{ $value | humanizeDuration }}"

      - alert: HlbCertificateMissing
        expr: hlb_certificate_error == 1 unless hlb_certificate_expiry_timestamp_seconds
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "No certificate could be obtained for {{ $labels.names }}"

      - alert: HlbMonitorDown
        expr: hlb_monitor_up == 0
        labels: {severity: critical}
        annotations:
          summary: "Monitor {{ $labels.monitor }} is down"

      - alert: HlbLogLinesDropped
        expr: increase(hlb_log_dropped_lines_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.log }} log at {{ $labels.instance }} is losing lines"

      - alert: HlbAlertsDropped
        expr: increase(hlb_alert_messages_total{result="dropped"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Alerts do not reach the webhook {{ $labels.webhook }}"
