rule_files: [../../../packaging/prometheus-rules.yml]
tests:
  - name: trouble alerts, and plans do not
    interval: 1m
    input_series:
      - {series: 'hlb_pool_serving_nodes{pool="failed"}', values: 0x20}
      - {series: 'hlb_node_state{pool="failed",node="a",state="unready"}', values: 1x20}
      - {series: 'hlb_node_state{pool="failed",node="a",state="drained"}', values: 0x20}
      - {series: 'hlb_node_state{pool="failed",node="b",state="drained"}', values: 1x20}
      - {series: 'hlb_pool_serving_nodes{pool="planned"}', values: 0x20}
      - {series: 'hlb_node_state{pool="planned",node="a",state="drained"}', values: 1x20}
      - {series: 'hlb_node_live{pool="planned",node="a"}', values: 0x20}
      - {series: 'hlb_pool_serving_nodes{pool="limping"}', values: 1x20}
      - {series: 'hlb_node_state{pool="limping",node="a",state="damped"}', values: 1x20}
      - {series: 'hlb_certificate_expiry_timestamp_seconds{names="renews",source="acme"}', values: 300000x20}
      - {series: 'hlb_certificate_error{names="renews",source="acme"}', values: 0x20}
      - {series: 'hlb_certificate_expiry_timestamp_seconds{names="stuck",source="acme"}', values: 300000x20}
      - {series: 'hlb_certificate_error{names="stuck",source="acme"}', values: 1x20}
      - {series: 'hlb_requests_total{site="s",code="200",reason="none"}', values: 0+90x20}
      - {series: 'hlb_requests_total{site="s",code="502",reason="node_closed"}', values: 0+10x20}
    promql_expr_test:
      - expr: count by (alertname, pool, names) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="HlbPoolEmpty",pool="failed"}', value: 1}
          - {labels: '{alertname="HlbNodeOut",pool="limping"}', value: 1}
          - {labels: '{alertname="HlbCertificateExpiring",names="stuck"}', value: 1}
          - {labels: '{alertname="HlbManyErrors"}', value: 1}
